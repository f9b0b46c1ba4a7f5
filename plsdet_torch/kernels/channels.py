"""The ten channels of a LUV image: colour, normalised gradient magnitude and six orientations."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from ..backend.dispatch import Op, cpu_inline, cpu_kernel, triton_backend
from ..backend.memory import empty_like
from .lanes import LANES, element, load, repeat, sqrt, store, unzip, where
from .orientation import angle_in_bins, bin_share, orientation_shares

COLOURS = 3
ORIENTATIONS = 6
CHANNELS = COLOURS + 1 + ORIENTATIONS

RADIUS = 5  # Of the triangle blur by which the magnitude is divided.
FLOOR = 0.005  # Added to that blur, so that noise in flat regions is not amplified without limit.
_BLUR = tuple((RADIUS + 1 - abs(k)) / (RADIUS + 1) ** 2 for k in range(-RADIUS, RADIUS + 1))


def _blur(planes: Tensor, dim: int) -> Tensor:
    """The triangle blur along one axis, mirrored at the ends with the edge sample repeated."""
    length = planes.shape[dim]
    offsets = torch.arange(-RADIUS, length + RADIUS, device=planes.device)
    folded = offsets % (2 * length)
    spans = planes.index_select(dim, torch.minimum(folded, 2 * length - 1 - folded)).unfold(
        dim, len(_BLUR), 1
    )
    return (spans * (RADIUS + 1 - offsets[: len(_BLUR)].abs())).sum(-1) / (RADIUS + 1) ** 2


def _channels_torch(luv: Tensor, shrink: int) -> Tensor:
    """`(B, 3, H, W)` to `(B, 10, H / shrink, W / shrink)`, each cell the mean of its pixels.

    `shrink` is a power of two that divides both sides, which are at least 2.
    """
    dy, dx = torch.gradient(luv, dim=(2, 3))
    squared, strongest = (dx * dx + dy * dy).max(1, keepdim=True)
    shares = orientation_shares(dx.gather(1, strongest), dy.gather(1, strongest), ORIENTATIONS)
    magnitude = squared.sqrt()
    magnitude = magnitude / (_blur(_blur(magnitude, 2), 3) + FLOOR)
    return functional.avg_pool2d(torch.cat([luv, magnitude, magnitude * shares], 1), shrink)


@cpu_inline
def _gradient_row(
    luv: NDArray, y: int, line: NDArray, magnitudes: NDArray, angles: NDArray, slot: int
) -> None:
    """Row `y`'s magnitude, and its angle in bins, into row `slot` of the two rings."""
    height, width = luv.shape[1:]
    above = max(y - 1, 0)
    below = min(y + 1, height - 1)
    for band in range(COLOURS):
        for x in range(0, width, LANES):
            store(line, (band, x + 1), LANES, load(luv, (band, y, x), width - x))
        # Continuing the row linearly makes the centred difference one-sided at the ends.
        line[band, 0] = 2 * luv[band, y, 0] - luv[band, y, 1]
        line[band, width + 1] = 2 * luv[band, y, width - 1] - luv[band, y, width - 2]
    for x in range(0, width, LANES):
        best = best_dx = best_dy = repeat(0)
        for band in range(COLOURS):
            dx = (load(line, (band, x + 2), LANES) - load(line, (band, x), LANES)) * 0.5
            dy = load(luv, (band, below, x), width - x) - load(luv, (band, above, x), width - x)
            dy = dy * (1 / (below - above))
            squared = dx * dx + dy * dy
            stronger = squared > best
            best = where(stronger, squared, best)
            best_dx = where(stronger, dx, best_dx)
            best_dy = where(stronger, dy, best_dy)
        magnitude = sqrt(best)
        store(magnitudes, (slot, x), LANES, magnitude)
        store(angles, (slot, x), LANES, angle_in_bins(best_dx, best_dy, magnitude, ORIENTATIONS))


@cpu_inline
def _add(sums: NDArray, channel: int, x: int, vector: Any) -> None:
    store(sums, (channel, x), LANES, load(sums, (channel, x), LANES) + vector)


@cpu_inline
def _flush_cells(sums: NDArray, shrink: int, out: NDArray, row: int) -> None:
    """Turn the column sums of `shrink` rows into one row of cell means, and clear them."""
    cells = out.shape[2]
    for channel in range(CHANNELS):
        length = cells * shrink
        while length > cells:
            length //= 2
            for x in range(0, length, LANES):
                a = load(sums, (channel, 2 * x), LANES)
                b = load(sums, (channel, 2 * x + LANES), LANES)
                even, odd = unzip(a, b)
                store(sums, (channel, x), LANES, even + odd)
        for x in range(0, cells, LANES):
            mean = load(sums, (channel, x), LANES) * (1 / shrink**2)
            store(out, (channel, row, x), cells - x, mean)
        for x in range(0, cells * shrink, LANES):
            store(sums, (channel, x), LANES, repeat(0))


_RING = 16  # Rows of gradients kept: the blur's eleven, rounded up to a power of two.


@cpu_inline
def _mirrored(length: int) -> NDArray:
    """The indices of an axis that is extended by its mirror image, `RADIUS` to either side."""
    indices = np.arange(-RADIUS, length + RADIUS)
    for at, index in enumerate(indices):
        while not 0 <= index < length:
            index = -1 - index if index < 0 else 2 * length - 1 - index
        indices[at] = index
    return indices


@cpu_kernel
def _image_channels(luv: NDArray, shrink: int, out: NDArray) -> None:
    height, width = luv.shape[1:]
    stride = (width // LANES + 3) * LANES
    line = np.zeros((COLOURS, stride), np.float32)
    sums = np.zeros((CHANNELS, stride), np.float32)
    magnitudes = np.zeros((_RING, stride), np.float32)
    angles = np.zeros((_RING, stride), np.float32)
    blurred = np.zeros(stride, np.float32)
    slots = _mirrored(height) % _RING
    columns = _mirrored(width) + RADIUS
    for ahead in range(height + RADIUS):
        if ahead < height:
            _gradient_row(luv, ahead, line, magnitudes, angles, ahead % _RING)
        y = ahead - RADIUS
        if y < 0:
            continue
        for x in range(0, width, LANES):
            total = repeat(0)
            for tap in range(len(_BLUR)):
                total += load(magnitudes, (element(slots, y + tap), x), LANES) * _BLUR[tap]
            store(blurred, RADIUS + x, LANES, total)
        for k in range(RADIUS):
            for at in k, RADIUS + width + k:
                blurred[np.uint64(at)] = element(blurred, element(columns, at))
        for x in range(0, width, LANES):
            total = repeat(FLOOR)
            for tap in range(len(_BLUR)):
                total += load(blurred, x + tap, LANES) * _BLUR[tap]
            magnitude = load(magnitudes, (y % _RING, x), LANES) / total
            angle = load(angles, (y % _RING, x), LANES)
            for band in range(COLOURS):
                _add(sums, band, x, load(luv, (band, y, x), width - x))
            _add(sums, COLOURS, x, magnitude)
            for centre in range(ORIENTATIONS):
                _add(
                    sums,
                    COLOURS + 1 + centre,
                    x,
                    magnitude * bin_share(angle, centre, ORIENTATIONS),
                )
        if (y + 1) % shrink == 0:
            _flush_cells(sums, shrink, out, y // shrink)


@cpu_kernel
def _batch_channels(luv: NDArray, shrink: int, out: NDArray) -> None:
    for image in range(len(luv)):
        _image_channels(luv[image], shrink, out[image])


def _channels_numba(luv: Tensor, shrink: int) -> Tensor:
    count, bands, height, width = luv.shape
    if bands != COLOURS or min(height, width) < 2 or height % shrink or width % shrink:
        raise ValueError(f"cannot make cells of {shrink} px from shape {tuple(luv.shape)}")
    out = empty_like(luv, count, CHANNELS, height // shrink, width // shrink)
    _batch_channels(luv.contiguous().numpy(), shrink, out.numpy())
    return out


cell_channels = Op(
    _channels_torch, cpu=_channels_numba, cuda=triton_backend("channels", "cell_channels")
)
