"""The INRIA Person layout: `annotations/` in PASCAL 1.00 text, `pos/`, and optionally `neg/`."""

import re
from pathlib import Path

from ...errors import InputError
from ..folders import child, children
from ..text import malformed, read_text
from .model import Dataset, Labels
from .splits import Part, Reading
from .stills import Pictures, backgrounds

_POINT = r"\(\s*(-?\d+(?:\.\d+)?)\s*,\s*(-?\d+(?:\.\d+)?)\s*\)"
_BOX = re.compile(rf"bounding\s+box\s+for\s+object.*:\s*{_POINT}\s*-\s*{_POINT}", re.IGNORECASE)
_ORIGIN = re.compile(rf"top\s+left\s+pixel\s+co-?ordinates\s*:\s*{_POINT}", re.IGNORECASE)
_COUNT = re.compile(r"objects\s+with\s+ground\s+truth\s*:\s*(\d+)", re.IGNORECASE)


def _labels(path: Path) -> Labels:
    """Boxes with inclusive corners, counted from the origin that the header states, or from 1."""
    text = read_text(path)
    count = _COUNT.search(text)
    if not count:
        raise InputError(f"{path}: not a PASCAL annotation (no 'Objects with ground truth' line)")
    boxes = [list(map(float, box)) for box in _BOX.findall(text)]
    x, y = map(float, origin.groups()) if (origin := _ORIGIN.search(text)) else (1, 1)
    with malformed(path, "INRIA labels"):
        if int(count[1]) != len(boxes):
            raise ValueError(f"it declares {count[1]} objects, but {len(boxes)} boxes can be read")
        if any(right < left or bottom < top for left, top, right, bottom in boxes):
            raise ValueError("a box's Xmax or Ymax is less than its Xmin or Ymin")
        return Labels.of_rows(
            [
                [left - x, top - y, right - left + 1, bottom - top + 1, False, 1]
                for left, top, right, bottom in boxes
            ]
        )


def inria_parts(folder: Path) -> list[Part]:
    """One part, if the folder has this layout."""
    paths = children(child(folder, "annotations"), {".txt"})

    def read(reading: Reading) -> Dataset:
        pictures = Pictures(child(folder, "pos"))
        clips = pictures.clips(paths, lambda path, _: _labels(path), reading.notes)
        return Dataset(clips, backgrounds(folder), "inria")

    return [Part(folder.name, None, read)] if paths else []
