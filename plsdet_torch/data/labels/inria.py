"""The INRIA Person layout: `annotations/` in PASCAL 1.00 text, `pos/`, and optionally `neg/`."""

import re
from pathlib import Path

import torch

from ...errors import InputError
from ..folders import child, children
from ..text import read_text
from .model import Clip, Dataset, Labels
from .stills import Pictures, backgrounds

_POINT = r"\(\s*(-?\d+(?:\.\d+)?)\s*,\s*(-?\d+(?:\.\d+)?)\s*\)"
_BOX = re.compile(rf"bounding\s+box\s+for\s+object.*:\s*{_POINT}\s*-\s*{_POINT}", re.IGNORECASE)
_ORIGIN = re.compile(rf"top\s+left\s+pixel\s+co-?ordinates\s*:\s*{_POINT}", re.IGNORECASE)
_COUNT = re.compile(r"objects\s+with\s+ground\s+truth\s*:\s*(\d+)", re.IGNORECASE)


def parse_annotation(text: str, path: Path) -> Labels:
    """Boxes with inclusive corners, counted from the origin that the header states, or from 1."""
    count, corners = _COUNT.search(text), _BOX.findall(text)
    if not count:
        raise InputError(f"{path}: not a PASCAL annotation (no 'Objects with ground truth' line)")
    if int(count[1]) != len(corners):
        raise InputError(
            f"{path}: declares {count[1]} objects, but {len(corners)} boxes can be read"
        )
    x, y = map(float, origin.groups()) if (origin := _ORIGIN.search(text)) else (1, 1)
    boxes = torch.tensor([list(map(float, box)) for box in corners], dtype=torch.float64).reshape(
        -1, 4
    )
    boxes -= torch.tensor([x, y, x - 1, y - 1])
    if (boxes[:, 2:] <= boxes[:, :2]).any():
        raise InputError(f"{path}: a box's Xmax or Ymax is less than its Xmin or Ymin")
    return Labels.of(boxes)


def read_inria(folder: Path, split: str) -> Dataset | None:
    """None if the folder has another layout."""
    annotations = children(child(folder, "annotations"), {".txt"})
    if not annotations:
        return None
    pictures = Pictures(child(folder, "pos"))
    clips = [
        Clip(pictures.find(path.stem), {0: parse_annotation(read_text(path), path)})
        for path in annotations
    ]
    return Dataset(clips, backgrounds(folder), "inria")
