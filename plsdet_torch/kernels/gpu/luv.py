"""RGB to LUV on CUDA."""

from functools import cache

import torch
import triton
import triton.language as tl
from torch import Tensor

from ...backend.triton_jit import gpu_kernel
from .. import luv

TILE = {"BLOCK": 512}
_X, _Y, _Z, _STEP = (tl.constexpr(weights) for weights in (luv.X, luv.Y, luv.Z, luv.STEP))
_WHITE_U = tl.constexpr(13 * luv.WHITE_U)
_WHITE_V = tl.constexpr(13 * luv.WHITE_V)
_LOWEST_U = tl.constexpr(luv.LOWEST_U / luv.RANGE)
_LOWEST_V = tl.constexpr(luv.LOWEST_V / luv.RANGE)


@gpu_kernel
def convert(images, table, out, pixels, BLOCK: tl.constexpr):
    """A program takes a block of one image's pixels."""
    blocks = tl.cdiv(pixels, BLOCK)
    pixel = tl.program_id(0) % blocks * BLOCK + tl.arange(0, BLOCK)
    inside = pixel < pixels
    at = (tl.program_id(0) // blocks).to(tl.int64) * 3 * pixels + pixel
    r = tl.load(images + at, inside, 0).to(tl.float32)
    g = tl.load(images + at + pixels, inside, 0).to(tl.float32)
    b = tl.load(images + at + 2 * pixels, inside, 0).to(tl.float32)
    lightness = tl.load(table + (_STEP[0] * r + _STEP[1] * g + _STEP[2] * b).to(tl.int32))
    x = _X[0] * r + _X[1] * g + _X[2] * b
    y = _Y[0] * r + _Y[1] * g + _Y[2] * b
    z = _Z[0] * r + _Z[1] * g + _Z[2] * b
    inverse = 1 / (x + 15 * y + 3 * z + 1e-20)
    tl.store(out + at, lightness, inside)
    tl.store(out + at + pixels, lightness * (52 * x * inverse - _WHITE_U) - _LOWEST_U, inside)
    tl.store(out + at + 2 * pixels, lightness * (117 * y * inverse - _WHITE_V) - _LOWEST_V, inside)


@cache
def _lightness(device: torch.device) -> Tensor:
    return torch.from_numpy(luv.LIGHTNESS).to(device)


def rgb_to_luv(images: Tensor) -> Tensor:
    """See `luv.rgb_to_luv`."""
    out = images.new_empty(images.shape, dtype=torch.float32)
    pixels = images.shape[2:].numel()
    grid = (len(images) * triton.cdiv(pixels, TILE["BLOCK"]),)
    convert[grid](images.contiguous(), _lightness(images.device), out, pixels, **TILE)
    return out
