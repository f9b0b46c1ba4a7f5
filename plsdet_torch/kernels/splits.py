"""Boosting's inner loop: the best threshold of each quantised feature, from weight histograms."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..backend.dispatch import Op, cpu_kernel
from ..backend.threads import parallel_map, shares

BINS = 256
_STEP_ELEMENTS = 1 << 25  # Features times samples in one step of the torch form.
_GROUP = 4  # Features that share each load of a sample and its weight.


def _cuts_torch(
    bins: Tensor, features: Tensor, samples: Tensor, weights: Tensor
) -> tuple[Tensor, Tensor]:
    """For each of `features`, the greatest edge of a stump and the last bin on its left.

    `bins` is uint8 `(F, N)`, and `weights` holds the float32 weight of each of `samples`, negated
    for the negative class. An edge is the weight classified rightly less that classified wrongly.
    """
    histograms = [
        weights.new_zeros(len(step), BINS).scatter_add_(
            1, bins[step[:, None], samples].long(), weights.expand(len(step), -1)
        )
        for step in features.split(max(1, _STEP_ELEMENTS // max(1, len(samples))))
    ]
    left = torch.cat(histograms).cumsum(1)
    edges, cuts = (2 * left - left[:, -1:]).abs().max(1)
    return edges, cuts


@cpu_kernel
def _best_cuts(
    bins: NDArray, features: NDArray, samples: NDArray, weights: NDArray
) -> tuple[NDArray, NDArray]:
    edges, cuts = np.zeros(len(features), np.float32), np.zeros(len(features), np.int64)
    histograms, last = np.empty((_GROUP, BINS), np.float32), len(features) - 1
    total = np.float32(0)
    for weight in weights:
        total += weight
    for first in range(0, len(features), _GROUP):
        a, b = bins[features[first]], bins[features[min(first + 1, last)]]
        c, d = bins[features[min(first + 2, last)]], bins[features[min(first + 3, last)]]
        histograms[:] = 0
        for index in range(len(samples)):
            sample, weight = np.uint64(samples[index]), weights[index]
            histograms[0, a[sample]] += weight
            histograms[1, b[sample]] += weight
            histograms[2, c[sample]] += weight
            histograms[3, d[sample]] += weight
        for member in range(min(_GROUP, len(features) - first)):
            balance, best, best_cut = -total / np.float32(2), np.float32(-1), 0
            for cut in range(BINS):
                balance += histograms[member, cut]
                better = abs(balance) > best
                best, best_cut = (abs(balance) if better else best), (cut if better else best_cut)
            edges[first + member], cuts[first + member] = 2 * best, best_cut
    return edges, cuts


def _cuts_numba(
    bins: Tensor, features: Tensor, samples: Tensor, weights: Tensor
) -> tuple[Tensor, Tensor]:
    table, rows, signed = bins.numpy(), samples.numpy(), weights.numpy()
    columns = [features.numpy()[share] for share in shares(len(features))]
    parts = parallel_map(lambda own: _best_cuts(table, own, rows, signed), columns, bins.device)
    edges, cuts = (torch.from_numpy(np.concatenate(part)) for part in zip(*parts, strict=True))
    return edges, cuts


best_cuts = Op(_cuts_torch, cpu=_cuts_numba)
