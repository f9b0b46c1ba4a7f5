"""YOLO: a text file for each image, with rows of class, centre and size as shares of the image."""

from pathlib import Path

import yaml

from ...boxes import from_xywh
from ...errors import InputError
from ..folders import child, children, descendants
from ..images import upright_size
from ..sources import Source
from ..text import malformed, read_table, read_text
from .model import NOBODY, PEOPLE, Clip, Dataset, Labels
from .stills import Pictures, backgrounds

_SPLIT_FOLDERS = {"train": ["train"], "test": ["val", "valid", "test"]}
_CLASS_LISTS = "classes.txt", "obj.names"
_OVERHANG = 1.5  # A share of the image above which a value must be in pixels.


def _person_classes(folder: Path) -> list[int]:
    """By the data set's own class names, or else COCO's numbering, in which people are 0."""
    places = folder, child(folder, "labels")
    lists = [
        path for place in places for name in _CLASS_LISTS if (path := child(place, name)).is_file()
    ]
    for path in lists + children(folder, {".yaml", ".yml"}) + list(folder.parent.glob("data.yaml")):
        with malformed(path, "class names", yaml.YAMLError):
            text = read_text(path)
            names = (
                text.strip().splitlines() if path in lists else yaml.safe_load(text).get("names")
            )
            if names:
                numbered = names.items() if isinstance(names, dict) else enumerate(names)
                if people := [
                    int(number) for number, name in numbered if str(name).strip().lower() in PEOPLE
                ]:
                    return people
                raise ValueError("no class is named person or pedestrian")
    return [0]


def _labels(path: Path, image: Path, classes: list[int]) -> Labels:
    table = read_table(path, 5)
    if table.shape[1] > 6:
        raise InputError(
            f"{path}: has {table.shape[1]} columns; only YOLO boxes are read, not outlines"
        )
    if (table[:, 1:5] > _OVERHANG).any() or (table[:, 3:5] < 0).any():
        raise InputError(f"{path}: YOLO centres and sizes must be shares of the image, from 0 to 1")
    if not image.exists():
        raise InputError(f"{path}: YOLO labels need their image for its size, and it is missing")
    shares = table[(table[:, :1] == table.new_tensor(classes)).any(1), 1:5]
    shares[:, :2] -= shares[:, 2:] / 2
    return Labels.of(from_xywh(shares) * table.new_tensor(upright_size(image) * 2))


def read_yolo(folder: Path, split: str) -> Dataset | None:
    """None if the folder has another layout. An image in `images/` with no label file has no people."""
    labels, images = child(folder, "labels"), child(folder, "images")
    part = next((name for name in _SPLIT_FOLDERS[split] if child(labels, name).is_dir()), None)
    if part:
        labels, images = child(labels, part), child(images, part)
    separate = labels.is_dir()
    if not separate:
        labels = images = folder
    paths = descendants(labels, {".txt"}) if separate else children(folder, {".txt"})
    pictures = Pictures(images)
    found = {
        path: pictures.find(path.relative_to(labels).with_suffix("").as_posix()).path
        for path in paths
        if path.name.lower() not in _CLASS_LISTS
    }
    found = {path: image for path, image in found.items() if separate or image.exists()}
    if not found:
        return None
    classes = _person_classes(folder)
    truth = dict.fromkeys(pictures.paths if separate else [], NOBODY)
    truth |= {image: _labels(path, image, classes) for path, image in found.items()}
    clips = [Clip(Source(image, pictures.name(image)), {0: own}) for image, own in truth.items()]
    return Dataset(clips, backgrounds(folder), "plain")
