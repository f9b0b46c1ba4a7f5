"""Labelled data sets, with the layout recognised from the folder."""

from os import PathLike
from pathlib import Path
from typing import Literal

from ...errors import InputError
from ..folders import child
from .caltech import read_bbgt, read_vbb, read_vbb_files
from .coco import read_coco, read_coco_file
from .idl import read_idl, read_idl_file
from .inria import read_inria
from .model import Clip, Dataset, Labels
from .mot import read_mot
from .voc import read_voc
from .yolo import read_yolo

__all__ = ["Clip", "Dataset", "Labels", "read_dataset"]

# Each gives None for another's layout. Those that are easily mistaken come last.
_READERS = read_mot, read_vbb, read_idl, read_bbgt, read_inria, read_voc, read_yolo, read_coco
_SPLIT_FOLDERS = {"train": ["train"], "test": ["test", "val", "valid"]}


def read_dataset(place: str | PathLike[str], split: Literal["train", "test"] = "test") -> Dataset:
    """Read the labels in a folder, or in one COCO, `.vbb` or `.idl` file; of several splits, `split`."""
    place = Path(place)
    if place.is_file() and place.suffix.lower() == ".json":
        return read_coco_file(place)
    if place.is_file() and place.suffix.lower() == ".vbb":
        return read_vbb_files([place], place.parent, place.parent, split)
    if place.is_file() and place.suffix.lower() == ".idl":
        return Dataset([read_idl_file(place)], [], "mot")
    if not place.is_dir():
        raise InputError(f"{place}: {'not a' if place.exists() else 'no such'} folder")
    for folder in *(child(place, name) for name in _SPLIT_FOLDERS[split]), place:
        for reader in _READERS if folder.is_dir() else ():
            if dataset := reader(folder, split):
                return dataset
    raise InputError(
        f"{place}: no labels in the INRIA, MOT, Caltech, bbGt, .idl, COCO, VOC or YOLO layout"
    )
