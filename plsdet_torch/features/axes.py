"""Linear maps of one image axis. They compose, so a chain of them costs one pass over the image."""

from functools import lru_cache

import numpy as np

from ..kernels.resample import Taps, box_filter


def resizing(length: int, size: int) -> Taps:
    """The whole axis to `size` outputs: averaging by area to reduce, bilinear to enlarge."""
    return box_filter(length, size, 0, length)


@lru_cache(maxsize=64)
def reducing(length: int, factor: int) -> Taps:
    """The mean of each whole run of `factor` inputs."""
    return box_filter(length, length // factor, 0, length // factor * factor)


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
