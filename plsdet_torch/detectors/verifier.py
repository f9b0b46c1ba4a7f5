"""A close look at single boxes: is it a person, and where exactly?"""

from collections.abc import Mapping
from typing import Self

import torch
from torch import Tensor, nn

from ..features.channels import ChannelSettings
from ..features.extractor import ChannelFeatures
from ..features.geometry import Window
from ..kernels.forest import forest_sums
from ..learn.forest import Forest
from ..settings import require
from .closeups import OFFSETS, inspect

_MOST_OFFSET = 0.25  # A larger correction is beyond what the regression has seen.


class Verifier(nn.Module):
    """Boosted trees and a PLS location regression over the LDCF features of a box's own crop."""

    split_features: Tensor
    split_thresholds: Tensor
    leaves: Tensor
    coefficients: Tensor
    intercepts: Tensor

    def __init__(
        self, features: ChannelFeatures, forest: Forest, coefficients: Tensor, intercepts: Tensor
    ) -> None:
        """`coefficients` `(3, F)` and `intercepts` `(3,)` give the offsets."""
        super().__init__()
        forest.check(features.count)
        require(
            (coefficients.shape, intercepts.shape) == ((OFFSETS, features.count), (OFFSETS,))
            and bool(coefficients.isfinite().all() and intercepts.isfinite().all()),
            "the regression is malformed",
        )
        self.features = features
        self.register_buffer("split_features", forest.features.int())
        self.register_buffer("split_thresholds", forest.thresholds.float())
        self.register_buffer("leaves", forest.leaves.float())
        self.register_buffer("coefficients", coefficients.float().contiguous())
        self.register_buffer("intercepts", intercepts.float())

    @classmethod
    def from_tensors(
        cls, window: Window, channels: ChannelSettings, tensors: Mapping[str, Tensor]
    ) -> Self:
        """Rebuild it from its `state_dict`."""
        features = ChannelFeatures(
            window, channels, tensors["features.exponents"], tensors["features.filters"]
        )
        forest = Forest(tensors["split_features"], tensors["split_thresholds"], tensors["leaves"])
        return cls(features, forest, tensors["coefficients"], tensors["intercepts"])

    def _examine(self, crops: Tensor) -> Tensor:
        samples = self.features.of_crops(crops, margin=0)
        trees = forest_sums(samples, self.split_features, self.split_thresholds, self.leaves)
        offsets = torch.addmm(self.intercepts, samples, self.coefficients.T)
        return torch.cat([trees[:, None], offsets.clamp(-_MOST_OFFSET, _MOST_OFFSET)], 1)

    def forward(self, images: Tensor, boxes: Tensor) -> tuple[Tensor, Tensor]:
        """See `closeups.inspect`."""
        return inspect(images, boxes, self.features.window, 0, self._examine)
