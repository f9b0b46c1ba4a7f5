"""Reading a result file of any of the four formats."""

import json
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import torch

from ...boxes import Detections, from_xywh
from ...errors import InputError
from ..frame_rows import boxes_by_frame
from ..text import malformed, read_table, read_text
from .coco import PERSON
from .rows import JSONL_VERSION

_CALTECH_COLUMNS = 6


class Results(NamedTuple):
    """One source's detections by frame, and whether frames with no people are among them."""

    frames: Mapping[int, Detections]
    lists_every_frame: bool


def _detections(boxes: Any, scores: Any) -> Detections:
    found = Detections(
        torch.tensor(boxes, dtype=torch.float64).reshape(-1, 4),
        torch.tensor(scores, dtype=torch.float64),
    )
    if not (found.boxes.isfinite().all() and found.scores.isfinite().all()):
        raise ValueError("a box or a score is not a finite number")
    return found


def _read_jsonl(path: Path) -> Results:
    frames = {}
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if line.strip():
            with malformed(path, f"JSON Lines results (line {number})"):
                record = json.loads(line)
                if record.get("version", JSONL_VERSION) != JSONL_VERSION:
                    raise ValueError(f"format {record['version']!r} is newer than this release")
                if int(record["frame"]) in frames:
                    raise ValueError(f"frame {record['frame']} is listed twice")
                frames[int(record["frame"])] = _detections(record["boxes"], record["scores"])
    return Results(frames, bool(frames))


def _read_rows(path: Path) -> Results:
    """Caltech's six columns, or MOT's seven or more, which have an id before the box."""
    table = read_table(path, _CALTECH_COLUMNS)
    rows = boxes_by_frame(table, 1 if table.shape[1] == _CALTECH_COLUMNS else 2, path)
    return Results(
        {frame: Detections(boxes, rest[:, 0]) for frame, (boxes, rest) in rows.items()}, False
    )


def read_results(path: Path) -> Results:
    """A `.jsonl` file, or a table in MOT's or Caltech's format."""
    return _read_jsonl(path) if path.suffix.lower() == ".jsonl" else _read_rows(path)


def read_coco_results(path: Path, names_by_id: Mapping[Any, str]) -> dict[str, Results]:
    """By source name, from a data set file or from a bare list, which needs the labels' image ids."""
    with malformed(path, "COCO results"):
        content = json.loads(read_text(path))
        if isinstance(content, list):
            if not names_by_id:
                raise InputError(
                    f"{path}: a bare list of COCO results can only be scored on COCO labels"
                )
            images = [{"id": image, "file_name": name} for image, name in names_by_id.items()]
            content = {"images": images, "annotations": content}
        entries: dict[Any, list[Any]] = {image["id"]: [] for image in content["images"]}
        for entry in content["annotations"]:
            if entry["image_id"] not in entries:
                raise ValueError(f"no image has the id {entry['image_id']!r}")
            if entry.get("category_id", PERSON) == PERSON:
                entries[entry["image_id"]].append(entry)
        sources: dict[str, dict[int, Detections]] = defaultdict(dict)
        for image in content["images"]:
            own = entries[image["id"]]
            found = _detections([entry["bbox"] for entry in own], [entry["score"] for entry in own])
            sources[image["file_name"]][image.get("frame", 0)] = Detections(
                from_xywh(found.boxes), found.scores
            )
    return {name: Results(frames, True) for name, frames in sources.items()}
