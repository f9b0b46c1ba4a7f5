"""Cutting regions of any size and place out of images, at one output size."""

import math
from itertools import product

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from ..backend.dispatch import Op, cpu_inline, cpu_kernel, triton_backend
from ..backend.memory import empty_like
from .lanes import element
from .resample import ROUNDING, Band, map_planes

_LINE = 64  # Bytes in a cache line.
_CACHED = 1 << 21  # Bytes of an image that may be in the cache already.


def _footprint_taps(
    start: Tensor, end: Tensor, size: int, length: int
) -> list[tuple[Tensor, Tensor]]:
    """Four indices and weights `(B, K, size)` that take an axis's running sums to `box_filter`'s outputs."""
    step = ((end - start) / size)[..., None]
    support = step.clamp_min(1)
    centres = start[..., None] + (torch.arange(size, device=start.device) + 0.5) * step
    taps = []
    for sign in 1, -1:
        edge = centres + sign * support / 2
        index = edge.floor().clamp(0, length - 1)
        fraction = edge - index  # Past either end it leaves 0..1, which repeats the last pixel.
        taps.append((index.long(), sign * (1 - fraction) / support))
        taps.append((index.long() + 1, sign * fraction / support))
    return taps


def _crop_torch(images: Tensor, regions: Tensor, size: tuple[int, int]) -> Tensor:
    """`(B, K, 3, *size)` from uint8 `(B, 3, H, W)` and `xyxy` regions `(B, K, 4)`.

    An output is the mean of a rectangle, which the integral image gives exactly.
    """
    count, bands, height, width = images.shape
    integral = functional.pad(images, (1, 0, 1, 0)).double().cumsum(2).cumsum(3).flatten(2)
    left, top, right, bottom = regions.double().unbind(2)
    means = integral.new_zeros(count, bands, regions.shape[1], *size)
    taps = product(
        _footprint_taps(top, bottom, size[0], height), _footprint_taps(left, right, size[1], width)
    )
    for (row, down), (column, across) in taps:
        index = row[..., :, None] * (width + 1) + column[..., None, :]
        sums = integral.gather(2, index.flatten(1)[:, None].expand(-1, bands, -1))
        means.addcmul_(sums.view_as(means), (down[..., :, None] * across[..., None, :])[:, None])
    return means.add_(ROUNDING).to(torch.uint8).transpose(1, 2).contiguous()


@cpu_inline
def _box_band(length: int, size: int, start: float, extent: float) -> Band:
    """`box_filter`, straight into the banded form that `map_planes` reads."""
    step = extent / size
    support = max(step, 1.0)
    run = min(math.ceil(support) + 1, length)
    starts = np.empty(size, np.int64)
    weights = np.empty((size, run), np.float32)
    for output in range(size):
        low = start + (output + 0.5) * step - support / 2
        first = min(max(math.floor(low), 0), length - run)
        starts[output] = first
        before = (
            0.0  # The share of the footprint on earlier taps. The two ends take all beyond them.
        )
        for tap in range(run - 1):
            through = min(max((first + tap + 1 - low) * (1 / support), 0.0), 1.0)
            weights[output, tap] = through - before
            before = through
        weights[output, run - 1] = 1 - before
    return starts, weights


@cpu_inline
def _touch(image: NDArray, rows: Band, columns: Band) -> int:
    """Read a byte of each cache line that is needed. So close together, their misses overlap."""
    first, last = columns[0][0], columns[0][-1] + columns[1].shape[1] - 1
    total = 0
    for x in range(first, last + _LINE, _LINE):
        for band in range(len(image)):
            for y in range(rows[0][0], rows[0][-1] + rows[1].shape[1]):
                total += element(image, (band, y, min(x, last)))
    return total


@cpu_kernel
def _crop_image(image: NDArray, regions: NDArray, out: NDArray) -> int:
    """The result only keeps the compiler from dropping `_touch`."""
    touched = 0
    for index in range(len(regions)):
        left, top, right, bottom = regions[index]
        rows = _box_band(image.shape[1], out.shape[2], top, bottom - top)
        columns = _box_band(image.shape[2], out.shape[3], left, right - left)
        if image.size > _CACHED:
            touched += _touch(image, rows, columns)
        map_planes(image, rows, columns, 1.0, ROUNDING, out[index])
    return touched


def _crop_numba(images: Tensor, regions: Tensor, size: tuple[int, int]) -> Tensor:
    places = regions.numpy().astype(np.float64)
    if not (np.isfinite(places).all() and (places[..., 2:] > places[..., :2]).all()):
        raise ValueError("a region to crop is empty or not finite")
    out = empty_like(images, *regions.shape[:2], images.shape[1], *size, dtype=torch.uint8)
    for image, its_places, target in zip(
        images.contiguous().numpy(), places, out.numpy(), strict=True
    ):
        _crop_image(image, its_places, target)
    return out


crop_regions = Op(_crop_torch, cpu=_crop_numba, cuda=triton_backend("crop", "crop_regions"))
