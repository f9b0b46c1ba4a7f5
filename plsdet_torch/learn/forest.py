"""An additive ensemble of complete binary trees."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ..errors import require
from ..kernels.cascade import tree_outputs

MAX_DEPTH = 6  # The CPU kernel visits every node, so its time and code double with each level.


@dataclass(frozen=True, eq=False)
class Forest:
    """Trees in heap order: node `i` has children `2i + 1`, for values below its threshold, and `2i + 2`.

    A node that stopped early keeps the shape: all leaves below it hold its value.
    """

    features: Tensor  # int64 (T, 2**depth - 1)
    thresholds: Tensor  # float32 (T, 2**depth - 1)
    leaves: Tensor  # float32 (T, 2**depth)

    def __post_init__(self) -> None:
        require(self.leaves.ndim == 2 and len(self.leaves) > 0, "a forest needs at least one tree")
        trees, leaves = self.leaves.shape
        require(
            leaves in [2**depth for depth in range(1, MAX_DEPTH + 1)]
            and self.features.shape == self.thresholds.shape == (trees, leaves - 1),
            f"the trees are not complete ones of depth 1 to {MAX_DEPTH}",
        )

    def __len__(self) -> int:
        return len(self.leaves)

    def check(self, features: int) -> None:
        """Refuse trees that a kernel could not safely run on samples with so many features."""
        index = self.features
        require(
            not index.is_floating_point() and bool(((index >= 0) & (index < features)).all()),
            "a tree reads a feature outside the window",
        )
        require(
            bool(self.leaves.isfinite().all()) and not self.thresholds.isnan().any(),
            "the trees hold values that are not numbers",
        )

    def running_scores(self, samples: Tensor) -> Tensor:
        """`(N, T)` sums after each tree, for samples `(N, F)`. The last column is Eq. 19's sum."""
        origins = torch.arange(len(samples), device=samples.device) * samples.shape[1]
        outputs = tree_outputs(
            samples.flatten(), origins, self.features, self.thresholds, self.leaves
        )
        return outputs.cumsum(1)
