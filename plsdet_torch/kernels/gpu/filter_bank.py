"""LDCF's filters on CUDA, read straight from the channels with no padded or repeated copy."""

import triton
import triton.language as tl
from torch import Tensor

from ..filter_bank import BORDER, SIDE

TILE = {"SIDE": SIDE, "BORDER": BORDER, "BLOCK": 256}


@triton.jit
def correlate(  # type: ignore[no-untyped-def]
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
    """A program takes a block of one filter's outputs; neighbouring programs read the same cells."""
    rows, columns = (height + 1) // 2, (width + 1) // 2
    own, blocks = tl.program_id(0) % count, tl.cdiv(rows * columns, BLOCK)
    image = (tl.program_id(0) // count // blocks).to(tl.int64)
    at = tl.program_id(0) // count % blocks * BLOCK + tl.arange(0, BLOCK)
    top, left = at // columns * 2 - BORDER, at % columns * 2 - BORDER
    plane = planes + (image * channels + tl.load(sources + own)) * height * width
    result = tl.zeros([BLOCK], tl.float32)
    for i in tl.static_range(SIDE):
        for j in tl.static_range(SIDE):
            y, x = top + i, left + j
            value = tl.load(
                plane + y * width + x, (y >= 0) & (y < height) & (x >= 0) & (x < width), 0.0
            )
            result += value * tl.load(filters + (own * SIDE + i) * SIDE + j)
    tl.store(out + (image * count + own) * rows * columns + at, result, at < rows * columns)


def filter_and_halve(planes: Tensor, filters: Tensor, sources: Tensor) -> Tensor:
    """See `filter_bank.filter_and_halve`."""
    images, channels, height, width = planes.shape
    out = planes.new_empty(images, len(filters), (height + 1) // 2, (width + 1) // 2)
    blocks = triton.cdiv(out.shape[2] * out.shape[3], TILE["BLOCK"])
    correlate[(images * len(filters) * blocks,)](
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
