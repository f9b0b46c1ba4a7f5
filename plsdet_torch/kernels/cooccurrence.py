"""Haralick's texture descriptors of the co-occurrence matrices of square blocks."""

from functools import cache
from typing import Any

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
    any_lane,
    element,
    lane_numbers,
    load,
    look_up,
    repeat,
    store,
    to_floats,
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

    A pair counts when both of its pixels lie in the block.
    """
    steps = corners.split(_STEP_PIXELS // size**2)
    return torch.cat(
        [descriptors(_count_pairs(levels, step, size)).mT.flatten(1) for step in steps]
    )


@cpu_inline
def _tally(counts: NDArray, first: int, second: int, matrix: int, change: int) -> None:
    counts[np.uint64((first * LEVELS + second) * LANES + matrix)] += change


@cpu_inline
def _count_column(
    levels: NDArray, top: int, x: int, size: int, counts: NDArray, change: int
) -> None:
    """Count the pairs within column `x`."""
    for y in range(top, top + size - 1):
        for band in range(3):
            _tally(
                counts,
                element(levels, (band, y, x)),
                element(levels, (band, y + 1, x)),
                4 * band + 2,
                change,
            )


@cpu_inline
def _count_edge(levels: NDArray, top: int, x: int, size: int, counts: NDArray, change: int) -> None:
    """Count the pairs across columns `x` and `x + 1`, and within the one that enters (+1) or leaves (-1)."""
    for band in range(3):
        left = element(levels, (band, top, x))
        right = element(levels, (band, top, x + 1))
        _tally(counts, left, right, 4 * band, change)
    for y in range(top + 1, top + size):
        # Flat regions hit one counter again and again; taking the bands in turn hides the wait.
        for band in range(3):
            upper_left = element(levels, (band, y - 1, x))
            upper_right = element(levels, (band, y - 1, x + 1))
            left = element(levels, (band, y, x))
            right = element(levels, (band, y, x + 1))
            _tally(counts, left, right, 4 * band, change)
            _tally(counts, left, upper_right, 4 * band + 1, change)
            _tally(counts, upper_left, right, 4 * band + 3, change)
            if change > 0:
                _tally(counts, upper_right, right, 4 * band + 2, change)
            else:
                _tally(counts, upper_left, left, 4 * band + 2, change)


@cpu_inline
def _entropy(weighted_logs: Any, pairs: Any, logs: NDArray) -> Any:
    return (look_up(logs, pairs) - weighted_logs) / pairs


@cpu_inline
def _describe(counts: NDArray, logs: NDArray, sums: NDArray, out: NDArray, block: int) -> None:
    """`descriptors` for twelve matrices at once, one in each lane. `logs[n]` is n · ln n."""
    sums[:] = 0
    squares = joint = repeat(0)
    for i in range(LEVELS):
        for j in range(i, LEVELS):
            count = to_floats(load(counts, (i, j, 0), LANES) + load(counts, (j, i, 0), LANES))
            if any_lane(count > 0):
                copies = 1 if i == j else 2
                squares = squares + count * count * copies
                joint = joint + look_up(logs, count) * copies
                for side, k in (0, i + j), (1, j - i):
                    store(
                        sums, (side, k, 0), LANES, load(sums, (side, k, 0), LANES) + count * copies
                    )
    pairs = sum_mean = sum_logs = repeat(0)
    for k in range(2 * LEVELS - 1):
        count = load(sums, (0, k, 0), LANES)
        if any_lane(count > 0):
            pairs = pairs + count
            sum_mean = sum_mean + count * k
            sum_logs = sum_logs + look_up(logs, count)
    pairs = where(lane_numbers() < MATRICES, pairs, 1)
    sum_mean = sum_mean / pairs
    sum_variance = repeat(0)
    for k in range(2 * LEVELS - 1):
        sum_variance += load(sums, (0, k, 0), LANES) * (k - sum_mean) * (k - sum_mean)
    mean = contrast = inverse = difference_logs = repeat(0)
    for k in range(LEVELS):
        count = load(sums, (1, k, 0), LANES)
        if any_lane(count > 0):
            mean = mean + count * k
            contrast = contrast + count * (k * k)
            inverse = inverse + count / (1 + k * k)
            difference_logs = difference_logs + look_up(logs, count)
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
        _entropy(sum_logs, pairs, logs),
        _entropy(joint, pairs, logs),
        contrast - mean * mean,
        _entropy(difference_logs, pairs, logs),
        load(sums, (1, 0, 0), LANES) / pairs,
    )
    for descriptor in range(DESCRIPTORS):
        store(out, (block, descriptor * MATRICES), MATRICES, values[descriptor])


@cpu_kernel
def _describe_textures(
    levels: NDArray, corners: NDArray, size: int, logs: NDArray, out: NDArray
) -> None:
    counts = np.zeros((LEVELS, LEVELS, LANES), np.int32)
    sums = np.zeros((2, 2 * LEVELS, LANES), np.float32)
    flat = counts.reshape(-1)
    row = -1
    start = 0
    for block in range(len(corners)):
        top = corners[block, 0]
        left = corners[block, 1]
        if min(top, left) < 0 or top + size > levels.shape[1] or left + size > levels.shape[2]:
            raise IndexError("a block lies outside the image")
        # A block a little to the right of the last one only drops some columns and gains some.
        fresh = start + size
        if top != row or not 0 <= left - start < size // 2:
            flat[:] = 0
            _count_column(levels, top, left, size, flat, 1)
            start = left
            fresh = left + 1
        for x in range(start, left):
            _count_edge(levels, top, x, size, flat, -1)
        for x in range(fresh, left + size):
            _count_edge(levels, top, x - 1, size, flat, 1)
        row = top
        start = left
        _describe(counts, logs, sums, out, block)


@cache
def _weighted_logs(size: int) -> NDArray:
    return (-entr(torch.arange(2.0 * size * size + 1, dtype=torch.float64))).float().numpy()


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
