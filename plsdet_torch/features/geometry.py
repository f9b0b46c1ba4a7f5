"""The detection window, and the scales at which an image is searched."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

MAX_WINDOW = 1024  # Pixels a side; eight times the usual window.


@dataclass(frozen=True)
class Window:
    """The region that a classifier sees, in pixels, with the person's box at its centre.

    Args:
        height: Height of the window.
        width: Width of the window.
        person_height: Height of the person within it.
        person_width: Width of the box that is reported for the person.
    """

    height: int = 128
    width: int = 64
    person_height: float = 100.0
    person_width: float = 41.0

    def __post_init__(self) -> None:
        for person, side in (self.person_height, self.height), (self.person_width, self.width):
            if not 8 <= person <= side <= MAX_WINDOW:
                raise ValueError(
                    f"a window needs 8 <= person <= window <= {MAX_WINDOW} px on each axis"
                )

    @property
    def context(self) -> tuple[float, float]:
        """Pixels above the person's box, and beside it."""
        return (self.height - self.person_height) / 2, (self.width - self.person_width) / 2

    @property
    def aspect(self) -> float:
        """A person's width for their height."""
        return self.person_width / self.person_height

    def around(self, boxes: Tensor, margin: int = 0, stretch: Tensor | float = 1.0) -> Tensor:
        """The `(..., 4)` regions that become this window, plus a margin, if each box is its person.

        Only a box's centre and height matter. `stretch` widens the regions.
        """
        left, top, right, bottom = boxes.unbind(-1)
        x = (left + right) / 2
        y = (top + bottom) / 2
        unit = (bottom - top) / self.person_height
        across = unit * stretch * (self.width / 2 + margin)
        down = unit * (self.height / 2 + margin)
        return torch.stack([x - across, y - down, x + across, y + down], -1)


class Scale(NamedTuple):
    """A level of a pyramid: its nominal factor, and its size in cells."""

    factor: float
    cells: tuple[int, int]


def _nearest(values: NDArray) -> NDArray:
    return np.floor(values + 0.5)


def _fit_to_cells(sides: NDArray, factor: float) -> Scale:
    """The nearby factor that brings both sides, given in cells, closest to whole numbers."""
    short = sides.min()
    factors = (_nearest(short * factor) + np.arange(-50, 50) / 200) / short
    sizes = factors[:, None] * sides
    best = np.abs(sizes - _nearest(sizes)).max(1).round(9).argmin()
    rows, columns = _nearest(sizes[best])
    return Scale(float(factors[best]), (int(rows), int(columns)))


def search_scales(
    size: tuple[int, int],
    window: Window,
    heights: tuple[float, float],
    per_octave: float,
    shrink: int,
    oversize: float = 1.0,
) -> list[Scale]:
    """Falling scales that find people of `heights` (least, greatest) in an image of `size`.

    There are none when the image, at the first scale, is smaller than the window. The last is for
    people `oversize` times as tall as the image.
    """
    first = window.person_height / heights[0]
    if size[0] * first < window.height or size[1] * first < window.width:
        return []
    room = min(oversize * size[0] / window.person_height, size[1] / window.person_width) * first
    steps = min(per_octave * math.log2(room), per_octave * math.log2(heights[1] / heights[0]) + 0.5)
    sides = np.array(size) / shrink
    factors = (first * 2 ** (-step / per_octave) for step in range(math.floor(steps) + 1))
    return list(dict.fromkeys(_fit_to_cells(sides, factor) for factor in factors))
