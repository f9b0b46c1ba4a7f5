"""HOG and colour frequency of blocks of any size, from an integral histogram."""

import math
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..backend.dispatch import Op, cpu_inline, cpu_kernel, triton_backend
from ..backend.memory import empty_like
from ..backend.threads import parallel_map, shares
from .integral import BANDS, BINS, STEP, UNIT, VOTES
from .lanes import (
    LANES,
    aligned_zeros,
    element,
    four_columns,
    lane_numbers,
    load,
    minimum,
    repeat,
    sqrt,
    store,
    to_floats,
    where,
)

BLOCK_FEATURES = 4 * BINS + BANDS
CLIP = 0.2
EPSILON = 1e-3  # Added to a squared norm, so that a flat block stays near zero.
_BLOCKS_A_THREAD = 4096  # Fewer take less time than handing them over does.


def _blocks_torch(integral: Tensor, origins: Tensor, blocks: Tensor) -> Tensor:
    """`(N, B, 39)` features of `blocks` `(B, 4)` (top, left, height, width) from `origins` `(N, 2)`.

    All are in pixels; positions are even and sizes are multiples of 4. A block has 2×2 cells of 9
    bins, normalised, clipped at 0.2 and normalised again, then each band's share of the pixels.
    """
    halves = torch.arange(3, device=integral.device)
    corners = (origins[:, None] + blocks[:, :2])[..., None] // STEP + blocks[:, 2:, None] // (
        2 * STEP
    ) * halves
    points = integral[corners[:, :, 0, :, None], corners[:, :, 1, None, :]]
    rows = points[:, :, 1:] - points[:, :, :-1]
    cells = (rows[:, :, :, 1:] - rows[:, :, :, :-1]).flatten(2, 3) / UNIT
    hog = cells[..., :BINS].flatten(2)
    hog = (hog * (hog.square().sum(2, keepdim=True) + EPSILON).rsqrt()).clamp_max(CLIP)
    hog = hog * (hog.square().sum(2, keepdim=True) + EPSILON).rsqrt()
    return torch.cat([hog, cells[..., BINS:].sum(2) / (blocks[:, 2:3] * blocks[:, 3:])], 2)


_TAIL = BLOCK_FEATURES - LANES  # Where the last of the three vectors that cover a block starts.


@cpu_inline
def _row_of_cells(points: NDArray, at: int, across: int) -> tuple[Any, Any]:
    middle = load(points, at + across, VOTES)
    return middle - load(points, at, VOTES), load(points, at + 2 * across, VOTES) - middle


@cpu_inline
def _sum_cells(
    points: NDArray,
    shape: tuple[int, ...],
    origins: NDArray,
    first: int,
    count: int,
    block: tuple[int, ...],
    sums: NDArray,
) -> None:
    """Rows of `sums` become the features of some windows' block, not yet normalised."""
    line = shape[1] * VOTES
    top, left, height, width = block
    down = height // (2 * STEP) * line
    across = width // (2 * STEP) * VOTES
    per_pixel = 1 / (UNIT * height * width)
    for lane in range(count):
        y = element(origins, (first + lane, 0)) + top
        x = element(origins, (first + lane, 1)) + left
        if min(y, x) < 0 or y + height >= STEP * shape[0] or x + width >= STEP * shape[1]:
            raise IndexError("a block lies outside the image")
        at = y // STEP * line + x // STEP * VOTES
        upper = _row_of_cells(points, at, across)
        middle = _row_of_cells(points, at + down, across)
        lower = _row_of_cells(points, at + 2 * down, across)
        a = to_floats(middle[0] - upper[0])
        b = to_floats(middle[1] - upper[1])
        c = to_floats(lower[0] - middle[0])
        d = to_floats(lower[1] - middle[1])
        last = where(lane_numbers() < BINS, d, (a + b + c + d) * per_pixel)
        # Each cell's spare lanes are overwritten by the next, and the last one's hold colour.
        for cell, values in enumerate((a, b, c, last)):
            store(sums, (lane, cell * BINS), LANES, values)


@cpu_inline
def _scaled(sums: NDArray, lane: int, scale: float, most: float) -> tuple[Any, Any, Any]:
    """A row's three vectors, with its cells scaled and clipped, and its colour as it was."""
    tail = load(sums, (lane, _TAIL), LANES)
    return (
        minimum(load(sums, (lane, 0), LANES) * scale, most),
        minimum(load(sums, (lane, LANES), LANES) * scale, most),
        where(lane_numbers() < LANES - BANDS, minimum(tail * scale, most), tail),
    )


@cpu_inline
def _squares(head: Any, middle: Any, tail: Any) -> Any:
    rest = (lane_numbers() > 2 * LANES - _TAIL - 1) & (lane_numbers() < LANES - BANDS)
    return head * head + middle * middle + where(rest, tail * tail, 0)


@cpu_inline
def _inverse_norms(squares: NDArray, epsilon: float, out: NDArray) -> None:
    total = repeat(epsilon)
    for first in range(0, LANES, 4):
        a, b, c, d = four_columns(squares, first)
        total += (a + b) + (c + d)
    store(out, 0, LANES, 1 / sqrt(total))


@cpu_kernel
def _describe_blocks(integral: NDArray, origins: NDArray, blocks: NDArray, out: NDArray) -> None:
    """A vector of windows at a time, which share each square root and division."""
    sums = aligned_zeros((LANES, 3 * LANES))
    squares = aligned_zeros((LANES, LANES))
    first_scales, second_scales = aligned_zeros((LANES,)), aligned_zeros((LANES,))
    points = integral.reshape(-1)
    for first in range(0, len(origins), LANES):
        count = min(LANES, len(origins) - first)
        for block in range(len(blocks)):
            place = blocks[block, 0], blocks[block, 1], blocks[block, 2], blocks[block, 3]
            _sum_cells(points, integral.shape, origins, first, count, place, sums)
            for lane in range(count):
                store(squares, (lane, 0), LANES, _squares(*_scaled(sums, lane, 1.0, math.inf)))
            _inverse_norms(squares, EPSILON * UNIT**2, first_scales)
            for lane in range(count):
                clipped = _scaled(sums, lane, element(first_scales, lane), CLIP)
                store(squares, (lane, 0), LANES, _squares(*clipped))
            _inverse_norms(squares, EPSILON, second_scales)
            for lane in range(count):
                scale = element(second_scales, lane)
                head, middle, tail = _scaled(
                    sums, lane, element(first_scales, lane) * scale, np.float32(CLIP) * scale
                )
                store(out, (first + lane, block, 0), LANES, head)
                store(out, (first + lane, block, LANES), LANES, middle)
                store(out, (first + lane, block, _TAIL), LANES, tail)


def _blocks_numba(integral: Tensor, origins: Tensor, blocks: Tensor) -> Tensor:
    out = empty_like(integral, len(origins), len(blocks), BLOCK_FEATURES)
    sums = integral.numpy()
    places = origins.contiguous().numpy()
    shapes = blocks.contiguous().numpy()
    target = out.numpy()
    parallel_map(
        lambda share: _describe_blocks(sums, places[share], shapes, target[share]),
        shares(len(origins), _BLOCKS_A_THREAD // len(blocks)),
        integral.device,
    )
    return out


hog_blocks = Op(_blocks_torch, cpu=_blocks_numba, cuda=triton_backend("hog", "hog_blocks"))
