"""Labelled data sets, with the layout recognised from the folder."""

from os import PathLike
from pathlib import Path

from ...errors import InputError
from ..sources import child
from .inria import read_inria
from .model import Clip, Dataset, Labels
from .mot import read_mot

__all__ = ["Clip", "Dataset", "Labels", "read_dataset"]


def read_dataset(folder: str | PathLike[str], split: str = "test") -> Dataset:
    """Read a folder's labels, or those of its `split` subfolder. No image is opened."""
    folder = Path(folder)
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder")
    for place in child(folder, split), folder:
        for reader in read_inria, read_mot:
            if dataset := reader(place):
                return dataset
    raise InputError(f"{folder}: no labels; expected annotations/*.txt (INRIA) or gt/gt.txt (MOT)")
