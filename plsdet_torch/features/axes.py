"""Linear maps of one image axis. They compose, so a chain of them costs one pass over the image."""

import math

import numpy as np

from ..kernels.resample import Taps


def resizing(length: int, size: int, start: float = 0.0, extent: float | None = None) -> Taps:
    """Resample `extent` inputs (by default all) from `start` on, to `size` outputs.

    Reducing averages by area, and enlarging is bilinear. Past either end the edge is repeated.
    """
    step = (length if extent is None else extent) / size
    # The overlap of pixels with a box one pixel wide is bilinear interpolation.
    support = max(step, 1.0)
    low = (start + (np.arange(size) + 0.5) * step - support / 2)[:, None]
    index = np.floor(low).astype(np.int64) + np.arange(math.ceil(support) + 1)
    weights = (np.minimum(index + 1, low + support) - np.maximum(index, low)).clip(0) / support
    # Unused taps point at a used input, so that they do not widen the run that is read.
    index = np.where(weights > 0, index, index[:, :1])
    return Taps(index.clip(0, length - 1), weights, length)


def smoothing(length: int) -> Taps:
    """The triangle [1 2 1] / 4, with the edge repeated."""
    index = (np.arange(length)[:, None] + [-1, 0, 1]).clip(0, length - 1)
    return Taps(index, np.broadcast_to([0.25, 0.5, 0.25], index.shape), length)


def padding(length: int, before: int, size: int, *, zeros: bool = False) -> Taps:
    """Extend to `size` outputs, `before` of them at the start: with copies of the edge, or zeros."""
    position = np.arange(size)[:, None] - before
    index = position.clip(0, length - 1)
    return Taps(index, np.where(zeros & (index != position), 0.0, 1.0), length)


def voting(length: int, shrink: int) -> Taps:
    """Cells of `shrink` inputs, each input being shared linearly between the two nearest cells."""
    offsets = np.arange(-shrink, 2 * shrink)
    position = np.arange(0, length, shrink)[:, None] + offsets
    index = position.clip(0, length - 1)
    weights = (1 - np.abs((offsets + 0.5) / shrink - 0.5)).clip(0) * (index == position)
    return Taps(index, weights / weights.sum(1, keepdims=True), length)
