"""The text that each result format holds for one frame."""

import json
from collections.abc import Callable
from functools import partial
from typing import Literal, NamedTuple

from torch import Tensor

from ...boxes import Detections, to_xywh
from ..frame_rows import CSV_COLUMNS, ORIGIN
from ..frames import Frame

FormatName = Literal["jsonl", "mot", "coco", "caltech", "csv"]
JSONL_VERSION = 1
# ultralytics insists on a validation split, and detections that nobody has corrected are none.
YOLO_DESCRIPTION = "train: images/train\nval: images/train\nnames:\n  0: person\n"
_NO_ID = -1  # As in MOTChallenge's detection files.


def _score(value: float) -> float:
    return float(f"{value:.7g}")  # What float32 holds.


def _time(frame: Frame) -> float | None:
    return None if frame.time is None else round(frame.time, 6)


def _jsonl(frame: Frame, found: Detections) -> str:
    width, height = frame.size
    record = {
        "version": JSONL_VERSION,
        "frame": frame.number,
        "time": _time(frame),
        "width": width,
        "height": height,
        "boxes": [[round(side, 2) for side in box] for box in found.boxes.tolist()],
        "scores": [_score(score) for score in found.scores.tolist()],
    }
    ids = {} if found.ids is None else {"ids": found.ids.tolist()}
    return json.dumps(record | ids) + "\n"


def _rows(template: str, boxes: Tensor, found: Detections, no_id: object, **fixed: object) -> str:
    ids = [no_id] * len(found) if found.ids is None else found.ids.tolist()
    return "".join(
        template.format(
            box=",".join(f"{side:.2f}" for side in box), score=_score(score), id=person, **fixed
        )
        for box, score, person in zip(boxes.tolist(), found.scores.tolist(), ids, strict=True)
    )


def _benchmark_rows(template: str, frame: Frame, found: Detections) -> str:
    boxes = to_xywh(found.boxes + ORIGIN)
    return _rows(template, boxes, found, _NO_ID, frame=frame.number + ORIGIN)


def _csv(frame: Frame, found: Detections) -> str:
    time = "" if frame.time is None else _time(frame)
    template = "{frame},{time},{id},{box},{score}\n"
    return _rows(template, found.boxes, found, "", frame=frame.number, time=time)


def yolo_rows(frame: Frame, found: Detections) -> str:
    """Labels of class 0: the centre and size of what lies inside the image, as shares of it."""
    shares = (found.boxes.double() / found.boxes.new_tensor(frame.size * 2)).clamp(0, 1)
    # One digit coarser than what is printed, so that no printed box reaches past the edge.
    corners = shares.round(decimals=5).tolist()
    return "".join(
        f"0 {(left + right) / 2:.6f} {(top + bottom) / 2:.6f} {right - left:.6f} {bottom - top:.6f}\n"
        for left, top, right, bottom in corners
        if right > left and bottom > top
    )


class Format(NamedTuple):
    """A result file's suffix, its text for one frame, and the text with which it starts."""

    suffix: str
    rows: Callable[[Frame, Detections], str]
    header: str = ""


FORMATS: dict[FormatName, Format] = {
    "jsonl": Format(".jsonl", _jsonl),
    "mot": Format(".txt", partial(_benchmark_rows, "{frame},{id},{box},{score},-1,-1,-1\n")),
    "caltech": Format(".txt", partial(_benchmark_rows, "{frame},{box},{score}\n")),
    "csv": Format(".csv", _csv, ",".join(CSV_COLUMNS) + "\n"),
    # COCO is one file for a whole run. It is assembled at the end from each source's JSON Lines.
    "coco": Format(".jsonl", _jsonl),
}
