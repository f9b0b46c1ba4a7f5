"""Separable resampling on CUDA: each output reads its small rectangle of inputs from the cache."""

import triton
import triton.language as tl
from torch import Tensor

from ...backend.triton_jit import gpu_kernel
from ..resample import Taps, rounding

TILE = {"PLANES": 4, "BLOCK": 128}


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
    """A program takes a block of outputs in several planes. The last seven numbers are strides."""
    blocks = tl.cdiv(rows * columns, BLOCK)
    plane = (tl.program_id(0) // blocks * PLANES + tl.arange(0, PLANES)[:, None]).to(tl.int64)
    at = tl.program_id(0) % blocks * BLOCK + tl.arange(0, BLOCK)[None, :]
    inside = at < rows * columns
    wanted = inside & (plane < count)
    y = at // columns
    x = at % columns
    top = tl.load(row_index + y * row_taps, inside, 0)
    left = tl.load(column_index + x * column_taps, inside, 0)
    corner = (
        planes
        + plane // channels * in_image
        + plane % channels * in_plane
        + (top * in_row + left * in_column)
    )
    result = tl.zeros([PLANES, BLOCK], tl.float32)
    for j in range(column_taps):
        column = tl.zeros([PLANES, BLOCK], tl.float32)
        for i in range(row_taps):
            value = tl.load(corner + i * in_row + j * in_column, wanted, 0).to(tl.float32)
            column += value * tl.load(row_weights + y * row_taps + i, inside, 0.0)
        result += column * tl.load(column_weights + x * column_taps + j, inside, 0.0)
    target = out + plane // channels * out_image + plane % channels * out_plane + (y * out_row + x)
    tl.store(target, (result * gain + offset).to(out.dtype.element_ty), wanted)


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
