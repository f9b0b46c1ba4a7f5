"""Cropping on CUDA, with each output's weights worked out where they are used."""

import triton
import triton.language as tl
from torch import Tensor

from ...backend.triton_jit import gpu_kernel
from ..resample import ROUNDING

TILE = {"ROUNDING": ROUNDING, "BLOCK": 512}


@triton.jit
def _footprint(start, end, size, output):
    step = (end - start) / size
    support = tl.maximum(step, 1.0)
    return start + (output + 0.5) * step - support / 2, support


@triton.jit
def _tap(low, support, offset, length):
    index = tl.floor(low) + offset
    weight = (
        tl.maximum(tl.minimum(index + 1, low + support) - tl.maximum(index, low), 0.0) / support
    )
    return tl.minimum(tl.maximum(index.to(tl.int32), 0), length - 1), weight


@gpu_kernel
def cut(
    images,
    regions,
    out,
    count,
    bands,
    height,
    width,
    rows,
    columns,
    ROUNDING: tl.constexpr,
    BLOCK: tl.constexpr,
):
    """A program takes a block of one band of one crop."""
    plane = tl.program_id(0).to(tl.int64)
    region = regions + plane // bands * 4
    source = images + (plane // bands // count * bands + plane % bands) * height * width
    at = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    left, wide = _footprint(tl.load(region), tl.load(region + 2), columns, at % columns)
    top, tall = _footprint(tl.load(region + 1), tl.load(region + 3), rows, at // columns)
    result = tl.zeros([BLOCK], tl.float32)
    for i in range(tl.ceil(tall).to(tl.int32) + 1):
        y, down = _tap(top, tall, i, height)
        for j in range(tl.ceil(wide).to(tl.int32) + 1):
            x, across = _tap(left, wide, j, width)
            result += tl.load(source + y * width + x).to(tl.float32) * down * across
    tl.store(
        out + plane * rows * columns + at, (result + ROUNDING).to(tl.uint8), at < rows * columns
    )


def crop_regions(images: Tensor, regions: Tensor, size: tuple[int, int]) -> Tensor:
    """See `crop.crop_regions`."""
    out = images.new_empty(*regions.shape[:2], images.shape[1], *size)
    if out.numel():
        cut[(out.shape[:3].numel(), triton.cdiv(size[0] * size[1], TILE["BLOCK"]))](
            images.contiguous(),
            regions.float().contiguous(),
            out,
            regions.shape[1],
            *images.shape[1:],
            *size,
            **TILE,
        )
    return out
