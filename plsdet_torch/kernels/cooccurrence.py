"""Haralick's texture descriptors of the co-occurrence matrices of square blocks."""

import math
from functools import cache

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.special import entr

from ..backend.dispatch import Op, cpu_inline, cpu_kernel, triton_backend
from ..backend.memory import empty_like
from ..backend.threads import parallel_map, shares
from .hsv import LEVELS
from .lanes import (
    LANES,
    accumulate,
    any_lane,
    element,
    lane_numbers,
    load,
    look_up,
    repeat,
    store,
    where,
)

DIRECTIONS = (0, 1), (-1, 1), (1, 0), (1, 1)  # (dy, dx) to the other pixel: 0°, 45°, 90° and 135°.
MATRICES = 3 * len(DIRECTIONS)
DESCRIPTORS = 12
TEXTURE_FEATURES = DESCRIPTORS * MATRICES
# Added to the variance under the correlation, which a flat block would leave undefined.
FLAT = 1e-2
_STEP_PIXELS = 1 << 22  # Of blocks, in one step of the torch backend.
_BLOCKS_A_THREAD = 64


def descriptors(counts: Tensor) -> Tensor:
    """`(..., 12)` descriptors of `(..., 16, 16)` counts of ordered pairs.

    With p symmetric and summing to one, and a and d its distributions of i + j and |i − j|: energy,
    contrast, correlation, variance, inverse difference moment, the mean, variance and entropy of a,
    the entropy of p, the variance and entropy of d, and the diagonal's share.
    """
    p = (counts + counts.mT).flatten(-2)
    p = p / p.sum(-1, keepdim=True)
    level = torch.arange(LEVELS, device=p.device)
    k = torch.arange(2 * LEVELS, device=p.device)
    a = p @ ((level[:, None] + level).reshape(-1, 1) == k).to(p)
    d = p @ ((level[:, None] - level).abs().reshape(-1, 1) == k).to(p)
    sum_mean = (a * k).sum(-1)
    difference_mean = (d * k).sum(-1)
    contrast = (d * k * k).sum(-1)
    sum_variance = (a * (k - sum_mean[..., None]).square()).sum(-1)
    variance = (sum_variance + contrast) / 4
    covariance = (sum_variance - contrast) / 4
    columns = [
        *(
            p.square().sum(-1),
            contrast,
            covariance / (variance + FLAT),
            variance,
            (d / (1 + k * k)).sum(-1),
        ),
        *(sum_mean, sum_variance, entr(a).sum(-1), entr(p).sum(-1)),
        *(contrast - difference_mean.square(), entr(d).sum(-1), d[..., 0]),
    ]
    return torch.stack(columns, -1)


def _count_pairs(levels: Tensor, corners: Tensor, size: int) -> Tensor:
    """`(M, 12, 16, 16)` counts, by band and then by direction."""
    span = corners[:, :, None] + torch.arange(size, device=levels.device)
    blocks = levels[:, span[:, 0, :, None], span[:, 1, None, :]].transpose(0, 1).long()
    counts = []
    for dy, dx in DIRECTIONS:
        first = blocks[..., max(-dy, 0) : size - max(dy, 0), : size - dx]
        second = blocks[..., max(dy, 0) : size - max(-dy, 0), dx:]
        pairs = (first * LEVELS + second).flatten(2)
        empty = pairs.new_zeros(*pairs.shape[:2], LEVELS**2, dtype=torch.float32)
        counts.append(empty.scatter_add_(2, pairs, empty.new_ones(()).expand(pairs.shape)))
    return torch.stack(counts, 2).reshape(-1, MATRICES, LEVELS, LEVELS)


def _texture_torch(levels: Tensor, corners: Tensor, size: int) -> Tensor:
    """`(M, 144)`, by descriptor and then by matrix, for blocks at `corners` `(M, 2)` of `(3, H, W)`.

    A pair counts when both of its pixels lie in the block, whose `size` is a multiple of 4.
    """
    steps = corners.split(_STEP_PIXELS // size**2)
    return torch.cat(
        [descriptors(_count_pairs(levels, step, size)).mT.flatten(1) for step in steps]
    )


# Each unordered pair of levels has a vector of counters, a lane for each matrix.
_PAIRS = np.stack(np.triu_indices(LEVELS), 1)
_COUNTERS = len(_PAIRS) * LANES
_PLACES = np.zeros(LEVELS**2, np.uint16)  # Where those of an ordered pair start.
_PLACES[_PAIRS @ (LEVELS, 1)] = _PLACES[_PAIRS @ (1, LEVELS)] = np.arange(0, _COUNTERS, LANES)
_SQUARE_SHARES = np.where(_PAIRS[:, 0] == _PAIRS[:, 1], 1, 0.5).astype(np.float32)
# The counts by i + j are followed by those of all pairs, and then by those by |i − j|.
_TOTALS = (2 * LEVELS - 1) * LANES
_GAPS = _TOTALS + LANES
_STRIP = 4  # Columns whose counts are kept together, and serve every block that covers them.


@cpu_inline
def _tally(counts: NDArray, first: int, second: int, matrix: int, change: int) -> None:
    counts[np.uint64(_PLACES[np.uint64(first * LEVELS + second)] + matrix)] += change


@cpu_inline
def _count_row(
    levels: NDArray, y: int, upper: int, x: int, strip: NDArray, change: int, alone: bool
) -> None:
    """Count a strip's pairs in row `y` and, unless `alone`, between `upper` and the row under it.

    `strip[0]` takes the pairs across its left side, and `strip[1]` those within it.
    """
    across, within = strip[0], strip[1]
    left = max(x - 1, 0)
    for band in range(3):
        first = 4 * band
        above = np.int64(element(levels, (band, upper, left)))
        below = np.int64(element(levels, (band, upper + (not alone), left)))
        for step in range(_STRIP):
            counts = within if step else across
            over = np.int64(element(levels, (band, upper, x + step)))
            under = np.int64(element(levels, (band, upper + (not alone), x + step)))
            if y == upper:
                _tally(counts, above, over, first, change)
            else:
                _tally(counts, below, under, first, change)
            if not alone:
                _tally(counts, below, over, first + 1, change)
                _tally(within, over, under, first + 2, change)
                _tally(counts, above, under, first + 3, change)
            above, below = over, under


@cpu_kernel
def _move_strip(
    levels: NDArray, top: int, x: int, size: int, held: NDArray, strip: NDArray
) -> None:
    """Make `strip` count the `size` rows from (`top`, `x`). `held` is where it counted before."""
    start = held[0]
    fresh = start + size
    if held[1] != x or not 0 <= top - start < size // 2:
        strip[:] = 0
        _count_row(levels, top, top, x, strip, 1, True)
        start = top
        fresh = top + 1
    for y in range(start, top):
        _count_row(levels, y, y, x, strip, -1, False)
    for y in range(fresh, top + size):
        _count_row(levels, y, y - 1, x, strip, 1, False)
    held[0] = top
    held[1] = x


@cache
def _weighted_logs(size: int) -> NDArray:
    """`c log c` for every count that a block of this size can have."""
    return -entr(torch.arange(size * size + 1, dtype=torch.float64)).float().numpy()


@cpu_inline
def _describe(
    counts: NDArray, logs: NDArray, used: NDArray, sums: NDArray, out: NDArray, block: int
) -> None:
    """`descriptors` for twelve matrices at once, one in each lane.

    `used` is room for a list of pairs, and `sums` for the sums of their counts.
    """
    # Most counters are empty. Listing the others first spares a branch that is hard to predict.
    listed = 0
    for number in range(len(_PAIRS)):
        used[np.uint64(listed)] = number
        listed += any_lane(load(counts, number * LANES, LANES) > 0)
    sums[:] = 0
    squares = joint_logs = repeat(0)
    widest = 0
    for index in range(listed):
        number = element(used, index)
        low, high = element(_PAIRS, (number, 0)), element(_PAIRS, (number, 1))
        count = load(counts, number * LANES, LANES)
        # Off the diagonal, a count is split between two cells of the symmetric matrix.
        squares += count * count * element(_SQUARE_SHARES, number)
        joint_logs += look_up(logs, counts, number * LANES, MATRICES)
        accumulate(sums, (low + high) * LANES, counts, number * LANES)
        accumulate(sums, _GAPS + (high - low) * LANES, counts, number * LANES)
        widest = max(widest, high - low)
    mean = contrast = inverse = difference_logs = repeat(0)
    diagonal = load(sums, _GAPS, LANES)
    for gap in range(widest + 1):
        total = load(sums, _GAPS + gap * LANES, LANES)
        accumulate(sums, _TOTALS, sums, _GAPS + gap * LANES)
        mean += total * gap
        contrast += total * (gap * gap)
        inverse += total * (1 / (1 + gap * gap))
        difference_logs += look_up(logs, sums, _GAPS + gap * LANES, MATRICES)
    pair_logs = look_up(logs, sums, _TOTALS, MATRICES)
    pairs = where(lane_numbers() < MATRICES, load(sums, _TOTALS, LANES), 1)
    sum_mean = sum_logs = sum_variance = repeat(0)
    for k in range(2 * LEVELS - 1):
        sum_mean += load(sums, k * LANES, LANES) * k
        sum_logs += look_up(logs, sums, k * LANES, MATRICES)
    sum_mean = sum_mean / pairs
    for k in range(2 * LEVELS - 1):
        sum_variance += load(sums, k * LANES, LANES) * (k - sum_mean) * (k - sum_mean)
    sum_variance = sum_variance / pairs
    mean = mean / pairs
    contrast = contrast / pairs
    variance = (sum_variance + contrast) / 4
    values = (
        squares / (pairs * pairs),
        contrast,
        (sum_variance - contrast) / 4 / (variance + FLAT),
        variance,
        inverse / pairs,
        sum_mean,
        sum_variance,
        (pair_logs - sum_logs) / pairs,
        (pair_logs - joint_logs + (pairs - diagonal) * math.log(2)) / pairs,
        contrast - mean * mean,
        (pair_logs - difference_logs) / pairs,
        diagonal / pairs,
    )
    for descriptor in range(DESCRIPTORS):
        store(out, (block, descriptor * MATRICES), MATRICES, values[descriptor])


@cpu_kernel
def _describe_textures(
    levels: NDArray, corners: NDArray, size: int, logs: NDArray, out: NDArray
) -> None:
    """Quickest in reading order: strips then slide down, and a block's counts across the strips."""
    strips = np.empty((levels.shape[2] // _STRIP + 1, 2, _COUNTERS), np.uint16)
    held = np.full((len(strips), 2), -1)
    counts = np.zeros(_COUNTERS, np.uint16)
    sums = np.empty(3 * LEVELS * LANES, np.uint16)
    used = np.empty(len(_PAIRS), np.int64)
    row = -1
    start = 0
    for block in range(len(corners)):
        top = corners[block, 0]
        left = corners[block, 1]
        if min(top, left) < 0 or top + size > levels.shape[1] or left + size > levels.shape[2]:
            raise IndexError("a block lies outside the image")
        slides = top == row and 0 <= left - start < size and (left - start) % _STRIP == 0
        if not slides:
            counts[:] = 0
        for x in range(start + size if slides else left, left + size, _STRIP):
            at = x // _STRIP
            _move_strip(levels, top, x, size, held[at], strips[at])
            across, within = strips[at, 0], strips[at, 1]
            if slides:
                gone, side = strips[at - size // _STRIP, 1], strips[at - size // _STRIP + 1, 0]
                for i in range(_COUNTERS):
                    counts[i] += within[i] + across[i] - gone[i] - side[i]
            else:
                for i in range(_COUNTERS):
                    counts[i] += within[i] + (across[i] if x > left else 0)
        row = top
        start = left
        _describe(counts, logs, used, sums, out, block)


def _texture_numba(levels: Tensor, corners: Tensor, size: int) -> Tensor:
    out = empty_like(levels, len(corners), TEXTURE_FEATURES)
    planes = levels.contiguous().numpy()
    places = corners.contiguous().numpy()
    target = out.numpy()
    parallel_map(
        lambda share: _describe_textures(
            planes, places[share], size, _weighted_logs(size), target[share]
        ),
        shares(len(corners), _BLOCKS_A_THREAD),
        levels.device,
    )
    return out


block_textures = Op(
    _texture_torch,
    cpu=_texture_numba,
    cuda=triton_backend("cooccurrence", "block_textures"),
)
