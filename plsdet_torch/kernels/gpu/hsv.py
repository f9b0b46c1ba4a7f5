"""Quantised hue, saturation and value on CUDA."""

import triton
import triton.language as tl
from torch import Tensor

from ...backend.triton_jit import gpu_kernel
from .. import hsv

TILE = {"BLOCK": 1024}
_LEVELS = tl.constexpr(hsv.LEVELS)
_NUDGE = tl.constexpr(hsv.NUDGE)


@triton.jit
def _level(share):
    return tl.minimum(share * _LEVELS + _NUDGE, _LEVELS - 1).to(tl.uint8)


@gpu_kernel
def quantise(image, out, pixels, BLOCK: tl.constexpr):
    """A program takes a block of pixels."""
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    inside = at < pixels
    r = tl.load(image + at, inside, 0).to(tl.float32)
    g = tl.load(image + pixels + at, inside, 0).to(tl.float32)
    b = tl.load(image + 2 * pixels + at, inside, 0).to(tl.float32)
    high = tl.maximum(tl.maximum(r, g), b)
    chroma = high - tl.minimum(tl.minimum(r, g), b)
    sixths = tl.where(r < high, tl.where(g < high, r - g + 4 * chroma, b - r + 2 * chroma), g - b)
    hue = tl.where(sixths < 0, sixths + 6 * chroma, sixths) / (6 * chroma + 1e-20)
    tl.store(out + at, _level(hue), inside)
    tl.store(out + pixels + at, _level(chroma / (high + 1e-20)), inside)
    tl.store(out + 2 * pixels + at, _level(high / 255), inside)


def hsv_levels(image: Tensor) -> Tensor:
    """See `hsv.hsv_levels`."""
    out = image.new_empty(image.shape)
    pixels = image[0].numel()
    quantise[(triton.cdiv(pixels, TILE["BLOCK"]),)](image.contiguous(), out, pixels, **TILE)
    return out
