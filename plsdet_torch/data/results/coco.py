"""One COCO data set file for a whole run, written without holding the run in memory."""

import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TextIO

from ..sources import Source

COCO_FILE = "coco.json"
PERSON = 1


def _frames(parts: Sequence[tuple[Source, Path]]) -> Iterator[tuple[int, Source, dict[str, Any]]]:
    """Each frame's image id: as in COCO itself its file's number, if all have distinct ones."""
    stems = [source.path.stem if source.is_still else "" for source, _ in parts]
    numbered = len({int(stem) for stem in stems if stem.isdecimal()}) == len(parts)
    position = 0
    for source, path in parts:
        with path.open() as lines:
            for line in lines:
                position += 1
                yield int(source.path.stem) if numbered else position, source, json.loads(line)


def _images(parts: Sequence[tuple[Source, Path]]) -> Iterator[dict[str, Any]]:
    for image, source, record in _frames(parts):
        fields = ["width", "height"] if source.is_still else ["width", "height", "frame", "time"]
        yield {"id": image, "file_name": source.name} | {name: record[name] for name in fields}


def _annotations(parts: Sequence[tuple[Source, Path]]) -> Iterator[dict[str, Any]]:
    number = 0
    for image, _, record in _frames(parts):
        for (left, top, right, bottom), score in zip(
            record["boxes"], record["scores"], strict=True
        ):
            number, width, height = number + 1, round(right - left, 2), round(bottom - top, 2)
            yield {
                "id": number,
                "image_id": image,
                "category_id": PERSON,
                "bbox": [left, top, width, height],
                "area": round(width * height, 2),
                "iscrowd": 0,
                "score": score,
            }


def _write_list(file: TextIO, name: str, items: Iterable[dict[str, Any]]) -> None:
    file.write(f',\n"{name}": [')
    file.writelines(
        f"{',' if index else ''}\n{json.dumps(item)}" for index, item in enumerate(items)
    )
    file.write("]")


def write_coco(path: Path, parts: Sequence[tuple[Source, Path]]) -> None:
    """Join sources and their JSON Lines results."""
    with path.open("w") as file:
        file.write('{"info": {"description": "plsdet detections"}')
        _write_list(file, "categories", [{"id": PERSON, "name": "person"}])
        _write_list(file, "images", _images(parts))
        _write_list(file, "annotations", _annotations(parts))
        file.write("}\n")
