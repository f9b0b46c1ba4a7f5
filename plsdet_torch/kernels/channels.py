"""The ten channels of a LUV image: colour, normalised gradient magnitude and six orientations."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from ..backend.dispatch import Op, cpu_inline, cpu_kernel, triton_backend
from ..backend.memory import empty_like
from .lanes import LANES, aligned_zeros, element, load, repeat, sqrt, store, unzip, where
from .orientation import angle_in_bins, bin_share, orientation_shares, unsigned_cosine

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
def _pad_row(luv: NDArray, y: int, lines: NDArray) -> None:
    """Copy row `y` into a ring of four. Continuing it linearly makes the differences at its ends one-sided."""
    width = luv.shape[2]
    for band in range(COLOURS):
        line = y % 4 * COLOURS + band
        for x in range(0, width, LANES):
            store(lines, (line, x + 1), LANES, load(luv, (band, y, x), width - x))
        for at, end, inner in (0, 0, 1), (width + 1, width - 1, width - 2):
            edge = element(luv, (band, y, end))
            lines[np.uint64(line), np.uint64(at)] = edge + edge - element(luv, (band, y, inner))


@cpu_inline
def _gradient_row(
    lines: NDArray, y: int, size: tuple[int, int], magnitudes: NDArray, cosines: NDArray, slot: int
) -> None:
    """Row `y`'s magnitude, and its angle's cosine, into row `slot` of the two rings."""
    height, width = size
    above, here, below = max(y - 1, 0) % 4, y % 4, min(y + 1, height - 1) % 4
    per_row = 0.5 if 0 < y < height - 1 else 1.0
    for x in range(0, width, LANES):
        best = best_dx = best_dy = repeat(0)
        for band in range(COLOURS):
            line = here * COLOURS + band
            dx = (load(lines, (line, x + 2), LANES) - load(lines, (line, x), LANES)) * 0.5
            dy = load(lines, (below * COLOURS + band, x + 1), LANES)
            dy = (dy - load(lines, (above * COLOURS + band, x + 1), LANES)) * per_row
            squared = dx * dx + dy * dy
            stronger = squared > best
            best = where(stronger, squared, best)
            best_dx = where(stronger, dx, best_dx) if band else dx
            best_dy = where(stronger, dy, best_dy) if band else dy
        magnitude = sqrt(best)
        store(magnitudes, (slot, x), LANES, magnitude)
        store(cosines, (slot, x), LANES, unsigned_cosine(best_dx, best_dy, magnitude))


@cpu_inline
def _blur_down(magnitudes: NDArray, starts: NDArray, y: int, x: int) -> Any:
    """`starts` says where each mirrored row lies in the flat ring."""
    total = load(magnitudes, element(starts, y + RADIUS) + x, LANES) * _BLUR[RADIUS]
    for tap in range(RADIUS):
        upper = load(magnitudes, element(starts, y + tap) + x, LANES)
        lower = load(magnitudes, element(starts, y + 2 * RADIUS - tap) + x, LANES)
        total += (upper + lower) * _BLUR[tap]
    return total


@cpu_inline
def _blur_across(blurred: NDArray, line: int, x: int) -> Any:
    total = load(blurred, (line, x + RADIUS), LANES) * _BLUR[RADIUS]
    for tap in range(RADIUS):
        left = load(blurred, (line, x + tap), LANES)
        total += (left + load(blurred, (line, x + 2 * RADIUS - tap), LANES)) * _BLUR[tap]
    return total


@cpu_inline
def _sum_columns(
    luv: NDArray, top: int, normalised: NDArray, angles: NDArray, sums: NDArray
) -> None:
    """Each channel's sums down the rows of one row of cells."""
    width = luv.shape[2]
    for x in range(0, width, LANES):
        a = b = c = d = repeat(0)
        for line in range(len(angles)):
            a += load(luv, (0, top + line, x), width - x)
            b += load(luv, (1, top + line, x), width - x)
            c += load(luv, (2, top + line, x), width - x)
            d += load(normalised, (line, x), LANES)
        for channel, total in enumerate((a, b, c, d)):
            store(sums, (channel, x), LANES, total)
        for first in 0, 3:  # Three at a time is what AVX2's registers hold.
            a = b = c = repeat(0)
            for line in range(len(angles)):
                magnitude = load(normalised, (line, x), LANES)
                angle = load(angles, (line, x), LANES)
                a += magnitude * bin_share(angle, first, ORIENTATIONS)
                b += magnitude * bin_share(angle, first + 1, ORIENTATIONS)
                c += magnitude * bin_share(angle, first + 2, ORIENTATIONS)
            for channel, total in enumerate((a, b, c)):
                store(sums, (COLOURS + 1 + first + channel, x), LANES, total)


@cpu_inline
def _store_cells(sums: NDArray, shrink: int, out: NDArray, row: int) -> None:
    """Turn all channels' column sums, end to end, into one row of cell means."""
    length = len(sums)
    while length * shrink > len(sums):
        length //= 2
        for x in range(0, length, LANES):
            even, odd = unzip(
                load(sums, 2 * x, LANES), load(sums, 2 * x + LANES, len(sums) - 2 * x - LANES)
            )
            store(sums, x, LANES, even + odd)
    cells = out.shape[2]
    for channel in range(CHANNELS):
        for x in range(0, cells, LANES):
            mean = load(sums, channel * (length // CHANNELS) + x, cells - x) * (1 / shrink**2)
            store(out, (channel, row, x), cells - x, mean)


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
def _batch_channels(images: NDArray, shrink: int, out: NDArray) -> None:
    """A row of cells at a time, in short passes: a processor cannot overlap the turns of a long loop."""
    height, width = images.shape[2:]
    stride = -(-width // LANES) * LANES
    ring = 16 if shrink + 2 * RADIUS <= 16 else 32  # Rows of gradients that are kept.
    lines = aligned_zeros((4 * COLOURS, stride + LANES))
    magnitudes, cosines = aligned_zeros((ring, stride)), aligned_zeros((ring, stride))
    normalised, angles = aligned_zeros((shrink, stride)), aligned_zeros((shrink, stride))
    blurred = aligned_zeros((shrink, stride + LANES))
    sums = aligned_zeros((CHANNELS, stride))
    flat_magnitudes, flat_sums = magnitudes.reshape(-1), sums.reshape(-1)
    starts = _mirrored(height) % ring * stride
    columns = _mirrored(width) + RADIUS
    for image in range(len(images)):
        luv, cells = images[image], out[image]
        _pad_row(luv, 0, lines)
        _pad_row(luv, 1, lines)
        ready = 0
        for top in range(0, height, shrink):
            while ready < min(top + shrink + RADIUS, height):
                if ready + 2 < height:
                    _pad_row(luv, ready + 2, lines)
                _gradient_row(
                    lines, ready, (height, width), magnitudes, cosines, ready & (ring - 1)
                )
                ready += 1
            for line in range(shrink):
                for x in range(0, width, LANES):
                    total = _blur_down(flat_magnitudes, starts, top + line, x)
                    store(blurred, (line, RADIUS + x), LANES, total)
                for k in range(RADIUS):
                    for at in k, RADIUS + width + k:
                        mirrored = element(blurred, (line, element(columns, at)))
                        blurred[np.uint64(line), np.uint64(at)] = mirrored
            for line in range(shrink):
                for x in range(0, width, LANES):
                    cosine = load(cosines, ((top + line) & (ring - 1), x), LANES)
                    store(angles, (line, x), LANES, angle_in_bins(cosine, ORIENTATIONS))
            for line in range(shrink):
                for x in range(0, width, LANES):
                    magnitude = load(magnitudes, ((top + line) & (ring - 1), x), LANES)
                    divisor = _blur_across(blurred, line, x) + FLOOR
                    store(normalised, (line, x), LANES, magnitude / divisor)
            _sum_columns(luv, top, normalised, angles, sums)
            _store_cells(flat_sums, shrink, cells, top // shrink)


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
