"""HOG and colour frequency on CUDA."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from ...backend.triton_jit import gpu_kernel
from .. import hog, integral

TILE = {"ITEMS": 32}
_BINS = tl.constexpr(integral.BINS)
_VOTES = tl.constexpr(integral.VOTES)
_STEP = tl.constexpr(integral.STEP)
_UNIT = tl.constexpr(integral.UNIT)
_FEATURES = tl.constexpr(hog.BLOCK_FEATURES)
_CLIP = tl.constexpr(hog.CLIP)
_EPSILON = tl.constexpr(hog.EPSILON)


@triton.jit
def _row_of_cells(corner, across, used):
    middle = tl.load(corner + across, used, 0)
    return middle - tl.load(corner, used, 0), tl.load(corner + 2 * across, used, 0) - middle


@triton.jit
def _inverse_norm(a, b, c, d, is_bin):
    squares = tl.where(is_bin, a * a + b * b + c * c + d * d, 0.0)
    return tl.rsqrt(tl.sum(squares, 1, keep_dims=True) + _EPSILON)


@gpu_kernel
def describe(points, origins, blocks, out, items, count, line, ITEMS: tl.constexpr):
    """An item is one of a window's `count` blocks. Its lanes are the bins, then the bands."""
    item = tl.program_id(0) * ITEMS + tl.arange(0, ITEMS)[:, None]
    lane = tl.arange(0, 16)[None, :]
    inside = item < items
    used = inside & (lane < _VOTES)
    origin = origins + item // count * 2
    block = blocks + item % count * 4
    y = (tl.load(origin, inside, 0) + tl.load(block)).to(tl.int32)
    x = (tl.load(origin + 1, inside, 0) + tl.load(block + 1)).to(tl.int32)
    height = tl.load(block + 2).to(tl.int32)
    width = tl.load(block + 3).to(tl.int32)
    corner = points + (y // _STEP * line + x // _STEP * _VOTES + lane)
    down = height // (2 * _STEP) * line
    across = width // (2 * _STEP) * _VOTES
    upper_left, upper_right = _row_of_cells(corner, across, used)
    middle_left, middle_right = _row_of_cells(corner + down, across, used)
    lower_left, lower_right = _row_of_cells(corner + 2 * down, across, used)
    a = (middle_left - upper_left).to(tl.float32) * (1 / _UNIT)
    b = (middle_right - upper_right).to(tl.float32) * (1 / _UNIT)
    c = (lower_left - middle_left).to(tl.float32) * (1 / _UNIT)
    d = (lower_right - middle_right).to(tl.float32) * (1 / _UNIT)
    colour = (a + b + c + d) / (height * width)

    is_bin = lane < _BINS
    scale = _inverse_norm(a, b, c, d, is_bin)
    a = tl.minimum(a * scale, _CLIP)
    b = tl.minimum(b * scale, _CLIP)
    c = tl.minimum(c * scale, _CLIP)
    d = tl.minimum(d * scale, _CLIP)
    scale = _inverse_norm(a, b, c, d, is_bin)
    target = out + item.to(tl.int64) * _FEATURES + lane
    tl.store(target, a * scale, inside & is_bin)
    tl.store(target + _BINS, b * scale, inside & is_bin)
    tl.store(target + 2 * _BINS, c * scale, inside & is_bin)
    tl.store(target + 3 * _BINS, tl.where(is_bin, d * scale, colour), used)


def hog_blocks(points: Tensor, origins: Tensor, blocks: Tensor) -> Tensor:
    """See `hog.hog_blocks`."""
    out = points.new_empty(len(origins), len(blocks), hog.BLOCK_FEATURES, dtype=torch.float32)
    items = len(origins) * len(blocks)
    describe[(triton.cdiv(items, TILE["ITEMS"]),)](
        points,
        origins.contiguous(),
        blocks.contiguous(),
        out,
        items,
        len(blocks),
        points.stride(0),
        **TILE,
    )
    return out
