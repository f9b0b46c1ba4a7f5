"""Tables with a row for each box, as MOTChallenge and Caltech have them: one-based frames and pixels."""

from pathlib import Path

import torch
from torch import Tensor

from ..boxes import from_xywh
from ..errors import InputError
from .frames import MAX_FRAMES

ORIGIN = 1


def boxes_by_frame(table: Tensor, box_column: int, path: Path) -> dict[int, tuple[Tensor, Tensor]]:
    """By zero-based frame: the zero-based `xyxy` boxes, and the columns that follow them."""
    frames = table[:, 0]
    if ((frames < ORIGIN) | (frames > MAX_FRAMES) | (frames % 1 != 0)).any():
        raise InputError(
            f"{path}: the first column must be a frame from {ORIGIN} to {MAX_FRAMES:,}"
        )
    table = table[frames.argsort(stable=True)]
    boxes, rest = table[:, box_column : box_column + 4], table[:, box_column + 4 :]
    if (boxes[:, 2:] < 0).any():
        raise InputError(f"{path}: a box has a negative width or height")
    numbers, counts = torch.unique_consecutive(table[:, 0].long() - ORIGIN, return_counts=True)
    parts = zip(
        (from_xywh(boxes) - ORIGIN).split(counts.tolist()), rest.split(counts.tolist()), strict=True
    )
    return dict(zip(numbers.tolist(), parts, strict=False))
