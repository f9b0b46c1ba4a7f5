"""Numbering the sliding windows of all pyramid levels, and finding them in the image and on a canvas."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from ..features.geometry import Scale, Window

_HALF = 0.503  # A little over, so that exact halves round alike on every device.


class WindowGrid:
    """Windows numbered by level, then row, then column. Pairs are in (y, x) order."""

    def __init__(
        self,
        size: tuple[int, int],
        scales: Sequence[Scale],
        window: Window,
        cell: int,
        margin: tuple[int, int],
        stride: tuple[int, int],
        device: torch.device,
    ) -> None:
        """Levels have cells of `cell` px and `margin` cells of padding; `stride` is in pixels."""
        pixels = np.array([scale.cells for scale in scales]) * cell
        padding = np.array(margin) * cell
        steps = np.array(stride)
        # The last window may overhang by part of a stride, as halving an odd side rounds up.
        shapes = (
            1 - (np.array([window.height, window.width]) - pixels - 2 * padding) // steps
        ).clip(0)
        self.shapes: list[list[int]] = shapes.tolist()
        self.count = int(shapes.prod(1).sum())
        # Each level's numbers.
        self.runs = [slice(*ends) for ends in pairwise([0, *shapes.prod(1).cumsum().tolist()])]
        exact = pixels / size
        nominal = np.array([[scale.factor] for scale in scales])
        corner = (window.context - padding) / exact
        extent = (window.person_height, window.person_width) / nominal
        first_box = np.hstack([corner[:, ::-1], (corner + extent)[:, ::-1]])
        self._first_box = torch.tensor(first_box, dtype=torch.float32, device=device)
        self._step = torch.tensor(
            np.tile((steps / exact)[:, ::-1], 2), dtype=torch.float32, device=device
        )
        self._starts = torch.tensor(shapes.prod(1).cumsum() - shapes.prod(1), device=device)
        self._columns = torch.tensor(shapes[:, 1], device=device)
        self._heights = self._first_box[:, 3] - self._first_box[:, 1]
        sides = torch.arange(-1, 2, device=device)
        self._square = torch.cartesian_prod(sides, sides)
        # For each level and the two beside it: what takes a box to its nearest window.
        levels = (torch.arange(len(scales), device=device)[:, None] + sides).clamp(
            0, len(scales) - 1
        )
        double_steps = 2 * self._step[:, :2]
        tables = (
            _HALF - (self._first_box[:, :2] + self._first_box[:, 2:]) / double_steps,
            double_steps,
            torch.tensor(shapes[:, None, ::-1] - 1, device=device),
            torch.stack([self._starts, self._columns], 1)[:, None],
        )
        self._beside = [table[levels] for table in tables]

    def _locate(self, numbers: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        level = torch.searchsorted(self._starts, numbers, right=True) - 1
        within = numbers - self._starts[level]
        columns = self._columns[level]
        return level, within // columns, within % columns

    def boxes(self, numbers: Tensor) -> Tensor:
        """`(..., 4)` person boxes of the numbered windows, in the source image."""
        level, row, column = self._locate(numbers)
        return (
            self._first_box[level] + torch.stack([column, row, column, row], -1) * self._step[level]
        )

    def _around(self, boxes: Tensor) -> Tensor:
        """`(..., 27)`: the nine windows nearest to each box, on its own level and on either side.

        Past the first or the last level, or a level's edge, windows are repeated.
        """
        top_left, bottom_right = boxes[..., None, :].chunk(2, -1)
        level = ((bottom_right - top_left)[..., 1] - self._heights).abs().argmin(-1)
        origins, steps, lasts, numbering = (table[level] for table in self._beside)
        nearest = torch.addcdiv(origins, top_left + bottom_right, steps).long()
        places = (nearest[..., None, :] + self._square).minimum(lasts).clamp_min(0)
        firsts, columns = numbering.unbind(-1)
        return (firsts + places[..., 1] * columns + places[..., 0]).flatten(-2)

    def near(self, boxes: Tensor, valid: Tensor) -> Tensor:
        """`(..., count)`: which windows are `_around` any of the `valid` boxes `(..., N, 4)`."""
        numbers = self._around(boxes).where(valid[..., None], self.count).flatten(-2)
        marks = valid.new_zeros(*valid.shape[:-1], self.count + 1)  # The last takes the padding.
        return marks.scatter_(-1, numbers, True)[..., :-1]

    def places(self, corners: Sequence[tuple[int, int]]) -> Tensor:
        """`(count, 2)`: each window's place, in strides, on a canvas with its levels at `corners`."""
        level, row, column = self._locate(torch.arange(self.count, device=self._starts.device))
        return level.new_tensor(corners)[level] + torch.stack([row, column], 1)
