"""ETHZ and TUD `.idl`: a line for each frame of a sequence, with corners in either order."""

import re
from pathlib import Path

import torch

from ...errors import InputError
from ..folders import children
from ..sources import Source
from ..text import read_text
from .model import Clip, Dataset, Labels
from .stills import Pictures, backgrounds

_NUMBER = r"\s*(-?\d+(?:\.\d+)?)\s*"
_BOX = re.compile(rf"\({_NUMBER},{_NUMBER},{_NUMBER},{_NUMBER}\)")
_LINE = re.compile(r'\s*"([^"]+)"(.*)')


def read_idl_file(path: Path) -> Clip:
    """The frames are numbered in the order of the lines, and lie below the file's folder."""
    stills: dict[int, Path] = {}
    pictures, labels = Pictures(path.parent), {}
    for number, line in enumerate(read_text(path).splitlines(), 1):
        entry = _LINE.match(line)
        if not entry and (
            not line.strip() or line.lstrip().startswith("#") or not (stills or "(" in line)
        ):
            continue
        corners = _BOX.findall(entry[2]) if entry else []
        if not entry or len(corners) != entry[2].count("("):
            raise InputError(f'{path}: line {number}: expected "image": (x1, y1, x2, y2), ...;')
        points = torch.tensor([list(map(float, box)) for box in corners], dtype=torch.float64)
        labels[len(stills)] = Labels.of(points.reshape(-1, 2, 2).sort(1).values)
        stills[len(stills)] = pictures.find(entry[1]).path
    if not stills:
        raise InputError(f"{path}: names no images; is it saved as UTF-8?")
    return Clip(Source(path.parent, path.stem, stills), labels)


def read_idl(folder: Path, split: str) -> Dataset | None:
    """None if the folder has another layout."""
    clips = [read_idl_file(path) for path in children(folder, {".idl"})]
    return Dataset(clips, backgrounds(folder), "mot") if clips else None
