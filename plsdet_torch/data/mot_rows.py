"""MOTChallenge's rows, which serve for both truth and results: frame, id, x, y, w, h, ..."""

from pathlib import Path

import torch
from torch import Tensor

from ..boxes import from_xywh
from ..errors import InputError
from .text import read_table

ORIGIN = 1  # Of both frames and pixels.
MAX_FRAMES = 2_000_000  # 22 hours at 25 frames a second.


def read_mot_rows(path: Path, columns: int) -> dict[int, tuple[Tensor, Tensor]]:
    """By zero-based frame: the zero-based `xyxy` boxes, and the columns that follow them."""
    table = read_table(path, columns)
    frames = table[:, 0]
    if ((frames < ORIGIN) | (frames > MAX_FRAMES) | (frames % 1 != 0)).any():
        raise InputError(f"{path}: the first column must be a frame from {ORIGIN} to {MAX_FRAMES:,}")
    if (table[:, 4:6] < 0).any():
        raise InputError(f"{path}: a box has a negative width or height")
    table = table[frames.argsort(stable=True)]
    numbers, counts = torch.unique_consecutive(table[:, 0].long() - ORIGIN, return_counts=True)
    boxes, rest = (from_xywh(table[:, 2:6]) - ORIGIN).split(counts.tolist()), table[:, 6:].split(counts.tolist())
    return dict(zip(numbers.tolist(), zip(boxes, rest, strict=True), strict=True))
