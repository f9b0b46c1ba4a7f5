"""Numbering the sliding windows of all pyramid levels, and finding them in the image and on a canvas."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from ..features.geometry import Scale, Window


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

    def places(self, corners: Sequence[tuple[int, int]]) -> Tensor:
        """`(count, 2)`: each window's place, in strides, on a canvas with its levels at `corners`."""
        level, row, column = self._locate(torch.arange(self.count, device=self._starts.device))
        return level.new_tensor(corners)[level] + torch.stack([row, column], 1)
