"""LDCF's filters on CUDA, read straight from the channels with no padded or repeated copy."""

import triton
import triton.language as tl
from torch import Tensor

from ...backend.triton_jit import gpu_kernel
from ..filter_bank import BORDER, SIDE

TILE = {"SIDE": SIDE, "BORDER": BORDER, "PLANES": 4, "BLOCK": 128}


@gpu_kernel
def correlate(
    planes,
    filters,
    sources,
    out,
    channels,
    count,
    outputs,
    height,
    width,
    SIDE: tl.constexpr,
    BORDER: tl.constexpr,
    PLANES: tl.constexpr,
    BLOCK: tl.constexpr,
):
    """A program takes a block of several output planes, which mostly read the same cells."""
    rows = (height + 1) // 2
    columns = (width + 1) // 2
    blocks = tl.cdiv(rows * columns, BLOCK)
    target = (tl.program_id(0) // blocks * PLANES + tl.arange(0, PLANES)[:, None]).to(tl.int64)
    at = tl.program_id(0) % blocks * BLOCK + tl.arange(0, BLOCK)[None, :]
    top = at // columns * 2 - BORDER
    left = at % columns * 2 - BORDER
    number = target % count
    plane = planes + (target // count * channels + tl.load(sources + number)) * height * width
    result = tl.zeros([PLANES, BLOCK], tl.float32)
    for i in tl.static_range(SIDE):
        for j in tl.static_range(SIDE):
            y, x = top + i, left + j
            inside = (y >= 0) & (y < height) & (x >= 0) & (x < width)
            value = tl.load(plane + (y * width + x), inside & (target < outputs), 0.0)
            result += value * tl.load(filters + (number * SIDE + i) * SIDE + j)
    tl.store(out + target * rows * columns + at, result, (at < rows * columns) & (target < outputs))


def filter_and_halve(planes: Tensor, filters: Tensor, sources: Tensor) -> Tensor:
    """See `filter_bank.filter_and_halve`."""
    images, channels, height, width = planes.shape
    out = planes.new_empty(images, len(filters), (height + 1) // 2, (width + 1) // 2)
    outputs = images * len(filters)
    blocks = triton.cdiv(out.shape[2:].numel(), TILE["BLOCK"])
    correlate[(triton.cdiv(outputs, TILE["PLANES"]) * blocks,)](
        planes.contiguous(),
        filters.contiguous(),
        sources,
        out,
        channels,
        len(filters),
        outputs,
        height,
        width,
        **TILE,
    )
    return out
