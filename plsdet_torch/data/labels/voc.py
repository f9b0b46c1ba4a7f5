"""PASCAL VOC: an XML file for each image, with one-based inclusive corners."""

import re
from dataclasses import replace
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

import torch

from ...errors import InputError
from ..folders import child, children
from ..names import NameIndex
from ..sources import Source
from ..text import as_flag, as_number, malformed, read_text
from .classes import Class, Classes, Role
from .model import Dataset, Labels
from .splits import Part, Reading, split_named
from .stills import (
    Pictures,
    backgrounds,
    check_stated_size,
    label_files,
    list_entries,
    note_missing,
    subfolder_or_self,
)

_CORNERS = "xmin", "ymin", "xmax", "ymax"
_FLAGGED = re.compile(r"\s(-1|0|1)$")


def _labels(path: Path, image: Source, classes: Classes) -> Labels:
    rows = []
    truncated = []
    with malformed(path, "VOC labels"):
        root = ElementTree.fromstring(read_text(path).lstrip())
        if root.tag != "annotation":
            raise ValueError(f"its root is <{root.tag}>, not <annotation>")
        stated = (root.findtext(f"size/{side}", "").strip() or 0 for side in ("width", "height"))
        check_stated_size(path, image.path, *(as_number(side, "<size>") for side in stated))
        for item in root.findall("object"):
            role = classes.role(Class(item.findtext("name", "").strip()))
            if role is not Role.BACKGROUND:
                left, top, right, bottom = (
                    as_number(item.findtext(f"bndbox/{side}", ""), f"<{side}>") for side in _CORNERS
                )
                ignore = role is Role.IGNORED or as_flag(item.findtext("difficult"), "<difficult>")
                rows.append([left - 1, top - 1, right - left + 1, bottom - top + 1, ignore, 1])
                truncated.append(item.findtext("truncated", "").strip() == "1")
        return replace(Labels.of_rows(rows), truncated=torch.tensor(truncated, dtype=torch.bool))


def objects_picture(image: Path) -> Path | None:
    """The picture in which each object of an image has a number for a colour, if VOC has one."""
    path = image.parent.with_name("SegmentationObject") / f"{image.stem}.png"
    return path if path.is_file() else None


def _is_split(path: Path) -> bool:
    """VOC also lists each class's images, with a flag on every line, and one class is `train`."""
    entries = list_entries(path) if split_named(path.stem) else []
    return not all(_FLAGGED.search(entry) for entry in entries)


def _read(folder: Path, paths: list[Path], chosen: Path | None, reading: Reading) -> Dataset:
    """All the label files, or those that the list `chosen` names."""
    if chosen:
        index = NameIndex((path.stem, path) for path in paths)
        listed = {name: index.find(name.removesuffix(".xml")) for name in list_entries(chosen)}
        note_missing(chosen, (name for name, path in listed.items() if not path), reading.notes)
        wanted = set(listed.values())
        paths = [path for path in paths if path in wanted]
        if not paths:
            raise InputError(f"{chosen}: names none of the label files")
    pictures = Pictures(subfolder_or_self(folder, "JPEGImages"))
    read = partial(_labels, classes=reading.classes)
    clips = pictures.clips(paths, read, None if chosen else reading.notes)
    return Dataset(clips, backgrounds(folder), "plain")


def voc_parts(folder: Path) -> list[Part]:
    """A part for each split's list in `ImageSets/Main`, or else one of everything."""
    paths = label_files(folder, ".xml", "annotations")
    if not paths:
        return []
    places = child(folder, "ImageSets", "Main"), child(folder, "ImageSets")
    lists = {
        path.stem.lower(): path
        for place in places
        for path in children(place, {".txt"})
        if _is_split(path)
    }
    if "train" in lists:
        lists.pop("trainval", None)  # It would only add the validation images.
    parts = [
        Part(path.name, split_named(path.stem), partial(_read, folder, paths, path))
        for path in lists.values()
    ]
    return parts or [Part(folder.name, None, partial(_read, folder, paths, None))]
