"""Separable linear maps of planes. Resizing, cropping, smoothing and padding are all of this form."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..backend.dispatch import Op, cpu_inline, cpu_kernel, triton_backend
from ..backend.memory import empty_like, retain
from .lanes import LANES, SUMS, element, load, repeat, store

# A little over a half, so that exact halves, which are common, round alike everywhere.
ROUNDING = 0.503
Band = tuple[NDArray, NDArray]  # Where each run of inputs starts, and its weights.


def _band(index: NDArray, weights: NDArray, length: int, group: int) -> Band:
    """Regroup taps so that each `group` outputs read one run of inputs.

    Returns the runs' starts `(G,)` and their weights `(G, run, group)`.
    """
    firsts = np.arange(0, index.size, group * index.shape[1])
    starts = np.minimum.reduceat(index.ravel(), firsts)
    run = int((np.maximum.reduceat(index.ravel(), firsts) - starts).max()) + 1
    starts = np.minimum(starts, length - run)
    block, lane = np.divmod(np.arange(len(index))[:, None], group)
    place = (block * run + index - starts[block]) * group + lane
    dense = np.bincount(place.ravel(), weights.ravel(), len(starts) * run * group)
    return starts, dense.astype(np.float32).reshape(-1, run, group)


@dataclass(frozen=True, eq=False)
class Taps:
    """A linear map of one axis of `length` inputs: `out[i] = Σₖ weights[i, k] · in[index[i, k]]`."""

    index: NDArray
    weights: NDArray
    length: int
    _on_device: dict[torch.device, tuple[Tensor, Tensor]] = field(default_factory=dict, repr=False)

    def __len__(self) -> int:
        return len(self.index)

    def then(self, after: "Taps") -> "Taps":
        """This map followed by another, as one."""
        weights = self.weights[after.index] * after.weights[..., None]
        shape = len(after), -1
        return Taps(self.index[after.index].reshape(shape), weights.reshape(shape), self.length)

    @cached_property
    def by_output(self) -> Band:
        """One run of inputs for each output."""
        return _band(self.index, self.weights, self.length, 1)

    @cached_property
    def by_vector(self) -> Band:
        """One run of inputs for each vector of outputs."""
        return _band(self.index, self.weights, self.length, LANES)

    def on(self, device: torch.device) -> tuple[Tensor, Tensor]:
        """Indices and weights as tensors, uploaded once."""
        if device not in self._on_device:
            starts, weights = self.by_output
            index = torch.from_numpy(starts[:, None] + np.arange(weights.shape[1]))
            self._on_device[device] = index.to(device), torch.from_numpy(weights[..., 0]).to(device)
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
def _add_tap(sums: tuple[Any, ...], weights: Any, lines: NDArray, line: int, x: int) -> Any:
    """Four rows' sums, with their inputs at `x` added."""
    return (
        sums[0] + weights * element(lines, (line, x)),
        sums[1] + weights * element(lines, (line + 1, x)),
        sums[2] + weights * element(lines, (line + 2, x)),
        sums[3] + weights * element(lines, (line + 3, x)),
    )


@cpu_kernel
def map_planes(
    planes: NDArray,
    rows: Band,
    columns: Band,
    gain: float,
    offset: float,
    out: NDArray,
) -> None:
    """Map `(C, H, W)` planes by `Taps.by_output` rows and `Taps.by_vector` columns."""
    tops, down = rows
    lefts, across = columns
    height, width = out.shape[1:]
    first = lefts.min()
    last = lefts.max() + across.shape[1]
    lines = np.zeros((SUMS, last - first + LANES), np.float32)
    for plane in range(len(planes)):
        for y in range(0, height, SUMS):
            for line in range(min(SUMS, height - y)):
                top = tops[y + line]
                for x in range(first, last, 2 * LANES):
                    a = b = repeat(0)
                    for tap in range(down.shape[1]):
                        weight = element(down, (y + line, tap, 0))
                        a += load(planes, (plane, top + tap, x), last - x) * weight
                        b += load(planes, (plane, top + tap, x + LANES), last - x - LANES) * weight
                    store(lines, (line, x - first), LANES, a * gain)
                    store(lines, (line, x - first + LANES), last - x - LANES, b * gain)
            for block in range(len(lefts)):
                start = repeat(offset)
                upper = lower = start, start, start, start
                left = lefts[block] - first
                for tap in range(across.shape[1]):
                    weights = load(across, (block, tap, 0), LANES)
                    upper = _add_tap(upper, weights, lines, 0, left + tap)
                    if SUMS > 4:
                        lower = _add_tap(lower, weights, lines, 4, left + tap)
                x = block * LANES
                sums = upper + lower
                for line in range(SUMS):
                    if y + line < height:
                        store(out, (plane, y + line, x), width - x, sums[line])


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
    _map_images(source, rows.by_output, columns.by_vector, gain, rounding(out), target)


resample_into = Op(
    _resample_torch, cpu=_resample_numba, cuda=triton_backend("resample", "resample_into")
)


def resample(planes: Tensor, rows: Taps, columns: Taps) -> Tensor:
    """Map `(B, C, H, W)` planes along both axes."""
    out = empty_like(planes, *planes.shape[:2], len(rows), len(columns), dtype=planes.dtype)
    resample_into(planes, rows, columns, 1.0, out)
    return out
