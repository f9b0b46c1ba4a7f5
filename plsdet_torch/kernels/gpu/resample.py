"""Separable resampling on CUDA: each output reads its small rectangle of inputs from the cache."""

import triton
import triton.language as tl
from torch import Tensor

from ...backend.triton_jit import gpu_kernel
from ..resample import Taps, rounding

TILE = {"PLANES": 4, "BLOCK": 128}


@triton.jit
def add_weighted(sums, planes, at, weight):
    """Each of a tuple of sums, plus `weight` times what its plane holds `at` some places.

    With the planes as a block's second axis, Triton may spread a warp across them, and scatter its loads.
    """
    added = ()
    for k in tl.static_range(len(sums)):
        added += (sums[k] + weight * tl.load(planes[k] + at).to(tl.float32),)
    return added


@gpu_kernel
def map_planes(
    planes,
    out,
    row_index,
    row_weights,
    column_index,
    column_weights,
    gain,
    offset,
    count,
    channels,
    rows,
    columns,
    row_taps,
    column_taps,
    in_image,
    in_plane,
    in_row,
    in_column,
    out_image,
    out_plane,
    out_row,
    PLANES: tl.constexpr,
    BLOCK: tl.constexpr,
):
    """A program takes a block of outputs in several planes; spare ones repeat the last.

    The last seven numbers are strides.
    """
    blocks = tl.cdiv(rows * columns, BLOCK)
    at = tl.minimum(tl.program_id(0) % blocks * BLOCK + tl.arange(0, BLOCK), rows * columns - 1)
    y = at // columns
    x = at % columns
    corner = tl.load(row_index + y * row_taps) * in_row
    corner += tl.load(column_index + x * column_taps) * in_column
    sources = ()
    targets = ()
    sums = ()
    for k in tl.static_range(PLANES):
        plane = tl.minimum(tl.program_id(0) // blocks * PLANES + k, count - 1)
        image = (plane // channels).to(tl.int64)
        channel = (plane % channels).to(tl.int64)
        sources += (planes + image * in_image + channel * in_plane,)
        targets += (out + image * out_image + channel * out_plane,)
        sums += (tl.zeros([BLOCK], tl.float32),)
    for j in range(column_taps):
        across = tl.load(column_weights + x * column_taps + j)
        for i in range(row_taps):
            weight = across * tl.load(row_weights + y * row_taps + i)
            sums = add_weighted(sums, sources, corner + (i * in_row + j * in_column), weight)
    for k in tl.static_range(PLANES):
        result = sums[k] * gain + offset
        tl.store(targets[k] + (y * out_row + x), result.to(out.dtype.element_ty))


def resample_into(planes: Tensor, rows: Taps, columns: Taps, gain: float, out: Tensor) -> None:
    """See `resample.resample_into`."""
    down = rows.on(planes.device)
    across = columns.on(planes.device)
    images, channels, height, width = out.shape
    count = images * channels
    map_planes[(triton.cdiv(count, TILE["PLANES"]) * triton.cdiv(height * width, TILE["BLOCK"]),)](
        *(planes, out, *down, *across, float(gain), rounding(out), count, channels, height, width),
        *(down[0].shape[1], across[0].shape[1], *planes.stride(), *out.stride()[:3]),
        **TILE,
    )
