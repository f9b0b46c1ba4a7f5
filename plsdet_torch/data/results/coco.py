"""One COCO data set file for a whole run, written without holding the run in memory."""

import json
import logging
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from ...errors import InputError
from ..labels.classes import Classes, Role
from ..labels.coco import categories, coco_files, image_name
from ..labels.splits import split_mentioned
from ..names import NameIndex
from ..sources import Source
from ..text import as_objects, malformed, read_text

COCO_FILE = "coco.json"
PERSON = 1
_INFO = {"description": "plsdet detections"}

Parts = Sequence[tuple[Source, Path]]

log = logging.getLogger(__name__)


class _Ids(NamedTuple):
    images: Mapping[Source, int | str]  # If empty, frames are numbered in order.
    category: int | str = PERSON


def _labels_ids(labels: Path, sources: Sequence[Source]) -> _Ids:
    with malformed(labels, "COCO labels"):
        content = json.loads(read_text(labels))
        entries = as_objects(content, "images")
        if content.get("info") == _INFO:
            raise ValueError("it holds detections")
        index = NameIndex((image_name(image), [image["id"]]) for image in entries)
        kinds = list(categories(content).values())
    images = {}
    for source in sources:
        name = source.path.absolute().as_posix()
        found = (index.find(name) or index.find_moved(name)) if source.is_still else None
        if not found:
            raise InputError(f"{labels}: has no image {source.name}, so it gives no id for it")
        images[source] = found[0]
    if len(set(images.values())) < len(images):
        raise InputError(f"{labels}: has one entry for several images of the same name")
    people = [kind for kind in kinds if Classes().role(kind) is Role.PERSON]
    used = {str(entry.get("category_id")) for entry in content.get("annotations") or ()}
    only = [kind for kind in kinds if {str(kind.number)} == used]
    category = next((kind.number for kind in people + only), None)
    return _Ids(images, PERSON if category is None else category)


def _labels_near(folder: Path) -> Iterator[Path]:
    """The COCO files in a folder of images or just above it, but not those of another split."""
    split = split_mentioned(folder.name)
    places = [folder, folder.parent, *([folder.parent.parent] * (folder.parent.name == "images"))]
    for place in places:
        paths = coco_files(place)
        named = [path for path in paths if split_mentioned(path.stem) == split]
        yield from named or (path for path in paths if not split or not split_mentioned(path.stem))


def _choose_ids(sources: Sequence[Source], labels: Path | None) -> _Ids:
    """The labels' ids, or else as in COCO itself the files' numbers, if all have distinct ones."""
    if labels:
        return _labels_ids(labels, sources)
    if not sources or not all(source.is_still for source in sources):
        return _Ids({})
    folder = Path(os.path.commonpath([source.path.absolute().parent for source in sources]))
    for path in _labels_near(folder):
        with suppress(InputError):  # It is some other JSON file, or the labels of other images.
            ids = _labels_ids(path, sources)
            log.info("%s has the image and category ids of %s", COCO_FILE, path)
            return ids
    numbers = {source: int(source.path.stem) for source in sources if source.path.stem.isdecimal()}
    return _Ids(numbers if len(set(numbers.values())) == len(sources) else {})


def _frames(parts: Parts, ids: _Ids) -> Iterator[tuple[int | str, Source, dict[str, Any]]]:
    position = 0
    for source, path in parts:
        with path.open() as lines:
            for line in lines:
                position += 1
                yield ids.images.get(source, position), source, json.loads(line)


def _images(parts: Parts, ids: _Ids) -> Iterator[dict[str, Any]]:
    for image, source, record in _frames(parts, ids):
        fields = ["width", "height"] if source.is_still else ["width", "height", "frame", "time"]
        yield {"id": image, "file_name": source.name} | {name: record[name] for name in fields}


def _annotations(parts: Parts, ids: _Ids) -> Iterator[dict[str, Any]]:
    number = 0
    for image, _, record in _frames(parts, ids):
        for index, (left, top, right, bottom) in enumerate(record["boxes"]):
            number += 1
            width = round(right - left, 2)
            height = round(bottom - top, 2)
            yield {
                "id": number,
                "image_id": image,
                "category_id": ids.category,
                "bbox": [left, top, width, height],
                "area": round(width * height, 2),
                "iscrowd": 0,
                "score": record["scores"][index],
            } | ({"track_id": record["ids"][index]} if "ids" in record else {})


def _write_list(file: TextIO, name: str, items: Iterable[dict[str, Any]]) -> None:
    file.write(f',\n"{name}": [')
    file.writelines(
        f"{',' if index else ''}\n{json.dumps(item)}" for index, item in enumerate(items)
    )
    file.write("]")


def write_coco(path: Path, parts: Parts, labels: Path | None = None) -> None:
    """Join sources and their JSON Lines results, with the ids of `labels` or of labels near them."""
    ids = _choose_ids([source for source, _ in parts], labels)
    with path.open("w") as file:
        file.write(f'{{"info": {json.dumps(_INFO)}')
        _write_list(file, "categories", [{"id": ids.category, "name": "person"}])
        _write_list(file, "images", _images(parts, ids))
        _write_list(file, "annotations", _annotations(parts, ids))
        file.write("}\n")
