"""COCO JSON, and CityPersons' variant of it."""

import json
from functools import partial
from pathlib import Path
from typing import Any

from ...errors import InputError
from ..folders import child, children
from ..text import as_box, as_flag, as_number, as_objects, listing, malformed, read_text
from .classes import Class, Role
from .model import Clip, Dataset, Labels
from .splits import Part, Reading, split_mentioned, split_named
from .stills import Pictures, backgrounds, check_stated_size, label_files


def id_key(value: object) -> str:
    """An image's or a category's id, the same whether it is written `1`, `1.0` or `"1"`."""
    return str(value).strip().removesuffix(".0")


def categories(content: object) -> dict[str, Class]:
    """A file's categories, by `id_key`."""
    return {
        id_key(entry["id"]): Class(str(entry["name"]).strip(), entry["id"])
        for entry in as_objects(content, "categories")
    }


def image_name(image: dict[str, Any]) -> str:
    """The file that an entry of `images` stands for."""
    name = image.get("im_name") or image["file_name"]
    if not isinstance(name, str) or not name:
        raise ValueError(f"the image with the id {image.get('id')!r} has no file_name")
    return name


def annotations_by_image(content: object) -> list[tuple[dict[str, Any], list[dict[str, Any]]]]:
    """Each entry of `images`, with its entries of `annotations`."""
    images: dict[str, tuple[dict[str, Any], list[dict[str, Any]]]] = {}
    for image in as_objects(content, "images"):
        if id_key(image["id"]) in images:
            raise ValueError(f"two images have the id {image['id']!r}")
        images[id_key(image["id"])] = image, []
    for entry in as_objects(content, "annotations"):
        if id_key(entry["image_id"]) not in images:
            raise ValueError(f"no image has the id {entry['image_id']!r}")
        images[id_key(entry["image_id"])][1].append(entry)
    return list(images.values())


def _labels(entries: list[dict[str, Any]], kinds: dict[str, Class], reading: Reading) -> Labels:
    rows = []
    for entry in entries:
        kind = kinds.get(id_key(entry["category_id"]))
        if kind is None:
            raise ValueError(f"no category has the id {entry['category_id']!r}")
        role = reading.classes.role(kind)
        if role is not Role.BACKGROUND:
            flagged = any(as_flag(entry.get(flag), flag) for flag in ("ignore", "iscrowd"))
            visibility = as_number(entry.get("vis_ratio", 1), "vis_ratio")
            rows.append(
                [*as_box(entry["bbox"], "bbox"), flagged or role is Role.IGNORED, visibility]
            )
    return Labels.of_rows(rows)


def _image_folder(path: Path, root: Path) -> Path:
    """The folder that is named for the file's subset, as `images/val` is for `instances_val.json`."""
    stem = path.stem.lower()
    split = split_mentioned(stem)
    folders = [entry for place in (child(root, "images"), root) for entry in children(place)]
    named = [entry for entry in folders if f"_{stem}".endswith(f"_{entry.name.lower()}")]
    alike = [entry for entry in folders if split and split_named(entry.name) == split]
    candidates = [entry for entry in named or alike if entry.is_dir() and entry != path.parent]
    return candidates[0] if len(candidates) == 1 else root


def _read(path: Path, reading: Reading) -> Dataset:
    """The images lie anywhere below the file's folder, or beside it if that is `annotations/`."""
    root = path.parent.parent if path.parent.name.lower() == "annotations" else path.parent
    pictures = Pictures(_image_folder(path, root), root)
    clips = []
    has_visibility = False
    with malformed(path, "COCO labels"):
        content = json.loads(read_text(path))
        kinds = categories(content)
        for kind in kinds.values():
            reading.classes.role(kind, boxes=0)
        for image, entries in annotations_by_image(content):
            source = pictures.find(image_name(image))
            size = (as_number(image.get(side) or 0, side) for side in ("width", "height"))
            check_stated_size(path, source.path, *size)
            clips.append(Clip(source, {0: _labels(entries, kinds, reading)}, image["id"]))
            has_visibility |= any("vis_ratio" in entry for entry in entries)
    return Dataset(clips, backgrounds(root), "citypersons" if has_visibility else "plain")


def coco_file_parts(path: Path) -> list[Part]:
    """A file that is named outright is used, whichever split it is."""
    return [Part(path.name, None, partial(_read, path))]


def _read_only_one(paths: list[Path], reading: Reading) -> Dataset:
    if len(paths) > 1:
        raise InputError(f"{listing(paths)}: each could be the labels; name one of them")
    return _read(paths[0], reading)


def coco_files(folder: Path) -> list[Path]:
    """The JSON files that may be a folder's labels. COCO's captions and key points are not."""
    paths = label_files(folder, ".json", "annotations")
    return [path for path in paths if "instances" in path.name.lower()] or paths


def coco_parts(folder: Path) -> list[Part]:
    """A part for each split that the files' names mention."""
    paths = coco_files(folder)
    groups = {
        split: [path for path in paths if split_mentioned(path.stem) == split]
        for split in dict.fromkeys(split_mentioned(path.stem) for path in paths)
    }
    return [
        Part(group[0].name, split, partial(_read_only_one, group))
        for split, group in groups.items()
    ]
