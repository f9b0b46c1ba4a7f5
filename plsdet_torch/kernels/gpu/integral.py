"""The integral histogram on CUDA: each point's votes, then running sums along both axes."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from ...backend.triton_jit import gpu_kernel
from .. import integral
from .orientation import angle_in_bins, bin_share

VOTE_TILE = {"POINTS": 128}
ACROSS_TILE = {"STEPS": 64, "LANES": 16}
DOWN_TILE = {"STEPS": 64, "LANES": 32}
_BINS = tl.constexpr(integral.BINS)
_VOTES = tl.constexpr(integral.VOTES)
_STEP = tl.constexpr(integral.STEP)
_UNIT = tl.constexpr(integral.UNIT)
_TIE = tl.constexpr(integral.TIE)


@triton.jit
def _root(pointer):
    return tl.sqrt(tl.load(pointer).to(tl.float32) * (1 / 255))


@triton.jit
def _gradient(band, y, x, height, width):
    line = band + y * width
    dx = _root(line + tl.minimum(x + 1, width - 1)) - _root(line + tl.maximum(x - 1, 0))
    below = tl.minimum(y + 1, height - 1) * width
    above = tl.maximum(y - 1, 0) * width
    dy = _root(band + below + x) - _root(band + above + x)
    return dx, dy, dx * dx + dy * dy


@triton.jit
def _store_votes(target, votes, counted, inside):
    tl.store(target, tl.where(counted, (tl.sum(votes, 0) * _UNIT + 0.5).to(tl.int32), 0), inside)


@gpu_kernel
def vote(image, out, height, width, POINTS: tl.constexpr):
    """Each point gets the votes of the pixels just above and to the left of it."""
    columns = width // _STEP + 1
    point = tl.program_id(0) * POINTS + tl.arange(0, POINTS)
    inside = point < (height // _STEP + 1) * columns
    counted = inside & (point >= columns) & (point % columns > 0)
    within = tl.arange(0, _STEP * _STEP)[:, None]
    y = tl.where(counted, (point // columns - 1) * _STEP, 0)[None, :] + within // _STEP
    x = tl.where(counted, (point % columns - 1) * _STEP, 0)[None, :] + within % _STEP
    dx0, dy0, squared0 = _gradient(image, y, x, height, width)
    dx1, dy1, squared1 = _gradient(image + height * width, y, x, height, width)
    dx2, dy2, squared2 = _gradient(image + 2 * height * width, y, x, height, width)
    best = tl.maximum(tl.maximum(squared0, squared1), squared2)
    wins0 = squared0 >= best * _TIE
    wins1 = squared1 >= best * _TIE
    wins2 = squared2 >= best * _TIE
    dx = tl.where(wins0, dx0, tl.where(wins1, dx1, dx2))
    dy = tl.where(wins0, dy0, tl.where(wins1, dy1, dy2))
    angle = angle_in_bins(dx, dy, _BINS)
    magnitude = tl.sqrt(best)
    target = out + point.to(tl.int64) * _VOTES
    for centre in tl.static_range(_BINS):
        _store_votes(target + centre, magnitude * bin_share(angle, centre, _BINS), counted, inside)
    share = 1 / (wins0.to(tl.float32) + wins1.to(tl.float32) + wins2.to(tl.float32))
    _store_votes(target + _BINS, tl.where(wins0, share, 0.0), counted, inside)
    _store_votes(target + _BINS + 1, tl.where(wins1, share, 0.0), counted, inside)
    _store_votes(target + _BINS + 2, tl.where(wins2, share, 0.0), counted, inside)


@gpu_kernel
def accumulate(values, length, inner, STEPS: tl.constexpr, LANES: tl.constexpr):
    """Running sums, in place, along the middle axis of `(outer, length, inner)`."""
    lane = tl.program_id(1) * LANES + tl.arange(0, LANES)[None, :]
    first = values + tl.program_id(0).to(tl.int64) * length * inner + lane
    carry = tl.zeros([1, LANES], tl.int32)
    for start in range(0, length, STEPS):
        step = start + tl.arange(0, STEPS)[:, None]
        inside = (step < length) & (lane < inner)
        block = tl.load(first + step * inner, inside, 0)
        tl.store(first + step * inner, carry + tl.cumsum(block, 0), inside)
        carry += tl.sum(block, 0, keep_dims=True)


def integral_histogram(image: Tensor) -> Tensor:
    """See `integral.integral_histogram`."""
    rows, columns = (side // integral.STEP + 1 for side in image.shape[1:])
    out = image.new_empty(rows, columns, integral.VOTES, dtype=torch.int32)
    grid = (triton.cdiv(rows * columns, VOTE_TILE["POINTS"]),)
    vote[grid](image.contiguous(), out, *image.shape[1:], **VOTE_TILE)
    accumulate[rows, 1](out, columns, integral.VOTES, **ACROSS_TILE)
    line = columns * integral.VOTES
    accumulate[1, triton.cdiv(line, DOWN_TILE["LANES"])](out, rows, line, **DOWN_TILE)
    return out
