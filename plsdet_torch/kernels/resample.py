"""Separable linear maps of planes. Resizing, cropping, smoothing and padding are all of this form."""

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..backend.dispatch import Op, cpu_inline, cpu_kernel, triton_backend
from ..backend.memory import empty_like, retain
from .lanes import LANES, aligned_zeros, element, four_columns, load, repeat, store

# A little over a half, so that exact halves, which are common, round alike everywhere.
ROUNDING = 0.503
Band = tuple[NDArray, NDArray]  # Where each output's run of inputs starts, and its weights.


@dataclass(frozen=True, eq=False)
class Taps:
    """A linear map of one axis of `length` inputs: `out[i] = Σₖ weights[i, k] · in[index[i, k]]`."""

    index: NDArray
    weights: NDArray
    length: int
    _on_device: dict[torch.device, tuple[Tensor, Tensor]] = field(default_factory=dict, repr=False)

    def __len__(self) -> int:
        return len(self.index)

    def then(self, after: Taps) -> Taps:
        """This map followed by another, as one."""
        weights = self.weights[after.index] * after.weights[..., None]
        shape = len(after), -1
        return Taps(self.index[after.index].reshape(shape), weights.reshape(shape), self.length)

    @cached_property
    def band(self) -> Band:
        """The same map, with each output reading one run of inputs."""
        starts = self.index.min(1)
        run = int((self.index.max(1) - starts).max()) + 1
        starts = np.minimum(starts, self.length - run)
        places = (np.arange(len(self)) * run - starts)[:, None] + self.index
        weights = np.bincount(places.ravel(), self.weights.ravel(), len(self) * run)
        return starts, weights.astype(np.float32).reshape(-1, run)

    def on(self, device: torch.device) -> tuple[Tensor, Tensor]:
        """Indices and weights as tensors, uploaded once."""
        if device not in self._on_device:
            starts, weights = self.band
            index = torch.from_numpy(starts[:, None] + np.arange(weights.shape[1]))
            self._on_device[device] = index.to(device), torch.from_numpy(weights).to(device)
        return retain(self._on_device[device])


def box_filter(length: int, size: int, start: float, extent: float) -> Taps:
    """Resample `extent` inputs from `start` on, to `size` outputs.

    Reducing averages by area, and enlarging is bilinear. Past either end the edge is repeated.
    """
    step = extent / size
    # The overlap of pixels with a box one pixel wide is bilinear interpolation.
    support = max(step, 1.0)
    low = (start + (np.arange(size) + 0.5) * step - support / 2)[:, None]
    index = np.floor(low).astype(np.int64) + np.arange(math.ceil(support) + 1)
    weights = (np.minimum(index + 1, low + support) - np.maximum(index, low)).clip(0) / support
    # Unused taps point at a used input, so that they do not widen the run that is read.
    index = np.where(weights > 0, index, index[:, :1])
    return Taps(index.clip(0, length - 1), weights, length)


def rounding(out: Tensor) -> float:
    """What to add to a result before it is stored."""
    return 0.0 if out.is_floating_point() else ROUNDING


def _resample_torch(planes: Tensor, rows: Taps, columns: Taps, gain: float, out: Tensor) -> None:
    """Write `gain` times the mapped `(B, C, H, W)` planes to `out`, whose rows are dense.

    Either may be float32 or uint8; bytes are rounded to the nearest.
    """
    index, weights = rows.on(planes.device)
    planes = (planes[:, :, index] * (gain * weights[..., None])).sum(3)
    index, weights = columns.on(planes.device)
    out.copy_((planes[..., index] * weights).sum(4) + rounding(out))


@cpu_inline
def _blend(
    lines: NDArray, x: int, count: int, band: Band, first: int, start: float, square: NDArray
) -> None:
    """A vector at `x` of each output line from `first` on, until the square or the band is full."""
    starts, weights = band
    last = len(starts) - 1
    for i in range(first, min(first + LANES, last + 1), 4):
        j, k, m = min(i + 1, last), min(i + 2, last), min(i + 3, last)
        tops = element(starts, i), element(starts, j), element(starts, k), element(starts, m)
        a = b = c = d = repeat(start)
        for tap in range(weights.shape[1]):
            a += load(lines, (tops[0] + tap, x), count) * element(weights, (i, tap))
            b += load(lines, (tops[1] + tap, x), count) * element(weights, (j, tap))
            c += load(lines, (tops[2] + tap, x), count) * element(weights, (k, tap))
            d += load(lines, (tops[3] + tap, x), count) * element(weights, (m, tap))
        for line, total in enumerate((a, b, c, d)):
            store(square, (i - first + line, 0), LANES, total)


@cpu_kernel
def map_planes(
    planes: NDArray, rows: Band, columns: Band, gain: float, offset: float, out: NDArray
) -> None:
    """Map `(C, H, W)` planes. A strip is turned on its side, so that columns are blended like rows."""
    height, width = out.shape[1:]
    count = min(planes.shape[2], LANES)
    rightmost = planes.shape[2] - count
    first = min(columns[0].min(), rightmost)
    last = columns[0].max() + columns[1].shape[1]
    across = columns[0] - first, columns[1]
    room = aligned_zeros((last - first + 2 * LANES, LANES))
    square, turned = room[:LANES], room[LANES:]
    for plane in range(len(planes)):
        source = planes[plane]
        for y in range(0, height, LANES):
            for left in range(first, last, LANES):
                x = min(left, rightmost)
                if count == LANES:  # A constant count makes a far tighter loop.
                    _blend(source, x, LANES, rows, y, 0.0, square)
                else:
                    _blend(source, x, count, rows, y, 0.0, square)
                for lane in range(0, LANES, 4):
                    for index, column in enumerate(four_columns(square, lane)):
                        store(turned, (x - first + lane + index, 0), LANES, column * gain)
            for x in range(0, width, LANES):
                _blend(turned, 0, LANES, across, x, offset, square)
                for line in range(0, min(LANES, height - y), 4):
                    top = y + line
                    a, b, c, d = four_columns(square, line)
                    # Backwards, so that the last row overwrites any that lie past it.
                    store(out, (plane, min(top + 3, height - 1), x), width - x, d)
                    store(out, (plane, min(top + 2, height - 1), x), width - x, c)
                    store(out, (plane, min(top + 1, height - 1), x), width - x, b)
                    store(out, (plane, top, x), width - x, a)


@cpu_kernel
def _map_images(
    images: NDArray, rows: Band, columns: Band, gain: float, offset: float, out: NDArray
) -> None:
    for image in range(len(images)):
        map_planes(images[image], rows, columns, gain, offset, out[image])


def _resample_numba(planes: Tensor, rows: Taps, columns: Taps, gain: float, out: Tensor) -> None:
    source = (planes if planes.stride(3) == 1 else planes.contiguous()).numpy()
    target = out.numpy()
    if source.shape[2:] != (rows.length, columns.length) or target.shape != (
        *source.shape[:2],
        len(rows),
        len(columns),
    ):
        raise ValueError(f"these taps do not map {source.shape} to {target.shape}")
    _map_images(source, rows.band, columns.band, gain, rounding(out), target)


resample_into = Op(
    _resample_torch, cpu=_resample_numba, cuda=triton_backend("resample", "resample_into")
)


def resample(planes: Tensor, rows: Taps, columns: Taps) -> Tensor:
    """Map `(B, C, H, W)` planes along both axes."""
    out = empty_like(planes, *planes.shape[:2], len(rows), len(columns), dtype=planes.dtype)
    resample_into(planes, rows, columns, 1.0, out)
    return out
