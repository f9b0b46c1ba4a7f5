"""Scoring every sliding window of an image's pyramid with a cascade of trees."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache, partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from ..backend.compaction import Compactor
from ..backend.dispatch import Op
from ..backend.memory import empty_like
from ..backend.threads import parallel_map
from ..features.channels import ChannelSettings, compute_channels
from ..features.extractor import ChannelFeatures
from ..features.geometry import Scale, Window
from ..features.pyramid import (
    GROUPS,
    Level,
    PackedPyramid,
    level_axes,
    level_margin,
    pack_levels,
    padded_size,
    pyramid_levels,
)
from ..kernels.cascade import Cascade, score_windows
from ..kernels.lazy_scan import first_readers, scan_level
from ..kernels.resample import Band
from .windows import WindowGrid

_UNAIDED = 0.1  # Heights by which a window may pass the image's edge before it earns a bonus.

# Adds the trees to `(B, count)` scores, which it may overwrite. Windows that are rejected, or are not
# to be scored, have -inf. All the others lie on the levels that it is told.
Scanner = Callable[[Tensor, range], Tensor]


class ScanPlan:
    """What is the same for all images of one size."""

    def __init__(
        self,
        size: tuple[int, int],
        scales: Sequence[Scale],
        window: Window,
        settings: ChannelSettings,
        edge_bonus: float,
        device: torch.device,
    ) -> None:
        self.settings = settings
        self.device = device
        self._size = size
        self._edge_bonus = edge_bonus
        self.margin = level_margin(window, settings.shrink, settings.overhang)
        self.levels = pyramid_levels(scales, settings.scales_per_octave)
        self.step = settings.stride // settings.shrink  # Cells from one window to the next.
        strides = settings.stride, settings.stride
        self.grid = WindowGrid(size, scales, window, settings.shrink, self.margin, strides, device)

    def channels(self, luv: Tensor) -> dict[Scale, Tensor]:
        """Those of each real scale."""
        octaves = dict.fromkeys(level.real for level in self.levels)
        return {scale: compute_channels(luv, scale.cells, self.settings) for scale in octaves}

    @cached_property
    def start(self) -> Tensor:
        """`(count,)`: each window's score before the first tree."""
        if not self._edge_bonus:
            return torch.zeros(self.grid.count, dtype=torch.float32, device=self.device)
        boxes = self.grid.boxes(torch.arange(self.grid.count, device=self.device))
        left, top, right, bottom = boxes.unbind(1)
        height, width = self._size
        past = torch.stack([-left, right - width, bottom - height]).amax(0) / (bottom - top)
        return self._edge_bonus * (past - _UNAIDED).clamp_min(0)

    @cached_property
    def alternate_starts(self) -> tuple[Tensor, Tensor]:
        """The same for the even levels alone, and for the odd. The others' windows have -inf."""
        even, odd = self.start.clone(), self.start.clone()
        for index, run in enumerate(self.grid.runs):
            (even if index % 2 else odd)[run].fill_(-math.inf)
        return even, odd

    @cached_property
    def pack(self) -> PackedPyramid:
        """All levels on one canvas."""
        return pack_levels(self.levels, self.margin)

    @cached_property
    def places(self) -> Tensor:
        """`(2, count)`: each window's row and column on that canvas."""
        corners = [(top // self.step, left // self.step) for top, left in self.pack.layout.corners]
        return self.grid.places(corners).T.contiguous()

    @cached_property
    def bands(self) -> list[tuple[tuple[Band, Band], ...]]:
        """Each level's maps for colour and for gradients, as the CPU reads them."""

        def of(level: Level, zeros: bool) -> tuple[Band, Band]:
            rows, columns = level_axes(level.real.cells, level.scale.cells, self.margin, zeros)
            return rows.band, columns.band

        return [(of(level, zeros=False), of(level, zeros=True)) for level in self.levels]


def _scanner_torch(
    luv: Tensor, plan: ScanPlan, features: ChannelFeatures, cascade: Cascade, peak_trees: int
) -> Scanner:
    """Prepare to score the plan's windows in LUV images.

    After `peak_trees`, only windows that none of their eight neighbours outscores go on.
    """
    planes = features(plan.channels(luv), plan.pack)
    rows, columns = plan.places

    def scan(start: Tensor, levels: range) -> Tensor:
        scores = planes.new_full(cascade.grid(planes), -math.inf)  # Between levels it stays so.
        scores.flatten(1).index_copy_(1, rows * scores.shape[2] + columns, start)
        scores = score_windows(planes, cascade.part(slice(peak_trees)), scores)
        if peak_trees < len(cascade.rejection):
            scores.masked_fill_(scores < functional.max_pool2d(scores, 3, 1, 1), -math.inf)
            scores = score_windows(planes, cascade.part(slice(peak_trees, None)), scores)
        return scores[:, rows, columns]

    return scan


@lru_cache(maxsize=1024)
def _channel_gains(level: Level, exponents: tuple[float, ...]) -> NDArray:
    return np.repeat(level.gains(exponents), [group.stop - group.start for group in GROUPS])


def _scanner_numba(
    luv: Tensor, plan: ScanPlan, features: ChannelFeatures, cascade: Cascade, peak_trees: int
) -> Scanner:
    channels = {scale: planes.numpy() for scale, planes in plan.channels(luv).items()}
    trees = cascade.arrays()
    sources = features.sources.numpy()
    filters = features.bank.float().numpy(), sources, first_readers(trees[0][0], sources)
    model = filters, trees, (0,) * cascade.depth, peak_trees

    def scan_one(index: int, scores: NDArray) -> None:
        level = plan.levels[index]
        size = padded_size(level.scale.cells, plan.margin)
        shape = len(sources), *(-(-side // plan.step) for side in size)
        work = empty_like(luv, math.prod(size) + math.prod(shape)).numpy()
        planes, cells = (
            work[: math.prod(shape)].reshape(shape),
            work[math.prod(shape) :].reshape(1, *size),
        )
        gains = _channel_gains(level, features.power_laws)
        for image, own in zip(channels[level.real], scores[:, plan.grid.runs[index]], strict=True):
            grid = own.reshape(plan.grid.shapes[index])
            scan_level(image, plan.bands[index], gains, *model, cells, planes, grid)

    def scan(start: Tensor, levels: range) -> Tensor:
        parallel_map(partial(scan_one, scores=start.numpy()), levels, luv.device)
        return start

    return scan


make_scanner = Op(_scanner_torch, cpu=_scanner_numba)


def score_pyramid(
    scan: Scanner, plan: ScanPlan, luv: Tensor, coarse_to_fine: bool, compactor: Compactor
) -> Tensor:
    """Scores `(B, count)` of all windows; -inf for those that are rejected or never tried."""
    count = len(plan.levels)
    start = empty_like(luv, len(luv), plan.grid.count)
    if not coarse_to_fine:
        return scan(start.copy_(plan.start), range(count))
    even, odd = plan.alternate_starts
    coarse = scan(start.copy_(even), range(0, count, 2))
    survivors, used = compactor.select("coarse windows", coarse > -math.inf)
    wanted = plan.grid.near(plan.grid.boxes(survivors), used)
    start = torch.where(wanted, odd, -math.inf)
    return torch.maximum(coarse, scan(start, range(1, count, 2)))
