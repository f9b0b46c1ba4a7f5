"""COCO JSON, and CityPersons' variant of it."""

import json
from pathlib import Path
from typing import Any

from ...errors import InputError
from ..text import malformed, read_text
from .model import LOOKALIKES, PEOPLE, Clip, Dataset, Labels
from .stills import Pictures, backgrounds, label_files

_SPLIT_NAMES = {"train": ["train"], "test": ["val", "test"]}


def _choose(paths: list[Path], split: str) -> Path:
    for word in "instances", *_SPLIT_NAMES[split]:
        paths = [path for path in paths if word in path.name.lower()] or paths
    if len(paths) > 1:
        raise InputError(
            f"{paths[0]} and {paths[1].name} could both be the labels; name one of them"
        )
    return paths[0]


def read_coco_file(path: Path) -> Dataset:
    """The images lie anywhere below the file's folder, or beside it if that is `annotations/`."""
    folder = path.parent.parent if path.parent.name.lower() == "annotations" else path.parent
    with malformed(path, "COCO labels"):
        content = json.loads(read_text(path))
        names = {entry["id"]: entry["name"].strip().lower() for entry in content["categories"]}
        if not PEOPLE & set(names.values()):
            raise ValueError("no category is named person or pedestrian")
        rows: dict[Any, list[list[float]]] = {image["id"]: [] for image in content["images"]}
        for entry in content["annotations"]:
            if entry["image_id"] not in rows:
                raise ValueError(f"no image has the id {entry['image_id']!r}")
            if (name := names.get(entry["category_id"])) in PEOPLE | LOOKALIKES:
                ignore = name in LOOKALIKES or any(
                    int(entry.get(flag) or 0) for flag in ("ignore", "iscrowd")
                )
                rows[entry["image_id"]].append([*entry["bbox"], ignore, entry.get("vis_ratio", 1)])
        pictures = Pictures(folder)
        clips = [
            Clip(
                pictures.find(image.get("im_name") or image["file_name"]),
                {0: Labels.of_rows(rows[image["id"]])},
                image["id"],
            )
            for image in content["images"]
        ]
    has_visibility = any("vis_ratio" in entry for entry in content["annotations"])
    return Dataset(clips, backgrounds(folder), "citypersons" if has_visibility else "plain")


def read_coco(folder: Path, split: str) -> Dataset | None:
    """None if the folder has another layout."""
    paths = label_files(folder, ".json", "annotations")
    return read_coco_file(_choose(paths, split)) if paths else None
