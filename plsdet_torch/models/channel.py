"""The channel model: boosted trees slid over a pyramid of ACF or LDCF features."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple, Self

import torch
from torch import Tensor

from ..backend.compaction import EXACT, Compactor
from ..backend.dispatch import takes_cuda_path
from ..backend.memory import retain
from ..backend.threads import parallel_map
from ..boxes import PaddedDetections
from ..errors import require
from ..features.channels import ChannelSettings, compute_channels
from ..features.extractor import ChannelFeatures
from ..features.geometry import search_scales
from ..features.pyramid import PackedPyramid, level_margin, pack_levels, pyramid_levels
from ..kernels.cascade import Cascade, score_windows
from ..kernels.luv import rgb_to_luv
from ..learn.forest import Forest
from .base import DetectionModel, Limits, ModelSettings
from .windows import WindowGrid


@dataclass(frozen=True)
class ChannelModelSettings(ModelSettings):
    """Settings of a channel model.

    Args:
        channels: How its features are computed.
    """

    channels: ChannelSettings = field(default_factory=ChannelSettings)


class _Plan(NamedTuple):
    """What is the same for all images of one size."""

    packs: list[PackedPyramid]
    grid: WindowGrid
    places: Tensor | None  # Each window's row and column, if all levels are packed together.


@lru_cache(maxsize=64)
def _plan(
    size: tuple[int, int],
    heights: tuple[float, float],
    settings: ChannelModelSettings,
    device: torch.device,
    one_pack: bool,
) -> _Plan | None:
    """None if no window fits. A CPU is fastest a level at a time, and a GPU with `one_pack`."""
    window = settings.window
    channels = settings.channels
    scales = search_scales(
        size, window, heights, channels.scales_per_octave, channels.shrink, channels.oversize
    )
    if not scales:
        return None
    margin = level_margin(window, channels.shrink, channels.overhang)
    grid = WindowGrid(size, scales, window, channels.shrink, margin, (channels.stride,) * 2, device)
    levels = pyramid_levels(scales, channels.scales_per_octave)
    if not one_pack:
        return _Plan([pack_levels([level], margin) for level in levels], grid, None)
    pack = pack_levels(levels, margin)
    step = channels.stride // channels.shrink
    corners = [(top // step, left // step) for top, left in pack.layout.corners]
    return _Plan([pack], grid, grid.places(corners).T.contiguous())


class ChannelModel(DetectionModel):
    """ACF, LDCF and DWSPLS, which differ only in their settings and in how they were trained."""

    kind = "channel"
    settings_type = ChannelModelSettings
    settings: ChannelModelSettings
    split_features: Tensor
    split_thresholds: Tensor
    leaves: Tensor
    rejection: Tensor
    split_cells: Tensor

    def __init__(
        self,
        settings: ChannelModelSettings,
        features: ChannelFeatures,
        forest: Forest,
        rejection: Tensor,
        default_threshold: float = -math.inf,
    ) -> None:
        """`rejection` `(T,)` is the running sum at or below which each tree drops a window."""
        super().__init__(settings, default_threshold)
        self.features = ChannelFeatures(
            settings.window, settings.channels, features.exponents, features.filters
        )
        forest.check(self.features.count)
        self.register_buffer("split_features", forest.features.int())
        self.register_buffer("split_thresholds", forest.thresholds.float())
        self.register_buffer("leaves", forest.leaves.float())
        self.register_buffer("rejection", rejection.float())
        self.derive()

    def forward(
        self, images: Tensor, limits: Limits | None = None, compactor: Compactor = EXACT
    ) -> PaddedDetections:
        """See `DetectionModel.forward`."""
        limits = limits or self.default_limits
        size = images.shape[2], images.shape[3]
        device = images.device
        plan = retain(_plan(size, limits.heights, self.settings, device, takes_cuda_path(device)))
        if plan is None:
            return PaddedDetections.empty(images)

        luv = rgb_to_luv(images)
        octaves = dict.fromkeys(level.real for pack in plan.packs for level in pack.levels)
        channels = {
            scale: compute_channels(luv, scale.cells, self.settings.channels) for scale in octaves
        }
        cascade = self.cascade
        features = self.features

        def score(pack: PackedPyramid) -> Tensor:
            maps = score_windows(features(channels, pack), cascade)
            return maps.flatten(1) if plan.places is None else maps[:, *plan.places]

        scores = torch.cat(parallel_map(score, plan.packs, device), 1)
        passed = (scores >= limits.threshold) & (scores > -math.inf)
        windows, used = compactor.select("windows", passed)
        found = PaddedDetections(plan.grid.boxes(windows), scores.gather(1, windows))
        return self.settings.suppression(found.where(used))

    @property
    def forest(self) -> Forest:
        """The trees, over all of the window's features."""
        return Forest(self.split_features.long(), self.split_thresholds, self.leaves)

    @property
    def cascade(self) -> Cascade:
        """The trees as the kernel reads them, over the planes that `features` computes."""
        values = self.split_thresholds.float(), self.leaves.float(), self.rejection.float()
        return Cascade(self.split_cells, *values, self.features.shape[1:])

    def derive(self) -> None:
        """Find the planes that the trees test, which are the only ones to be computed."""
        super().derive()
        forest = self.forest
        forest.check(self.features.count)
        require(
            self.rejection.shape == (len(forest),) and not self.rejection.isnan().any(),
            "the rejection thresholds are malformed",
        )
        _, rows, columns = self.features.shape
        index = forest.features
        plane = self.features.keep_planes(index // (rows * columns))
        cells = torch.stack([plane, index // columns % rows, index % columns]).int()
        self.register_buffer("split_cells", cells, persistent=False)

    @classmethod
    def from_state_dict(cls, settings: ChannelModelSettings, state: Mapping[str, Tensor]) -> Self:
        """See `DetectionModel.from_state_dict`."""
        features = ChannelFeatures(
            settings.window,
            settings.channels,
            state["features.exponents"],
            state["features.filters"],
        )
        forest = Forest(state["split_features"], state["split_thresholds"], state["leaves"])
        threshold = float(state["default_threshold"])
        return cls(settings, features, forest, state["rejection"], threshold)
