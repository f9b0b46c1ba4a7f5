"""The channel detector: boosted trees slid over a pyramid of ACF or LDCF features."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import NamedTuple, Self

import torch
from torch import Tensor

from ..backend.compaction import Compactor
from ..backend.dispatch import takes_cuda_path
from ..backend.threads import parallel_map
from ..errors import require
from ..features.channels import ChannelSettings, compute_channels
from ..features.extractor import ChannelFeatures
from ..features.geometry import search_scales
from ..features.pyramid import Sheet, lay_out, level_margin, pyramid_levels
from ..kernels.cascade import Cascade, score_windows
from ..kernels.luv import rgb_to_luv
from ..learn.forest import Forest
from ..runtime.detector import Detector, DetectorSettings, Search
from .windows import WindowGrid


@dataclass(frozen=True)
class ChannelDetectorSettings(DetectorSettings):
    """Settings of a channel detector.

    Args:
        channels: How its features are computed.
    """

    channels: ChannelSettings = field(default_factory=ChannelSettings)


class _Plan(NamedTuple):
    sheets: list[Sheet]
    grid: WindowGrid
    places: tuple[Tensor, ...] | None  # Each window's row and column, if all levels share a sheet.


@lru_cache(maxsize=64)
def _plan(
    size: tuple[int, int],
    heights: tuple[float, float],
    settings: ChannelDetectorSettings,
    device: torch.device,
    one_sheet: bool,
) -> _Plan | None:
    window, channels = settings.window, settings.channels
    scales = search_scales(size, window, heights, channels.scales_per_octave, channels.shrink)
    if not scales:
        return None
    margin = level_margin(window, channels.shrink, channels.overhang)
    grid = WindowGrid(size, scales, window, channels.shrink, margin, (channels.stride,) * 2, device)
    levels = pyramid_levels(scales, channels.scales_per_octave)
    if (
        not one_sheet
    ):  # A CPU is fastest on what fits in its cache, and a GPU in the fewest launches.
        return _Plan([lay_out([level], margin) for level in levels], grid, None)
    sheet, step = lay_out(levels, margin), channels.stride // channels.shrink
    places = grid.places([(top // step, left // step) for top, left in sheet.layout.corners])
    return _Plan([sheet], grid, places.unbind(1))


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
        forest.check(features.count)
        require(
            rejection.shape == (len(forest),) and not rejection.isnan().any(),
            "the rejection thresholds are malformed",
        )
        _, rows, columns = features.shape
        plane = index // (rows * columns)
        self.features = features.only(plane.unique())
        cells = (
            torch.searchsorted(self.features.planes, plane),
            index // columns % rows,
            index % columns,
        )
        self.register_buffer("split_features", index.int())
        self.register_buffer("split_thresholds", forest.thresholds.float())
        self.register_buffer("leaves", forest.leaves.float())
        self.register_buffer("rejection", rejection.float())
        self.register_buffer("_cells", torch.stack(cells).int(), persistent=False)

    @classmethod
    def from_tensors(cls, settings: ChannelDetectorSettings, tensors: Mapping[str, Tensor]) -> Self:
        """See `Detector.from_tensors`."""
        features = ChannelFeatures(
            settings.window,
            settings.channels,
            tensors["features.exponents"],
            tensors["features.filters"],
        )
        forest = Forest(tensors["split_features"], tensors["split_thresholds"], tensors["leaves"])
        return cls(
            settings, features, forest, tensors["rejection"], float(tensors["default_threshold"])
        )

    @property
    def forest(self) -> Forest:
        """The trees, over all of the window's features."""
        return Forest(self.split_features.long(), self.split_thresholds, self.leaves)

    @property
    def _cascade(self) -> Cascade:
        return Cascade(
            self._cells, self.split_thresholds, self.leaves, self.rejection, self.features.shape[1:]
        )

    def _search(self, size: tuple[int, int], heights: tuple[float, float]) -> Search | None:
        plan = _plan(size, heights, self.settings, self.device, takes_cuda_path(self.device))
        return partial(self._score, plan) if plan else None

    def _score(self, plan: _Plan, images: Tensor, compactor: Compactor) -> tuple[Tensor, Tensor]:
        features, cascade, luv = self.features, self._cascade, rgb_to_luv(images)
        reals = dict.fromkeys(level.real for sheet in plan.sheets for level in sheet.levels)
        channels = {
            real: compute_channels(luv, real.cells, self.settings.channels) for real in reals
        }

        def score_sheet(sheet: Sheet) -> Tensor:
            scores = score_windows(features.of_sheet(channels, sheet), cascade)
            return (
                scores.flatten(1)
                if plan.places is None
                else scores[:, plan.places[0], plan.places[1]]
            )

        scores = torch.cat(parallel_map(score_sheet, plan.sheets, images.device), 1)
        windows, valid = compactor.select("windows", scores > -math.inf)
        return plan.grid.boxes(windows), scores.gather(1, windows).masked_fill(~valid, -math.inf)
