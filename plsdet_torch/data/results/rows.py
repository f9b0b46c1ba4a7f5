"""The text that each result format holds for one frame."""

import json
from collections.abc import Callable
from typing import Literal, NamedTuple

from ...boxes import Detections, to_xywh
from ..frame_rows import ORIGIN
from ..frames import Frame

FormatName = Literal["jsonl", "mot", "coco", "caltech"]
JSONL_VERSION = 1


def _score(value: float) -> float:
    return float(f"{value:.7g}")  # What float32 holds.


def _jsonl(frame: Frame, found: Detections) -> str:
    record = {
        "version": JSONL_VERSION,
        "frame": frame.number,
        "time": None if frame.time is None else round(frame.time, 6),
        "width": frame.pixels.shape[2],
        "height": frame.pixels.shape[1],
        "boxes": [[round(side, 2) for side in box] for box in found.boxes.tolist()],
        "scores": [_score(score) for score in found.scores.tolist()],
    }
    return json.dumps(record) + "\n"


def _table(template: str) -> Callable[[Frame, Detections], str]:
    def rows(frame: Frame, found: Detections) -> str:
        boxes = (
            ",".join(f"{side:.2f}" for side in box)
            for box in to_xywh(found.boxes + ORIGIN).tolist()
        )
        return "".join(
            template.format(frame=frame.number + ORIGIN, box=box, score=_score(score))
            for box, score in zip(boxes, found.scores.tolist(), strict=True)
        )

    return rows


class Format(NamedTuple):
    """A result file's suffix, and its text for one frame."""

    suffix: str
    rows: Callable[[Frame, Detections], str]


FORMATS: dict[FormatName, Format] = {
    "jsonl": Format(".jsonl", _jsonl),
    "mot": Format(".txt", _table("{frame},-1,{box},{score},-1,-1,-1\n")),
    "caltech": Format(".txt", _table("{frame},{box},{score}\n")),
    # COCO is one file for a whole run. It is assembled at the end from each source's JSON Lines.
    "coco": Format(".jsonl", _jsonl),
}
