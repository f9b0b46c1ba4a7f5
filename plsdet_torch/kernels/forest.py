"""The sum of all trees, for samples that are rows of features."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from .cascade import tree_outputs
from .dispatch import Leaf, compiled, cpu_kernel
from .lanes import element


def _sums_torch(samples: Tensor, features: Tensor, thresholds: Tensor, leaves: Tensor) -> Tensor:
    """`(N,)` for `(N, F)` samples and the parts of a `Forest`, whose features must lie below F."""
    origins = torch.arange(len(samples), device=samples.device) * samples.shape[1]
    return tree_outputs(samples.flatten(), origins, features, thresholds, leaves).sum(1)


@cpu_kernel
def _sum_trees(
    samples: NDArray, features: NDArray, thresholds: NDArray, leaves: NDArray
) -> NDArray:
    trees, count = thresholds.shape
    sums, nodes = np.zeros(len(samples), np.float32), np.empty(trees, np.int32)
    for sample in range(len(samples)):
        # All trees descend a level together, so that their loads overlap.
        nodes[:] = 0
        level = 1
        while level <= count:
            for tree in range(trees):
                node = element(nodes, tree)
                value = element(samples, (sample, element(features, (tree, node))))
                nodes[tree] = 2 * node + 2 - (value < element(thresholds, (tree, node)))
            level *= 2
        total = 0.0
        for tree in range(trees):
            total += element(leaves, (tree, nodes[tree] - count))
        sums[sample] = total
    return sums


def _sums_numba(samples: Tensor, features: Tensor, thresholds: Tensor, leaves: Tensor) -> Tensor:
    return torch.from_numpy(
        _sum_trees(*(part.contiguous().numpy() for part in (samples, features, thresholds, leaves)))
    )


forest_sums = Leaf(_sums_torch, cpu=_sums_numba, cuda=compiled(_sums_torch))
