"""LDCF's filters on CUDA, read straight from the channels with no padded or repeated copy."""

import triton
import triton.language as tl
from torch import Tensor

from ...backend.triton_jit import gpu_kernel
from ..filter_bank import BORDER, SIDE

TILE = {"SIDE": SIDE, "BORDER": BORDER, "BLOCK": 256}


@gpu_kernel
def correlate(
    planes,
    filters,
    sources,
    out,
    channels,
    count,
    height,
    width,
    SIDE: tl.constexpr,
    BORDER: tl.constexpr,
    BLOCK: tl.constexpr,
):
    """A program reads a block of one channel's cells once, and applies all of that channel's filters."""
    rows = (height + 1) // 2
    columns = (width + 1) // 2
    blocks = tl.cdiv(rows * columns, BLOCK)
    plane = tl.program_id(0) // blocks
    at = tl.minimum(tl.program_id(0) % blocks * BLOCK + tl.arange(0, BLOCK), rows * columns - 1)
    top = at // columns * 2 - BORDER
    left = at % columns * 2 - BORDER
    corner = planes + plane.to(tl.int64) * height * width + (top * width + left)
    cells = ()
    for i in tl.static_range(SIDE):
        for j in tl.static_range(SIDE):
            inside = (top + i >= 0) & (top + i < height) & (left + j >= 0) & (left + j < width)
            cells += (tl.load(corner + i * width + j, inside, 0.0),)
    target = out + (plane // channels).to(tl.int64) * count * rows * columns + at
    for number in range(count):
        if tl.load(sources + number) == plane % channels:
            result = tl.zeros([BLOCK], tl.float32)
            for k in tl.static_range(SIDE * SIDE):
                result += cells[k] * tl.load(filters + number * SIDE * SIDE + k)
            tl.store(target, result)
        target += rows * columns


def filter_and_halve(planes: Tensor, filters: Tensor, sources: Tensor) -> Tensor:
    """See `filter_bank.filter_and_halve`."""
    images, channels, height, width = planes.shape
    out = planes.new_empty(images, len(filters), (height + 1) // 2, (width + 1) // 2)
    blocks = triton.cdiv(out.shape[2:].numel(), TILE["BLOCK"])
    correlate[(images * channels * blocks,)](
        planes.contiguous(),
        filters.contiguous(),
        sources,
        out,
        channels,
        len(filters),
        height,
        width,
        **TILE,
    )
    return out
