"""4:2:0 to RGB on CUDA."""

import triton
import triton.language as tl
from torch import Tensor

from ...backend.triton_jit import gpu_kernel
from ..yuv import Colours

TILE = {"BLOCK": 1024}


@triton.jit
def _byte(value):
    return tl.minimum(tl.maximum(value, 0.0), 255.0).to(tl.uint8)


@gpu_kernel
def convert(
    picture,
    out,
    pixels,
    width,
    chroma_step,
    u_to_v,
    gain,
    offset,
    red,
    green_u,
    green_v,
    blue,
    BLOCK: tl.constexpr,
):
    """A program takes a block of pixels; spare ones repeat the last."""
    at = tl.minimum(tl.program_id(0) * BLOCK + tl.arange(0, BLOCK), pixels - 1)
    sample = at // width // 2 * (width // 2) + at % width // 2
    chroma = picture + pixels + sample * chroma_step
    u = tl.load(chroma).to(tl.float32) - 128
    v = tl.load(chroma + u_to_v).to(tl.float32) - 128
    luma = tl.load(picture + at).to(tl.float32) * gain + (offset + 0.5)
    tl.store(out + at, _byte(luma + red * v))
    tl.store(out + pixels + at, _byte(luma + green_u * u + green_v * v))
    tl.store(out + 2 * pixels + at, _byte(luma + blue * u))


def yuv_to_rgb(picture: Tensor, interleaved: bool, colours: Colours) -> Tensor:
    """See `yuv.yuv_to_rgb`."""
    out = picture.new_empty(3, len(picture) * 2 // 3, picture.shape[1])
    pixels = out[0].numel()
    layout = (2, 1) if interleaved else (1, pixels // 4)
    grid = (triton.cdiv(pixels, TILE["BLOCK"]),)
    convert[grid](
        picture.contiguous(), out, pixels, out.shape[2], *layout, *colours.terms(), **TILE
    )
    return out
