"""Reading a result file of any format."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import InputError
from ..folders import descendants
from ..frame_rows import MOT_COLUMNS, BoxTable, usable_ids
from ..labels import Dataset
from ..labels.classes import Class, Classes, Role
from ..labels.coco import annotations_by_image, categories, id_key, image_name
from ..sources import MEDIA_SUFFIXES
from ..tables import Table
from ..text import Notes, as_box, as_number, listing, malformed, read_text
from .coco import COCO_FILE, PERSON
from .model import Results, ResultsBuilder, stated_size
from .record import SUMMARY
from .rows import JSONL_VERSION

COUNTS_FILE = "counts.csv"  # It may be written among the results, and is none of them.
_CALTECH_COLUMNS = "frame", "left", "top", "width", "height", "score"
_UPRIGHT = 1, 6  # The usual person's height is within these multiples of their width.


def result_files(place: Path) -> list[Path]:
    """A file, or the result files below a folder."""
    if not place.exists():
        raise InputError(f"{place}: no such file or folder")
    if not place.is_dir():
        if place.suffix.lower() in MEDIA_SUFFIXES:
            raise InputError(
                f"{place}: not a result file; make those with `plsdet track` or `detect`"
            )
        return [place]
    candidates = descendants(place, {".jsonl", ".txt", ".csv", ".json"})
    paths = [path for path in candidates if path.name != COUNTS_FILE]
    has_tables = any(not is_coco(path) for path in paths)
    return [
        path
        for path in paths
        if not is_coco(path)
        or path.name == COCO_FILE
        or not (has_tables or path.name.startswith(SUMMARY))
    ]


def is_coco(path: Path) -> bool:
    """Whether a result file holds many sources."""
    return path.suffix.lower() == ".json"


def _frame_and_time(record: Mapping[str, Any]) -> tuple[int, float | None]:
    frame = as_number(record.get("frame", 0), "frame")
    if frame % 1:
        raise ValueError(f"frame must be a whole number, not {frame:g}")
    return int(frame), None if record.get("time") is None else as_number(record["time"], "time")


def _read_jsonl(path: Path) -> Results:
    builder = ResultsBuilder()
    size = None
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if line.strip():
            with malformed(path, f"JSON Lines results (line {number})"):
                record = json.loads(line)
                if not isinstance(record, dict) or "frame" not in record:
                    raise ValueError("expected an object with frame, boxes and scores")
                if record.get("version", JSONL_VERSION) != JSONL_VERSION:
                    raise ValueError(f"format {record['version']!r} is newer than this release")
                frame, time = _frame_and_time(record)
                builder.add(frame, record["boxes"], record["scores"], record.get("ids"), time)
                size = size or stated_size(record)
    with malformed(path, "JSON Lines results"):
        return builder.finish(size)


def _layout(table: Table) -> Sequence[str]:
    """Six columns are Caltech's, or MOT's without the score: whichever makes the boxes people."""
    if table.width() != len(_CALTECH_COLUMNS):
        return MOT_COLUMNS

    def are_upright(width_column: int) -> bool:
        widths = table.numbers(width_column)
        heights = table.numbers(width_column + 1)
        return bool(_UPRIGHT[0] <= np.median(heights / widths.clip(1e-9)) <= _UPRIGHT[1])

    ids = table.numbers(1)
    if (ids % 1).any() or (ids < -1).any() or not are_upright(MOT_COLUMNS.index("width")):
        return _CALTECH_COLUMNS
    if (ids == -1).all() or not are_upright(_CALTECH_COLUMNS.index("width")):
        return MOT_COLUMNS
    raise InputError(
        f"{table.path}: its six columns may be {','.join(_CALTECH_COLUMNS)} or "
        f"{','.join(MOT_COLUMNS[:-1])}; put the right one of those above them as a header"
    )


def _people_among(kinds: Iterable[Class], known: Mapping[Class, Role], path: Path) -> set[Class]:
    """Which of a result file's classes are people: by name, or else as the labels number them."""
    kinds = set(kinds)
    people = [kind for kind, role in known.items() if role is Role.PERSON]
    names = Classes(["person", "pedestrian", "human", *(kind.name for kind in people if kind.name)])
    numbers = {id_key(kind.number) for kind in people if kind.number is not None} or {str(PERSON)}
    chosen = {
        kind
        for kind in kinds
        if (
            names.role(Class(kind.name)) is Role.PERSON
            if kind.name
            else id_key(kind.number) in numbers
        )
    }
    if chosen or not kinds:
        return chosen
    # A detector of one class may give it any number that does not mean something else.
    first, *others = kinds
    if not (others or first.name or id_key(first.number) in {id_key(k.number) for k in known}):
        return kinds
    raise InputError(
        f"{path}: none of its classes ({listing(sorted(map(str, kinds)))}) is the labels' "
        f"class of people ({listing(people) or 'person'})"
    )


def _read_table(path: Path, known: Mapping[Class, Role], notes: Notes) -> Results:
    rows = BoxTable(path, _layout)
    scores = rows.numbers("score")
    if scores is None:
        scores = np.ones(len(rows.frames))
        notes.add(f"{path}: has no scores, so every box counts alike")
    kept = np.ones(len(scores), bool)
    if values := rows.classes():
        kinds = {v: Class(v) if isinstance(v, str) else Class(None, v) for v in set(values)}
        if len(kinds) > 1 or isinstance(values[0], str):
            if isinstance(values[0], int) and 0 in kinds and not any(k.number == 0 for k in known):
                known = {Class(None, 0): Role.PERSON}  # Detectors trained on COCO number from 0.
            people = _people_among(kinds.values(), known, path)
            kept = np.array([kinds[value] in people for value in values])
    ids = rows.numbers("id")
    ids = None if ids is None or not len(ids) else usable_ids(rows.frames[kept], ids[kept])
    times = rows.numbers("time")
    by_frame = {} if times is None else dict(zip(rows.frames.tolist(), times.tolist(), strict=True))
    return Results(rows.frames[kept], rows.boxes[kept], scores[kept], ids, times=by_frame)


def read_results(path: Path, dataset: Dataset | None = None, notes: Notes | None = None) -> Results:
    """A `.jsonl` file, or a table. `dataset` says what the numbers in a class column mean."""
    if path.suffix.lower() == ".jsonl":
        return _read_jsonl(path)
    return _read_table(
        path, dataset.classes if dataset else {}, Notes() if notes is None else notes
    )


def _as_data_set(content: Any, path: Path, dataset: Dataset | None) -> Any:
    """A bare list of results takes its images from the labels."""
    if not isinstance(content, list):
        return content
    clips = [clip for clip in dataset.clips if clip.image_id is not None] if dataset else []
    if not clips:
        raise InputError(f"{path}: a bare list of COCO results can only be scored on COCO labels")
    images = [{"id": clip.image_id, "file_name": clip.source.name} for clip in clips]
    return {"images": images, "annotations": content}


def read_coco_results(path: Path, dataset: Dataset | None = None) -> dict[str, Results]:
    """By source name, from a data set file or from a bare list, which needs the labels' image ids."""
    with malformed(path, "COCO results"):
        content = _as_data_set(json.loads(read_text(path)), path, dataset)
        images = annotations_by_image(content)
        declared = categories(content) if "categories" in content else {}
        used = {id_key(entry.get("category_id")) for entry in content["annotations"]} - {"None"}
        kinds = {key: declared.get(key, Class(None, key)) for key in used}
        chosen = _people_among(kinds.values(), dataset.classes if dataset else {}, path)
        people = {"None", *(key for key, kind in kinds.items() if kind in chosen)}
        has_ids = any("track_id" in entry for entry in content["annotations"])
        builders: dict[str, ResultsBuilder] = defaultdict(ResultsBuilder)
        sizes = {}
        for image, entries in images:
            entries = [entry for entry in entries if id_key(entry.get("category_id")) in people]
            boxes = (as_box(entry["bbox"], "bbox") for entry in entries)
            frame, time = _frame_and_time(image)
            builders[image_name(image)].add(
                frame,
                [[left, top, left + width, top + height] for left, top, width, height in boxes],
                [as_number(entry["score"], "score") for entry in entries],
                [entry.get("track_id", -1) for entry in entries] if has_ids else None,
                time,
            )
            sizes[image_name(image)] = stated_size(image)
        return {name: builder.finish(sizes[name]) for name, builder in builders.items()}
