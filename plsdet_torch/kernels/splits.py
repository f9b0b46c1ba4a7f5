"""Boosting's inner loop: the best threshold of each quantised feature, from weight histograms."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..backend.dispatch import Op, cpu_kernel
from ..backend.threads import parallel_map, shares

BINS = 256
_STEP_ELEMENTS = 1 << 24  # Features times samples in one step of the torch form.
_GROUP = 4  # Features that share each load of a sample and its weight.


def _cuts_torch(
    bins: Tensor, features: Tensor, node_of: Tensor, weights: Tensor
) -> tuple[Tensor, Tensor]:
    """For each node's `features` `(nodes, D)`, the greatest edge of a stump and the last bin on its left.

    `bins` is uint8 `(F, N)`. `weights` holds each sample's float32 weight, negated for the negative
    class. An edge is the weight classified rightly less that classified wrongly.
    """
    nodes = len(features)
    samples = torch.arange(len(weights), device=bins.device)
    histograms = []
    for step in features.T.split(max(1, _STEP_ELEMENTS // len(samples))):
        slots = node_of * BINS + bins[step[:, node_of], samples]
        histogram = weights.new_zeros(len(step), nodes * BINS)
        histograms.append(histogram.scatter_add_(1, slots, weights.expand_as(slots)))
    left = torch.cat(histograms).unflatten(1, (nodes, BINS)).transpose(0, 1).cumsum(2)
    edges, cuts = (2 * left - left[..., -1:]).abs().max(2)
    return edges, cuts


@cpu_kernel
def _node_cuts(
    bins: NDArray,
    features: NDArray,
    samples: NDArray,
    weights: NDArray,
    edges: NDArray,
    cuts: NDArray,
) -> None:
    histograms = np.empty((_GROUP, BINS), np.float32)
    last = len(features) - 1
    total = np.float32(0)
    for weight in weights:
        total += weight
    for first in range(0, len(features), _GROUP):
        a = bins[features[first]]
        b = bins[features[min(first + 1, last)]]
        c = bins[features[min(first + 2, last)]]
        d = bins[features[min(first + 3, last)]]
        histograms[:] = 0
        for index in range(len(samples)):
            sample = np.uint64(samples[index])
            weight = weights[index]
            histograms[0, a[sample]] += weight
            histograms[1, b[sample]] += weight
            histograms[2, c[sample]] += weight
            histograms[3, d[sample]] += weight
        for member in range(min(_GROUP, len(features) - first)):
            balance = -total / np.float32(2)
            best = np.float32(-1)
            best_cut = 0
            for cut in range(BINS):
                balance += histograms[member, cut]
                better = abs(balance) > best
                best = abs(balance) if better else best
                best_cut = cut if better else best_cut
            edges[first + member] = 2 * best
            cuts[first + member] = best_cut


def _cuts_numba(
    bins: Tensor, features: Tensor, node_of: Tensor, weights: Tensor
) -> tuple[Tensor, Tensor]:
    table = bins.numpy()
    columns = features.numpy()
    signed = weights.numpy()
    nodes = np.where(signed != 0, node_of.numpy(), -1)
    members = [np.flatnonzero(nodes == node) for node in range(len(features))]
    edges = np.zeros(features.shape, np.float32)
    cuts = np.zeros(features.shape, np.int64)

    def fill(share: slice) -> None:
        for node, samples in enumerate(members):
            if len(samples):
                at = node, share
                _node_cuts(table, columns[at], samples, signed[samples], edges[at], cuts[at])

    parallel_map(fill, shares(features.shape[1]), bins.device)
    return torch.from_numpy(edges), torch.from_numpy(cuts)


best_cuts = Op(_cuts_torch, cpu=_cuts_numba)
