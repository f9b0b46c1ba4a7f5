"""ETHZ and TUD `.idl`: a line for each frame of a sequence, with corners in either order."""

import re
from functools import partial
from pathlib import Path

from ...errors import InputError
from ..folders import children
from ..sources import Source
from ..text import malformed, read_text
from .model import Clip, Dataset, Labels
from .splits import Part, Reading, split_mentioned
from .stills import Pictures, backgrounds

_NUMBER = r"\s*(-?\d+(?:\.\d+)?)\s*"
_BOX = re.compile(rf"\({_NUMBER},{_NUMBER},{_NUMBER},{_NUMBER}\)")
_LINE = re.compile(r'\s*"([^"]+)"(.*)')


def _read_clip(path: Path) -> Clip:
    """The frames are numbered in the order of the lines, and lie below the file's folder."""
    stills: dict[int, Path] = {}
    labels: dict[int, Labels] = {}
    pictures = Pictures(path.parent)
    for number, line in enumerate(read_text(path).splitlines(), 1):
        entry = _LINE.match(line)
        if not entry and (
            not line.strip() or line.lstrip().startswith("#") or not (stills or "(" in line)
        ):
            continue
        corners = _BOX.findall(entry[2]) if entry else []
        if not entry or len(corners) != entry[2].count("("):
            raise InputError(f'{path}: line {number}: expected "image": (x1, y1, x2, y2), ...;')
        boxes = (map(float, box) for box in corners)
        rows = [[min(a, c), min(b, d), abs(c - a), abs(d - b), False, 1] for a, b, c, d in boxes]
        with malformed(path, f".idl labels (line {number})"):
            labels[len(stills)] = Labels.of_rows(rows)
        stills[len(stills)] = pictures.find(entry[1]).path
    if not stills:
        raise InputError(f"{path}: names no images; is it saved as UTF-8?")
    return Clip(Source(path.parent, path.stem, stills), labels)


def _read(path: Path, reading: Reading) -> Dataset:
    return Dataset([_read_clip(path)], backgrounds(path.parent), "mot")


def idl_file_parts(path: Path) -> list[Part]:
    """A file that is named outright is used, whichever split it is."""
    return [Part(path.name, None, partial(_read, path))]


def idl_parts(folder: Path) -> list[Part]:
    """A part for each file."""
    return [
        Part(path.name, split_mentioned(path.stem), partial(_read, path))
        for path in children(folder, {".idl"})
    ]
