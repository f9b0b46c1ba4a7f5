"""One pyramid level's features and cascade, fused for the CPU.

A channel is resampled and filtered when the first tree reads it, and only under the windows that
are still alive then. The scores are those of computing everything.
"""

import numpy as np
from numpy.typing import NDArray

from ..backend.dispatch import cpu_inline, cpu_kernel
from .cascade import add_trees, flat_trees
from .channels import CHANNELS, COLOURS
from .filter_bank import BORDER, filter_region
from .lanes import LANES, any_lane, element, lane_numbers, load
from .resample import Band, map_planes

_TILE_ROWS = 8  # Cells are computed in tiles of these rows and one vector's columns.
_LOWEST = float(np.finfo(np.float32).min)
_STEP = 8  # Trees between two looks at which windows are alive, at least.

Region = tuple[int, int, int, int]  # The top, bottom, left and right of some cells.


@cpu_inline
def _next_alive(scores: NDArray, y: int, x: int) -> int:
    """The first living window of a row from `x` on, or a number past the row's end."""
    width = scores.shape[1]
    while x < width and not any_lane(
        (lane_numbers() < width - x) & (load(scores, (y, x), width - x) > -np.inf)
    ):
        x += LANES
    while x < width and element(scores, (y, x)) == -np.inf:
        x += 1
    return x


@cpu_inline
def _all_alive(scores: NDArray) -> bool:
    for y in range(len(scores)):
        for x in range(0, scores.shape[1], LANES):
            if any_lane(load(scores, (y, x), scores.shape[1] - x) < _LOWEST):
                return False
    return True


@cpu_kernel
def _regions(
    scores: NDArray, window: tuple[int, int], size: tuple[int, int], filtered: bool
) -> list[Region]:
    """Rectangles of tiles that hold all cells which the living windows' features depend on."""
    step, border = (2, BORDER) if filtered else (1, 0)
    rows, columns = -(-size[0] // _TILE_ROWS), -(-size[1] // LANES)
    needed = np.zeros((rows + 1, columns + 1), np.bool_)
    for y in range(len(scores)):
        top = max(step * y - border, 0) // _TILE_ROWS
        bottom = min((step * (y + window[0]) + border - 1) // _TILE_ROWS + 1, rows)
        marked = 0
        x = _next_alive(scores, y, 0)
        while x < scores.shape[1]:
            left = max((step * x - border) // LANES, marked)
            marked = min((step * (x + window[1]) + border - 1) // LANES + 1, columns)
            for row in range(top, bottom):
                for column in range(left, marked):
                    needed[row, column] = True
            # On to the first window that reaches a further tile.
            x = _next_alive(scores, y, max((marked * LANES - border) // step - window[1], x) + 1)

    regions = []
    for top, left in np.ndindex(rows, columns):
        if needed[top, left]:
            right = left + np.argmin(needed[top, left:])
            bottom = top
            while needed[bottom, left:right].all():
                needed[bottom, left:right] = False
                bottom += 1
            regions.append(
                (
                    top * _TILE_ROWS,
                    min(bottom * _TILE_ROWS, size[0]),
                    left * LANES,
                    min(right * LANES, size[1]),
                )
            )
    return regions


@cpu_inline
def _resample_regions(
    channel: NDArray, axes: tuple[Band, Band], gain: float, regions: list[Region], out: NDArray
) -> None:
    (tops, down), (lefts, across) = axes
    for top, bottom, left, right in regions:
        rows = tops[top:bottom], down[top:bottom]
        columns = lefts[left:right], across[left:right]
        map_planes(channel, rows, columns, gain, 0.0, out[:, top:bottom, left:right])


@cpu_inline
def _filter_regions(cells: NDArray, filters: NDArray, regions: list[Region], out: NDArray) -> None:
    sources = np.zeros(len(filters), np.int64)
    for top, bottom, left, right in regions:
        part = out[:, top // 2 : (bottom + 1) // 2, left // 2 : (right + 1) // 2]
        filter_region(cells, filters, sources, (top // 2, left // 2), part)


@cpu_kernel
def _keep_peaks(scores: NDArray) -> None:
    before = scores.copy()
    for y in range(len(scores)):
        x = _next_alive(before, y, 0)
        while x < scores.shape[1]:
            if before[y, x] < before[max(y - 1, 0) : y + 2, max(x - 1, 0) : x + 2].max():
                scores[y, x] = -np.inf
            x = _next_alive(before, y, x + 1)


@cpu_kernel
def _add_trees_singly(
    planes: NDArray,
    trees: tuple[NDArray, ...],
    levels: tuple[int, ...],
    first: int,
    last: int,
    scores: NDArray,
) -> None:
    """`add_trees` for windows that have no living neighbours to share a vector with."""
    offsets, thresholds, leaves, rejection = trees
    values = planes.reshape(-1)
    for y in range(len(scores)):
        x = _next_alive(scores, y, 0)
        while x < scores.shape[1]:
            origin = y * planes.shape[2] + x
            score = scores[y, x]
            for tree in range(first, last):
                node = 0
                for _ in range(len(levels)):
                    value = element(values, origin + element(offsets, (tree, node)))
                    node = 2 * node + 2 - (value < element(thresholds, (tree, node)))
                score += element(leaves, (tree, node - thresholds.shape[1]))
                if score <= element(rejection, tree):
                    score = np.float32(-np.inf)
                    break
            scores[y, x] = score
            x = _next_alive(scores, y, x + 1)


@cpu_kernel
def first_readers(planes: NDArray, sources: NDArray) -> NDArray:
    """The tree before which each channel is computed, given the planes `(T, nodes)` that are read."""
    firsts = np.full(CHANNELS, len(planes))
    for tree in range(len(planes) - 1, -1, -1):
        for node in range(planes.shape[1]):
            firsts[element(sources, element(planes, (tree, node)))] = tree // _STEP * _STEP
    return firsts


@cpu_kernel
def scan_level(
    channels: NDArray,
    axes: tuple[tuple[Band, Band], tuple[Band, Band]],
    gains: NDArray,
    features: tuple[NDArray, NDArray, NDArray],
    cascade: tuple[NDArray, ...],
    levels: tuple[int, ...],
    peak_trees: int,
    cells: NDArray,
    planes: NDArray,
    scores: NDArray,
) -> None:
    """Score one level of one image.

    Args:
        channels: `(10, h, w)`, of the real scale.
        axes: The maps that make the level from them: colour's, then the gradients'.
        gains: Each channel's.
        features: The filters if there are any, each plane's channel, and `first_readers`.
        cascade: As `Cascade.arrays` gives it.
        levels: A tuple as long as the trees are deep.
        peak_trees: After these, only the local maxima go on.
        cells: Room for one channel of the level, `(1, H, W)`.
        planes: Room for its features.
        scores: To which the trees are added; -inf for windows that are not to be scored.
    """
    bank, sources, firsts = features
    trees = flat_trees(cascade, planes.shape[1], planes.shape[2])
    window = planes.shape[1] - scores.shape[0] + 1, planes.shape[2] - scores.shape[1] + 1
    regions = [(0, cells.shape[1], 0, cells.shape[2])]
    done = 0
    while done < len(cascade[3]):
        if done == peak_trees:
            _keep_peaks(scores)
        last = peak_trees if done < peak_trees else len(cascade[3])
        if done in firsts and not _all_alive(scores):
            regions = _regions(scores, window, cells.shape[1:], len(bank) > 0)
        for channel in range(CHANNELS):
            if firsts[channel] > done:
                last = min(last, firsts[channel])
            elif firsts[channel] == done:
                source = channels[channel : channel + 1]
                target = cells if len(bank) else planes[channel : channel + 1]
                maps = axes[1] if channel >= COLOURS else axes[0]
                _resample_regions(source, maps, gains[channel], regions, target)
                if len(bank):
                    own = slice((sources < channel).sum(), (sources <= channel).sum())
                    _filter_regions(cells, bank[own], regions, planes[own])
        if done < peak_trees:
            add_trees(planes, trees, levels, done, last, scores)
        else:
            _add_trees_singly(planes, trees, levels, done, last, scores)
        done = last
