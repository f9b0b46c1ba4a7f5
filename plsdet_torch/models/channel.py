"""The channel model: boosted trees slid over a pyramid of ACF or LDCF features."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Self

import torch
from torch import Tensor

from ..backend.compaction import EXACT, Compactor
from ..backend.memory import retain
from ..boxes import PaddedDetections
from ..errors import require
from ..features.channels import ChannelSettings
from ..features.extractor import ChannelFeatures
from ..features.geometry import search_scales
from ..kernels.cascade import Cascade
from ..kernels.luv import rgb_to_luv
from ..learn.forest import Forest
from .base import DetectionModel, Limits, ModelSettings
from .scanning import ScanPlan, make_scanner, score_pyramid


@dataclass(frozen=True)
class ChannelModelSettings(ModelSettings):
    """Settings of a channel model.

    Args:
        channels: How its features are computed.
        peak_trees: After this many trees, a window is dropped if one of the eight around it scores
            higher. With 0, none is.
        coarse_to_fine: Every second level is searched only next to what the other levels found.
        edge_bonus: Added to a window's score for each height by which it passes the image's bottom
            or side, beyond a tenth. The trees have less to go on there.
    """

    channels: ChannelSettings = field(default_factory=ChannelSettings)
    peak_trees: int = 0
    coarse_to_fine: bool = False
    edge_bonus: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.peak_trees >= 0, "peak_trees must not be negative")
        require(0 <= self.edge_bonus <= 1000, "edge_bonus must be from 0 to 1000")


@lru_cache(maxsize=64)
def _plan(
    size: tuple[int, int],
    heights: tuple[float, float],
    settings: ChannelModelSettings,
    device: torch.device,
) -> ScanPlan | None:
    """None if no window fits."""
    window = settings.window
    channels = settings.channels
    scales = search_scales(
        size, window, heights, channels.scales_per_octave, channels.shrink, channels.oversize
    )
    if not scales:
        return None
    return ScanPlan(size, scales, window, channels, settings.edge_bonus, device)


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
        plan = retain(_plan(size, limits.heights, self.settings, images.device))
        if plan is None:
            return PaddedDetections.empty(images)

        peak_trees = min(self.settings.peak_trees or len(self.leaves), len(self.leaves))
        luv = rgb_to_luv(images)
        scan = make_scanner(luv, plan, self.features, self.cascade, peak_trees)
        scores = score_pyramid(scan, plan, luv, self.settings.coarse_to_fine, compactor)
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
