"""YOLO: a text file for each image, and a description of the classes and splits."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import yaml

from ...errors import InputError
from ..folders import child, children, descendants
from ..images import IMAGE_SUFFIXES, upright_size
from ..names import NameIndex
from ..sources import Source
from ..text import listing, malformed, read_text
from .classes import Class, Role, read_class_list
from .model import NOBODY, Clip, Dataset, Labels
from .splits import Part, Reading, split_mentioned, split_named
from .stills import backgrounds, list_entries, note_missing, note_unlabelled
from .yolo_rows import Row, are_key_points, box_of, read_rows

_IMAGE_FOLDERS = "images", "jpegimages"
_CLASS_LISTS = "classes.txt", "obj.names", "_darknet.labels", "labels.txt"
_DESCRIPTIONS = {".yaml", ".yml", ".data"}
# By the layout's custom an image with no file holds nobody, but such images are a small share.
_MOST_BACKGROUNDS = 1 / 3


def _read_description(path: Path) -> dict[str, Any]:
    """Ultralytics' YAML, or darknet's `key = value` lines. Empty if the file is something else."""
    text = read_text(path)
    if path.suffix.lower() == ".data":
        return dict(re.findall(r"^\s*(\w+)\s*=[ \t]*(\S.*?)\s*$", text, re.MULTILINE))
    with malformed(path, "YAML", yaml.YAMLError):
        # Every value stays text, so that a class may be called `no` and a folder `2024`.
        content = yaml.load(text, yaml.BaseLoader)
    return (
        {key.lower(): value for key, value in content.items()} if isinstance(content, dict) else {}
    )


def _descriptions(folder: Path) -> list[Path]:
    """The files that may describe a data set. Other YAML is not parsed, so its faults do no harm."""
    return [
        path
        for path in filter(Path.is_file, children(folder, _DESCRIPTIONS))
        if path.stem.lower() == "data" or re.search(r"(?i)\bnames\W*[:=]", read_text(path))
    ]


def _locate(entry: str, *bases: Path) -> Path | None:
    """What a path means here. Exports keep the leading folders of the machine that wrote them."""
    parts = Path(entry.replace("\\", "/")).parts
    for start in range(max(len(parts), 1)):
        for base in bases:
            # Unlike `Path.exists`, this answers for a name that is too long to be a path.
            if os.path.exists(path := base.joinpath(*parts[start:])):  # noqa: PTH110
                return Path(os.path.normpath(path))
    return None


def _class_names(path: Path) -> dict[int, str]:
    """From a list of names, or from a description."""
    if path.suffix.lower() not in _DESCRIPTIONS:
        return read_class_list(path, 0)
    names = _read_description(path).get("names") or {}
    if isinstance(names, str):
        listed = _locate(names, path.parent)
        return read_class_list(listed, 0) if listed else {0: names}
    numbered = list(names.items() if isinstance(names, dict) else enumerate(names))
    with malformed(path, "class names"):
        if not all(str(number).isdecimal() for number, _ in numbered):
            raise ValueError("`names` must be a list, or give each class's number and its name")
        return {int(number): str(name).strip() for number, name in numbered}


def _class_files(root: Path, label_folders: Sequence[Path]) -> Iterator[Path]:
    """Where the classes may be named, nearest first. `root` may be a subfolder of the data set."""
    above = root.absolute().parent
    is_inner = above.name.lower() in (*_IMAGE_FOLDERS, "labels") or split_named(above.name)
    for folder in (
        root,
        *label_folders,
        child(root, "labels"),
        above,
        *[above.parent] * bool(is_inner),
    ):
        yield from (path for name in _CLASS_LISTS if (path := child(folder, name)).is_file())
        yield from children(folder, {".names"})
        yield from _descriptions(folder)


def _is_label_file(path: Path) -> bool:
    is_other = path.name.lower() in _CLASS_LISTS or path.name.lower().startswith("readme")
    return not is_other and not split_named(path.stem)


def _label_folder(images: Path) -> Path:
    """The same place under `labels/` as under `images/`, or else the nearest with label files."""
    parts = images.absolute().parts
    places = [child(images, "labels")]
    for at in (at for at, name in enumerate(parts) if name.lower() in _IMAGE_FOLDERS):
        top = child(Path(*parts[:at]), "labels")
        places = [child(top, *parts[at + 1 :]), top]
    for place in *places, images:
        if any(map(_is_label_file, children(place, {".txt"}))):
            return place
    return places[0]


def _label_files(images: Sequence[Path]) -> tuple[dict[Path, Path], list[Path]]:
    """Each image's label file if it has one, and the label files near them that have no image."""
    folders = defaultdict(list)
    for folder in dict.fromkeys(image.parent for image in images):
        folders[_label_folder(folder)].append(folder)
    found: dict[Path, Path] = {}
    orphans = []
    for labels, places in folders.items():
        files = children(labels, {".txt"})  # One with an image is its labels, whatever its name.
        index = NameIndex((path.stem, path) for path in files)
        near = [image for place in places for image in children(place, IMAGE_SUFFIXES)]
        pairs = {image: path for image in near if (path := index.find(image.name))}
        found |= pairs
        used = set(pairs.values())
        orphans += [path for path in files if path not in used and _is_label_file(path)]
    return {image: found[image] for image in images if image in found}, orphans


def _labels(
    path: Path,
    image: Path,
    rows: Sequence[Row],
    has_key_points: bool,
    names: Mapping[int, str],
    reading: Reading,
) -> Labels:
    width, height = upright_size(image)
    kept = []
    with malformed(path, "YOLO labels"):
        for box in (box_of(row, has_key_points) for row in rows):
            if names and box.kind not in names:
                raise ValueError(f"the class {box.kind} is not among its {len(names)} names")
            unnamed = Role.PERSON if box.kind == 0 and not names else None  # As COCO numbers them.
            if unnamed and reading.classes.wanted:
                unnamed = Role.BACKGROUND
            role = reading.classes.role(Class(names.get(box.kind), box.kind, unnamed))
            if role is not Role.BACKGROUND:
                pixels = box.left * width, box.top * height, box.width * width, box.height * height
                kept.append([*pixels, role is Role.IGNORED, 1])
        return Labels.of_rows(kept)


def _backgrounds_among(
    bare: list[Path],
    rows: Mapping[Path, list[Row]],
    has_orphans: bool,
    root: Path,
    reading: Reading,
) -> list[Path]:
    """The images with no label file if they hold nobody, and none if nobody labelled them."""
    if reading.unlisted or not bare:
        return bare if reading.unlisted == "empty" else []
    # A set that marks its empty images with empty files does not mark them by having none.
    # Training loses little with a few backgrounds, and much if it takes people for one.
    if (
        reading.split == "train"
        or has_orphans
        or not all(rows.values())
        or len(bare) > _MOST_BACKGROUNDS * (len(bare) + len(rows))
    ):
        note_unlabelled(root, bare, reading.notes, "; if they hold nobody, pass --unlisted empty")
        return []
    reading.notes.add(
        f"{root}: images with no label file are taken to hold nobody ({len(bare):,}): "
        f"{listing(path.name for path in bare)}; if they were not labelled, pass --unlisted skip"
    )
    return bare


class _Subset:
    """The images that some folders and lists name, and their label files."""

    def __init__(self, root: Path, places: Sequence[Path], description: Path | None = None) -> None:
        self._root = root
        self._description = description
        self._missing: dict[Path, list[str]] = defaultdict(list)
        images = (image for place in places for image in self._images_of(place))
        self.images = list(dict.fromkeys(images))
        self.files, self._orphans = _label_files(self.images)

    def _images_of(self, place: Path) -> Iterator[Path]:
        if place.is_dir():
            yield from descendants(place, IMAGE_SUFFIXES)
            return
        for entry in list_entries(place):
            image = _locate(entry, place.parent, self._root, child(self._root, "images"))
            if image and image.suffix.lower() in IMAGE_SUFFIXES:
                yield image
            else:
                self._missing[place].append(entry)

    def _name(self, image: Path) -> str:
        tops = child(self._root, "images"), self._root
        top = next((top for top in tops if image.is_relative_to(top)), image.parent)
        return image.relative_to(top).as_posix()

    def read(self, reading: Reading) -> Dataset:
        """The labels of the images."""
        for path, entries in self._missing.items():
            note_missing(path, entries, reading.notes)
        if self._orphans:
            reading.notes.add(
                f"{self._root}: label files with no image are left out ({len(self._orphans):,}): "
                f"{listing(path.name for path in self._orphans)}"
            )
        label_folders = list(dict.fromkeys(path.parent for path in self.files.values()))
        sources = [self._description] if self._description else []
        sources += _class_files(self._root, label_folders[:1])
        described = next((path for path in sources if _class_names(path)), None)
        names = _class_names(described) if described else {}
        for number, name in names.items():
            reading.classes.role(Class(name, number), boxes=0)
        rows = {image: read_rows(path) for image, path in self.files.items()}
        has_key_points = (described and "kpt_shape" in read_text(described)) or are_key_points(
            [row for some in rows.values() for row in some]
        )
        labels = {
            image: _labels(path, image, rows[image], bool(has_key_points), names, reading)
            for image, path in self.files.items()
        }
        bare = [image for image in self.images if image not in rows and image.parent.name != "neg"]
        empty = _backgrounds_among(bare, rows, bool(self._orphans), self._root, reading)
        labels |= dict.fromkeys(empty, NOBODY)
        clips = [
            Clip(Source(image, self._name(image)), {0: labels[image]})
            for image in self.images
            if image in labels
        ]
        return Dataset(clips, backgrounds(self._root), "plain")


def _refuse(message: str, reading: Reading) -> Dataset:
    raise InputError(message)


def description_parts(path: Path) -> list[Part]:
    """A part for each split that a description gives as folders or lists, unless it has no labels."""
    description = _read_description(path)
    root = path.parent
    stated = description.get("path")
    bases = [root, *filter(None, [_locate(stated, root) if isinstance(stated, str) else None])]
    parts = []
    lost = []
    for key, value in description.items():
        entries = [value] if isinstance(value, str) else value
        if not split_named(key) or not isinstance(entries, list) or value in ("", "null", "~", []):
            continue
        places = [_locate(str(entry), *bases) for entry in entries]
        if None in places:
            message = f"{path}: its {key} split, {entries[places.index(None)]}, is not there"
            # Exports name a test split whether or not they have one.
            lost += [Part(key, split_named(key), partial(_refuse, message))] * (key != "test")
        elif (subset := _Subset(root, list(filter(None, places)), path)).files:
            parts.append(Part(key, split_named(key), subset.read, subset.images))
    return parts + lost if parts else yolo_parts(root, path)


def described_parts(folder: Path) -> list[Part]:
    """The parts that a description in the folder gives, if it has one that names splits."""
    paths = [
        path
        for path in _descriptions(folder)
        if "names" in (description := _read_description(path)) or path.stem.lower() == "data"
        if any(map(split_named, description))
    ]
    paths = [path for path in paths if path.stem.lower() in ("data", "dataset")] or paths
    if len(paths) > 1:
        raise InputError(f"{listing(paths)}: each could describe the data; name one of them")
    return description_parts(paths[0]) if paths else []


def yolo_parts(folder: Path, description: Path | None = None) -> list[Part]:
    """The parts that lists or subfolders are named for, or else one of all the images."""
    images = next((path for name in _IMAGE_FOLDERS if (path := child(folder, name)).is_dir()), None)
    lists = [path for path in children(folder, {".txt"}) if split_named(path.stem)]
    subfolders = [path for path in children(images or folder) if path.is_dir()]
    if not images:  # CVAT's obj_train_data.
        subfolders = [path for path in subfolders if re.fullmatch(r"obj(_\w+_data)?", path.name)]
    choices = [lists, subfolders if any(split_mentioned(path.name) for path in subfolders) else []]
    for places in choices:
        subsets = {place: _Subset(folder, [place], description) for place in places}
        if parts := [
            Part(place.name, split_mentioned(place.stem), subset.read, subset.images)
            for place, subset in subsets.items()
            if subset.files
        ]:
            return parts
    labels = [
        path for path in descendants(child(folder, "labels"), {".txt"}) if _is_label_file(path)
    ]
    if images or labels or subfolders or children(folder, IMAGE_SUFFIXES):
        subset = _Subset(folder, [images or folder], description)
        if subset.files:
            return [Part(folder.name, None, subset.read, subset.images)]
    if not labels:
        return []
    read_rows(labels[0])  # If it is no YOLO file, that is the fault to report.
    message = f"{labels[0]}: YOLO labels need their image for its size, and it is missing"
    return [Part(folder.name, None, partial(_refuse, message))]
