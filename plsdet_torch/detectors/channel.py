"""The channel detector: boosted trees slid over a pyramid of ACF or LDCF features."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import NamedTuple, Self

import torch
from torch import Tensor

from ..boxes import Detections
from ..features.channels import ChannelSettings, compute_channels
from ..features.extractor import ChannelFeatures
from ..features.geometry import Scale, search_scales
from ..features.pyramid import level_margin, octaves
from ..kernels.cascade import Cascade, score_windows
from ..kernels.dispatch import parallel_map
from ..kernels.luv import rgb_to_luv
from ..learn.forest import Forest
from ..settings import require
from .base import Detector, DetectorSettings
from .windows import WindowGrid


@dataclass(frozen=True)
class ChannelDetectorSettings(DetectorSettings):
    """Settings of a channel detector.

    Args:
        channels: How its features are computed.
    """

    channels: ChannelSettings = field(default_factory=ChannelSettings)


class _Plan(NamedTuple):
    octaves: list[tuple[Scale, list[Scale]]]
    windows: WindowGrid


@lru_cache(maxsize=64)
def _plan(
    size: tuple[int, int],
    heights: tuple[float, float],
    settings: ChannelDetectorSettings,
    device: torch.device,
) -> _Plan | None:
    window, channels = settings.window, settings.channels
    scales = search_scales(size, window, heights, channels.scales_per_octave, channels.shrink)
    if not scales:
        return None
    margin = level_margin(window, channels.shrink)
    windows = WindowGrid(size, scales, window, channels.shrink, margin, (channels.stride,) * 2, device)
    return _Plan(octaves(scales, channels.scales_per_octave), windows)


class ChannelDetector(Detector):
    """ACF, LDCF and DWSPLS, which differ only in their settings and in how they were trained."""

    kind = "channel"
    settings_type = ChannelDetectorSettings
    settings: ChannelDetectorSettings
    split_features: Tensor
    split_thresholds: Tensor
    leaves: Tensor
    rejection: Tensor
    _cells: Tensor

    def __init__(
        self,
        settings: ChannelDetectorSettings,
        features: ChannelFeatures,
        forest: Forest,
        rejection: Tensor,
        default_threshold: float = -math.inf,
    ) -> None:
        """`rejection` `(T,)` is the running sum at or below which each tree drops a window."""
        super().__init__(settings, default_threshold)
        index = forest.features.long()
        require(
            bool(((index >= 0) & (index < features.count)).all()),
            "a tree reads a feature outside the window",
        )
        require(rejection.shape == (len(forest),), "there must be one rejection threshold for each tree")
        require(
            bool(forest.leaves.isfinite().all())
            and not (forest.thresholds.isnan().any() or rejection.isnan().any() or math.isnan(default_threshold)),
            "the trees hold values that are not numbers",
        )
        _, rows, columns = features.shape
        plane = index // (rows * columns)
        self.features = features.only(plane.unique())
        cells = torch.searchsorted(self.features.planes, plane), index // columns % rows, index % columns
        self.register_buffer("split_features", index.int())
        self.register_buffer("split_thresholds", forest.thresholds.float())
        self.register_buffer("leaves", forest.leaves.float())
        self.register_buffer("rejection", rejection.float())
        self.register_buffer("_cells", torch.stack(cells).int(), persistent=False)

    @classmethod
    def from_tensors(cls, settings: ChannelDetectorSettings, tensors: Mapping[str, Tensor]) -> Self:
        """See `Detector.from_tensors`."""
        features = ChannelFeatures(
            settings.window, settings.channels, tensors["features.exponents"], tensors["features.filters"]
        )
        forest = Forest(tensors["split_features"], tensors["split_thresholds"], tensors["leaves"])
        return cls(settings, features, forest, tensors["rejection"], float(tensors["default_threshold"]))

    def _search(self, images: Tensor) -> list[Detections]:
        size, heights = (images.shape[2], images.shape[3]), (self.min_height, self.max_height)
        plan = _plan(size, heights, self.settings, images.device)
        if plan is None:
            return [Detections.empty(images.device) for _ in images]
        features = self.features
        cascade = Cascade(self._cells, self.split_thresholds, self.leaves, self.rejection, features.shape[1:])

        def score_level(channels: Tensor, real: Scale, scale: Scale) -> Tensor:
            return score_windows(features.of_level(channels, real, scale), cascade)

        luv, scores = rgb_to_luv(images), []
        for real, scales in plan.octaves:
            channels = compute_channels(luv, real.cells, self.settings.channels)
            scores += parallel_map(partial(score_level, channels, real), scales, images.device)
        return plan.windows.survivors(scores)
