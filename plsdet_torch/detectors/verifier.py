"""A close look at single boxes: is it a person, and where exactly?"""

from collections.abc import Mapping
from typing import Self

import torch
from torch import Tensor, nn

from ..features.channels import ChannelSettings
from ..features.extractor import ChannelFeatures
from ..features.geometry import Window
from ..kernels.crop import crop_regions
from ..kernels.dispatch import takes_cuda_path
from ..kernels.forest import forest_sums
from ..kernels.luv import rgb_to_luv
from ..kernels.threads import parallel_map
from ..learn.forest import Forest
from ..settings import require

OFFSETS = 3  # A box's error in x, in y and in log height.
_CPU_BOXES = 12  # Described at a time: what fits in a core's cache.
_MOST_OFFSET = 0.25  # A larger correction is beyond what the regression has seen.


def box_offsets(boxes: Tensor, people: Tensor) -> Tensor:
    """`(N, 3)`: from each box's centre to its person's, in box heights, and the log ratio of heights."""
    height = boxes[:, 3:] - boxes[:, 1:2]
    shift = (people[:, :2] + people[:, 2:] - boxes[:, :2] - boxes[:, 2:]) / 2
    return torch.cat([shift / height, ((people[:, 3:] - people[:, 1:2]) / height).log()], 1)


def moved(boxes: Tensor, offsets: Tensor) -> Tensor:
    """`(..., 4)` boxes after `box_offsets`."""
    size = boxes[..., 2:] - boxes[..., :2]
    centre = boxes[..., :2] + size / 2 + offsets[..., :2] * size[..., 1:]
    half = size / 2 * offsets[..., 2:].exp()
    return torch.cat([centre - half, centre + half], -1)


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

    def judge(self, crops: Tensor) -> Tensor:
        """`(N, 4)` for uint8 RGB windows: the trees' sum, and the offsets."""
        samples = self.features.of_crops(rgb_to_luv(crops), margin=0)
        trees = forest_sums(samples, self.split_features, self.split_thresholds, self.leaves)
        return torch.cat(
            [trees[:, None], torch.addmm(self.intercepts, samples, self.coefficients.T)], 1
        )

    def forward(self, images: Tensor, boxes: Tensor) -> tuple[Tensor, Tensor]:
        """For boxes `(B, K, 4)` in images `(B, 3, H, W)`: the corrected boxes, and scores `(B, K)`."""
        window = self.features.window

        def look(regions: Tensor) -> Tensor:
            crops = crop_regions(images, regions, (window.height, window.width))
            return self.judge(crops.flatten(0, 1)).unflatten(0, regions.shape[:2])

        regions = window.around(boxes)
        steps = [regions] if takes_cuda_path(images.device) else regions.split(_CPU_BOXES, 1)
        outputs = torch.cat(parallel_map(look, steps, images.device), 1)
        return moved(boxes, outputs[..., 1:].clamp(-_MOST_OFFSET, _MOST_OFFSET)), outputs[..., 0]
