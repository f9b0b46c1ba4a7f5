"""One source's results, whichever format they came from."""

from array import array
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from ...boxes import Detections
from ..frame_rows import check_boxes, rows_by_frame, usable_ids
from ..text import as_number

_LAST_FRAME = 2**40  # Every frame has a line here, so a large number costs nothing.


def stated_size(record: Mapping[str, Any]) -> tuple[int, int] | None:
    """A JSON object's width and height, if it has them."""
    width, height = (int(as_number(record.get(side) or 0, side)) for side in ("width", "height"))
    return (width, height) if width > 0 and height > 0 else None


@dataclass(frozen=True, eq=False)
class Results:
    """Every box of a source, in columns, and what is known of the search that found them."""

    numbers: NDArray  # int64 (N,): each box's frame
    boxes: NDArray  # float64 (N, 4), zero-based xyxy
    scores: NDArray  # float64 (N,)
    ids: NDArray | None = None  # int64 (N,)
    searched: NDArray | None = None  # The frames, rising. A table of boxes does not say.
    times: Mapping[int, float] = field(default_factory=dict)  # By frame, where they are known.
    size: tuple[int, int] | None = None  # Width and height.
    threshold: float | None = None  # -inf if there was none, and None if it is not known.
    source: Path | None = None
    pixel_aspect: float | None = None  # A stored pixel's width over its height.
    resized: NDArray | None = None  # (K, 3): each frame at which the size changes, and the new one.

    @classmethod
    def of_frames(cls, frames: Mapping[int, Detections]) -> Results:
        """From the detections of each frame that was searched."""
        builder = ResultsBuilder()
        for number, found in frames.items():
            ids = None if found.ids is None else found.ids.tolist()
            builder.add(number, found.boxes.tolist(), found.scores.tolist(), ids)
        return builder.finish()

    def from_score(self, threshold: float) -> Results:
        """The same search, with only the boxes that score at least `threshold`."""
        kept = self.scores >= threshold
        return replace(
            self,
            numbers=self.numbers[kept],
            boxes=self.boxes[kept],
            scores=self.scores[kept],
            ids=None if self.ids is None else self.ids[kept],
            threshold=threshold,
        )

    def boxes_at_first_size(self) -> NDArray:
        """`(N, 4)`, as they lie in a player's window, which stays as it is if the video's size changes."""
        if self.resized is None or self.size is None:
            return self.boxes
        sizes = np.array([self.size, *self.resized[:, 1:]])
        scales = sizes[0] / sizes[self.resized[:, 0].searchsorted(self.numbers, "right")]
        return self.boxes * np.tile(scales, 2)

    @cached_property
    def _rows(self) -> dict[int, NDArray]:
        return rows_by_frame(self.numbers)

    @cached_property
    def _nobody(self) -> Detections:
        return self._detections(np.empty(0, np.int64))

    def _detections(self, rows: NDArray) -> Detections:
        ids = None if self.ids is None else torch.from_numpy(self.ids[rows])
        return Detections(
            torch.from_numpy(self.boxes[rows]), torch.from_numpy(self.scores[rows]), ids
        )

    def __getitem__(self, frame: int) -> Detections:
        return self._detections(self._rows[frame]) if frame in self._rows else self._nobody


class ResultsBuilder:
    """Gathers the frames of a format that lists them all, without keeping Python's numbers."""

    def __init__(self) -> None:
        self._counts: dict[int, int] = {}
        self._times: dict[int, float] = {}
        self._boxes = array("d")
        self._scores = array("d")
        self._ids = array("d")
        self._has_ids = False

    def add(
        self, frame: int, boxes: Any, scores: Any, ids: Any = None, time: float | None = None
    ) -> None:
        """Add one frame's lists. A fault is a `ValueError`, for `malformed` to report."""
        if frame in self._counts:
            raise ValueError(f"frame {frame} is listed twice")
        if not 0 <= frame <= _LAST_FRAME:
            raise ValueError(f"{frame} is not a frame from 0 to {_LAST_FRAME:,}")
        try:
            is_sound = len(boxes) == len(scores) and set(map(len, boxes)) <= {4}
            is_sound &= ids is None or len(ids) == len(boxes)
            self._boxes.extend(chain.from_iterable(boxes))
            self._scores.extend(scores)
            self._ids.extend([-1] * len(boxes) if ids is None else ids)
        except TypeError:
            is_sound = False
        if not is_sound:
            raise ValueError("each box needs four numbers and a score, and an id if there are ids")
        self._has_ids |= ids is not None
        self._counts[frame] = len(boxes)
        if time is not None:
            self._times[frame] = time

    def finish(self, size: tuple[int, int] | None = None) -> Results:
        """The frames that were added, checked."""
        frames = np.array(list(self._counts), np.int64)
        numbers = frames.repeat(list(self._counts.values()))
        boxes = np.array(self._boxes).reshape(-1, 4)
        scores = np.array(self._scores)
        check_boxes(boxes, max(self._counts.values(), default=0))
        if not np.isfinite(scores).all():
            raise ValueError("a score is not a finite number")
        ids = usable_ids(numbers, np.array(self._ids)) if self._has_ids else None
        searched = np.sort(frames) if len(frames) else None
        return Results(numbers, boxes, scores, ids, searched, self._times, size)
