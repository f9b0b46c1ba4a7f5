"""HOG and colour frequency of blocks of any size, from an integral histogram."""

from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

from ..backend.dispatch import Op, cpu_inline, cpu_kernel, triton_backend
from ..backend.memory import empty_like
from ..backend.threads import parallel_map, shares
from .integral import BANDS, BINS, STEP, UNIT, VOTES
from .lanes import LANES, element, lane_numbers, load, sqrt, store, to_floats, total, where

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


@cpu_inline
def _inverse_norm(a: Any, b: Any, c: Any, d: Any, epsilon: float) -> Any:
    return 1 / sqrt(total(where(lane_numbers() < BINS, a * a + b * b + c * c + d * d, 0)) + epsilon)


@cpu_inline
def _clipped(cell: Any) -> Any:
    return where(cell < CLIP, cell, CLIP)


@cpu_inline
def _row_of_cells(points: NDArray, at: int, across: int) -> tuple[Any, Any]:
    middle = load(points, at + across, VOTES)
    return middle - load(points, at, VOTES), load(points, at + 2 * across, VOTES) - middle


@cpu_kernel
def _describe_blocks(integral: NDArray, origins: NDArray, blocks: NDArray, out: NDArray) -> None:
    points = integral.reshape(-1)
    line = integral.shape[1] * VOTES
    for block in range(len(blocks)):
        top = blocks[block, 0]
        left = blocks[block, 1]
        height = blocks[block, 2]
        width = blocks[block, 3]
        down = height // (2 * STEP) * line
        across = width // (2 * STEP) * VOTES
        per_pixel = 1 / (UNIT * height * width)
        for window in range(len(origins)):
            y = element(origins, (window, 0)) + top
            x = element(origins, (window, 1)) + left
            if (
                min(y, x) < 0
                or y + height >= STEP * len(integral)
                or x + width >= STEP * integral.shape[1]
            ):
                raise IndexError("a block lies outside the image")
            at = y // STEP * line + x // STEP * VOTES
            upper = _row_of_cells(points, at, across)
            middle = _row_of_cells(points, at + down, across)
            lower = _row_of_cells(points, at + 2 * down, across)
            a = to_floats(middle[0] - upper[0])
            b = to_floats(middle[1] - upper[1])
            c = to_floats(lower[0] - middle[0])
            d = to_floats(lower[1] - middle[1])
            colour = (a + b + c + d) * per_pixel
            scale = _inverse_norm(a, b, c, d, EPSILON * UNIT**2)
            a = _clipped(a * scale)
            b = _clipped(b * scale)
            c = _clipped(c * scale)
            d = _clipped(d * scale)
            scale = _inverse_norm(a, b, c, d, EPSILON)
            # Each cell's spare lanes are overwritten by the next, and the last one's hold colour.
            store(out, (window, block, 0), LANES, a * scale)
            store(out, (window, block, BINS), LANES, b * scale)
            store(out, (window, block, 2 * BINS), LANES, c * scale)
            store(
                out,
                (window, block, 3 * BINS),
                VOTES,
                where(lane_numbers() < BINS, d * scale, colour),
            )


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
