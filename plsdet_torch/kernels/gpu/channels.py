"""The ten channels on CUDA, in three passes: gradients, the blur down, and the rest."""

import triton
import triton.language as tl
from torch import Tensor

from ...backend.triton_jit import gpu_kernel
from .. import channels
from .orientation import angle_in_bins, bin_share

TILE = {"BLOCK": 256}
_COLOURS = tl.constexpr(channels.COLOURS)
_ORIENTATIONS = tl.constexpr(channels.ORIENTATIONS)
_CHANNELS = tl.constexpr(channels.CHANNELS)
_RADIUS = tl.constexpr(channels.RADIUS)
_FLOOR = tl.constexpr(channels.FLOOR)


@triton.jit
def _block_of_image(length, BLOCK: tl.constexpr):
    """This program's image, and its places among that image's `length`; spare ones repeat the last."""
    blocks = tl.cdiv(length, BLOCK)
    at = tl.program_id(0) % blocks * BLOCK + tl.arange(0, BLOCK)
    return (tl.program_id(0) // blocks).to(tl.int64), tl.minimum(at, length - 1)


@triton.jit
def _blur(line, position, length, stride):
    """The triangle blur along a line, mirrored at its ends."""
    total = tl.zeros(position.shape, tl.float32)
    for offset in tl.static_range(-_RADIUS, _RADIUS + 1):
        index = position + offset
        for _ in tl.static_range(2):  # A line may be shorter than the radius.
            index = tl.maximum(index, -1 - index)
            index = tl.minimum(index, 2 * length - 1 - index)
        total += tl.load(line + index * stride) * (_RADIUS + 1 - max(offset, -offset))
    return total * (1 / ((_RADIUS + 1) * (_RADIUS + 1)))


@gpu_kernel
def gradients(luv, magnitudes, angles, height, width, BLOCK: tl.constexpr):
    """The magnitude and the angle of each pixel's strongest band."""
    pixels = height * width
    image, at = _block_of_image(pixels, BLOCK)
    up = (at >= width).to(tl.int32)
    down = (at < pixels - width).to(tl.int32)
    left = (at % width > 0).to(tl.int32)
    right = (at % width < width - 1).to(tl.int32)
    best = tl.zeros([BLOCK], tl.float32)
    best_dx = best
    best_dy = best
    for band in tl.static_range(_COLOURS):
        centre = luv + (image * _COLOURS + band) * pixels + at
        dx = (tl.load(centre + right) - tl.load(centre - left)) * (1 - 0.5 * (left & right))
        dy = tl.load(centre + down * width) - tl.load(centre - up * width)
        dy *= 1 - 0.5 * (up & down)
        squared = dx * dx + dy * dy
        best_dx = tl.where(squared > best, dx, best_dx)
        best_dy = tl.where(squared > best, dy, best_dy)
        best = tl.maximum(best, squared)
    tl.store(magnitudes + image * pixels + at, tl.sqrt(best))
    tl.store(angles + image * pixels + at, angle_in_bins(best_dx, best_dy, _ORIENTATIONS))


@gpu_kernel
def blur_down(magnitudes, blurred, height, width, BLOCK: tl.constexpr):
    """The blur along each column."""
    image, at = _block_of_image(height * width, BLOCK)
    first = image * height * width
    tl.store(
        blurred + first + at, _blur(magnitudes + first + at % width, at // width, height, width)
    )


@gpu_kernel
def pool(
    luv, magnitudes, angles, blurred, out, rows, columns, SHRINK: tl.constexpr, CELLS: tl.constexpr
):
    """Blur along each row, normalise, vote, and take each cell's means."""
    cells = rows * columns
    area: tl.constexpr = SHRINK * SHRINK
    width = columns * SHRINK
    image, cell = _block_of_image(cells, CELLS)
    within = tl.arange(0, area)[:, None]
    line = ((cell // columns * SHRINK)[None, :] + within // SHRINK) * width
    x = (cell % columns * SHRINK)[None, :] + within % SHRINK
    first = image * cells * area
    target = out + image * _CHANNELS * cells + cell
    for band in tl.static_range(_COLOURS):
        colour = tl.load(luv + (image * _COLOURS + band) * cells * area + (line + x))
        tl.store(target + band * cells, tl.sum(colour, 0) / area)
    magnitude = tl.load(magnitudes + first + (line + x))
    magnitude /= _blur(blurred + first + line, x, width, 1) + _FLOOR
    tl.store(target + _COLOURS * cells, tl.sum(magnitude, 0) / area)
    angle = tl.load(angles + first + (line + x))
    for centre in tl.static_range(_ORIENTATIONS):
        votes = magnitude * bin_share(angle, centre, _ORIENTATIONS)
        tl.store(target + (_COLOURS + 1 + centre) * cells, tl.sum(votes, 0) / area)


def cell_channels(luv: Tensor, shrink: int) -> Tensor:
    """See `channels.cell_channels`."""
    luv = luv.contiguous()
    count, _, height, width = luv.shape
    rows = height // shrink
    columns = width // shrink
    magnitudes, angles, blurred = luv.new_empty(3, count, height, width)
    out = luv.new_empty(count, channels.CHANNELS, rows, columns)
    grid = (count * triton.cdiv(height * width, TILE["BLOCK"]),)
    gradients[grid](luv, magnitudes, angles, height, width, **TILE)
    blur_down[grid](magnitudes, blurred, height, width, **TILE)
    cells = TILE["BLOCK"] // shrink**2
    grid = (count * triton.cdiv(rows * columns, cells),)
    pool[grid](luv, magnitudes, angles, blurred, out, rows, columns, shrink, cells)
    return out
