"""Labelled data sets, with the layout recognised from the folder."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import get_args

from ...errors import InputError, require
from ..folders import children
from .caltech import bbgt_parts, vbb_file_parts, vbb_parts
from .classes import Classes
from .coco import coco_file_parts, coco_parts
from .idl import idl_file_parts, idl_parts
from .inria import inria_parts
from .model import Clip, Dataset, Labels
from .mot import mot_parts
from .regions import with_ignored
from .splits import Part, Reading, Split, Unlisted, divided, read_parts, split_named
from .voc import voc_parts
from .yolo import described_parts, description_parts, yolo_parts

__all__ = ["Clip", "Dataset", "Labels", "Split", "Unlisted", "read_dataset", "with_ignored"]

# Each gives no parts for another's layout. Those that are easily mistaken come last.
_LAYOUTS = (
    mot_parts,
    vbb_parts,
    idl_parts,
    bbgt_parts,
    inria_parts,
    voc_parts,
    yolo_parts,
    coco_parts,
)
_FILES: dict[str, Callable[[Path], list[Part]]] = {
    ".json": coco_file_parts,
    ".vbb": vbb_file_parts,
    ".idl": idl_file_parts,
    ".yaml": description_parts,
    ".yml": description_parts,
    ".data": description_parts,
}


def _layout_parts(folder: Path) -> list[Part]:
    return next(filter(None, (layout(folder) for layout in _LAYOUTS)), [])


def _parts(place: Path) -> list[Part]:
    """By the data set's own description, or else its folders named for splits, or else its layout."""
    if place.is_file() and place.suffix.lower() in _FILES:
        return _FILES[place.suffix.lower()](place)
    if not place.is_dir():
        problem = f"not a folder, or a {', '.join(_FILES)} file" if place.exists() else None
        raise InputError(f"{place}: {problem or 'no such folder'}")
    if described := described_parts(place):
        return described
    in_folders = [
        part._replace(name=folder.name, split=split)
        for folder in children(place)
        if (split := split_named(folder.name)) and folder.is_dir()
        for part in _layout_parts(folder)
    ]
    return in_folders or divided(_layout_parts(place), place)


def read_dataset(
    place: str | PathLike[str],
    split: Split = "test",
    classes: Iterable[str | int] = (),
    unlisted: Unlisted | None = None,
) -> Dataset:
    """Read labels. What is left out or assumed is logged, and listed in the result's `notes`.

    Args:
        place: A folder, or one COCO, YOLO YAML, `.vbb` or `.idl` file.
        split: Which part to read, if there are several. `test` falls back on `val`, and `train`
            holds no frame of either.
        classes: The names or numbers of the classes that are people, if not the usual ones.
        unlisted: Whether a frame with no MOT row or YOLO file is `empty`, or one to `skip` as
            nobody labelled it. By default the labels are left to show which.
    """
    require(split in get_args(Split), f"split must be one of {get_args(Split)}, not {split!r}")
    place = Path(place)
    parts = _parts(place)
    if not parts:
        raise InputError(
            f"{place}: no labels in the INRIA, MOT, Caltech, bbGt, .idl, COCO, VOC or YOLO layout"
        )
    reading = Reading(split, Classes(classes), unlisted)
    dataset = read_parts(parts, place, reading)
    reading.classes.report(place, reading.notes)
    return replace(dataset, classes=reading.classes.roles(), notes=list(reading.notes))
