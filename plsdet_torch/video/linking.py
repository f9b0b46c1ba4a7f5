"""Joining what was seen into tracks, and giving them ids. It goes in order, and needs no pixels."""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..backend.dispatch import cpu_kernel
from .matching import find_predecessors
from .paths import BOX, FRAME, SCORE, TRACK, trace
from .settings import TIME_TOLERANCE, TrackSettings
from .spans import Seen, Span
from .timeline import CAMERA, CLOCK, extended, no_frames
from .tracks import TIME, Tracks, merged, no_tracks, with_boxes

# A new box continues a track only if that is plain at once. Otherwise it starts one, which may be
# joined to an older track on the strength of all that is seen before it must be shown.
_FOLLOW_SECONDS = 0.7
_FOLLOW_GATE = 6.0
_JOIN_GATE = 9.0
_PAST_SECONDS = 2.0  # Of sightings that still bear on a frame's boxes and scores.


class Tracked(NamedTuple):
    """The people of `F` frames in a row, frame after frame, and within each the best first."""

    counts: NDArray  # (F,)
    boxes: NDArray  # (N, 4) float32
    evidence: NDArray  # (N,)
    ids: NDArray  # (N,) int64


@cpu_kernel
def _follow(tracks: Tracks, frames: NDArray, counts: NDArray, seen: Seen, by_looks: bool) -> Tracks:
    """Give each box of the timeline's newest `frames` to a track, or start one with it."""
    start = 0
    for index, count in enumerate(counts):
        if count > 0:
            end = start + count
            known = len(tracks.ids)
            boxes = Seen(seen.boxes[start:end], seen.evidence[start:end], seen.looks[start:end])
            tracks = with_boxes(tracks, frames[index, CLOCK], frames[index, CAMERA:], boxes)
            predecessors = find_predecessors(
                tracks, known, _FOLLOW_SECONDS, _FOLLOW_GATE, by_looks, np.bool_(True)
            )
            tracks, _ = merged(tracks, predecessors, -math.inf)
            start = end
    return tracks


@cpu_kernel
def _settle(
    tracks: Tracks,
    timeline: NDArray,
    start: int,
    stop: int,
    width: float,
    memory: float,
    by_looks: bool,
    last_id: int,
) -> tuple[Tracks, NDArray, int]:
    """Join tracks across gaps, and draw their paths on the frames from `start` to `stop`.

    Gives the tracks that go on, the rows of `trace` with ids for their tracks, and the last id.
    """
    predecessors = find_predecessors(
        tracks, np.int64(0), memory, _JOIN_GATE, by_looks, np.bool_(False)
    )
    joined, heads = merged(tracks, predecessors, -math.inf)
    rows = trace(joined, timeline, start, stop, width)
    for row in rows:
        head = heads[int(row[TRACK])]
        if not tracks.ids[head]:
            last_id += 1
            tracks.ids[head] = last_id
        row[TRACK] = tracks.ids[head]

    # A join stays open to second thoughts until the later track's first frame is shown.
    shown = timeline[stop - 1, CLOCK]
    for track in range(len(predecessors)):
        if tracks.sightings[tracks.bounds[track], TIME] > shown:
            predecessors[track] = -1
    return merged(tracks, predecessors, shown - max(memory, _PAST_SECONDS))[0], rows, last_id


class Linker:
    """All that one video accumulates. Its size does not grow with the video's length."""

    def __init__(self, settings: TrackSettings) -> None:
        self._settings = settings
        self._last_id = 0
        self._last_time = 0.0  # Of the newest frame, as the video states it.
        self._width = 0.0
        self._start_shot()

    def _start_shot(self) -> None:
        self._tracks = no_tracks()
        self._timeline = no_frames()
        self._shown = 0  # Frames of the timeline; the rest are held back.

    def add(self, span: Span) -> list[Tracked]:
        """Take the video's next span, and give the frames that have been held back long enough."""
        due = []
        cuts = [index for index, lapse in enumerate(span.lapses.tolist()) if lapse == math.inf]
        if cuts[:1] != [0]:
            self._extend(span.part(0, cuts[0]) if cuts else span)
        for start, stop in pairwise([*cuts, len(span)]):
            due += self.finish()
            self._extend(span.part(start, stop))
        clocks = self._timeline[:, CLOCK]
        until = clocks[-1] - self._settings.delay + TIME_TOLERANCE
        return due + self._release(int(clocks.searchsorted(until, "right")))

    def finish(self) -> list[Tracked]:
        """Give all the frames that are held back. No track goes on past them."""
        rest = self._release(len(self._timeline))
        self._start_shot()
        return rest

    def _extend(self, span: Span) -> None:
        columns = span.times, span.lapses, span.shifts, span.counts, span.erratic
        self._timeline = extended(self._timeline, self._last_time, *columns)
        self._last_time = float(span.times[-1])
        self._width = float(span.size[1])
        seen = Seen(span.boxes, span.evidence, span.looks)
        frames = self._timeline[-len(span) :]
        self._tracks = _follow(self._tracks, frames, span.counts, seen, self._settings.appearance)

    def _release(self, stop: int) -> list[Tracked]:
        """Settle and give the held frames before the timeline's frame `stop`."""
        start = self._shown
        if stop <= start:
            return []
        memory = float(self._settings.memory)
        self._tracks, rows, self._last_id = _settle(
            self._tracks,
            self._timeline,
            start,
            stop,
            self._width,
            memory,
            self._settings.appearance,
            self._last_id,
        )
        clocks = self._timeline[:, CLOCK]
        forgotten = int(clocks.searchsorted(clocks[stop - 1] - max(memory, _PAST_SECONDS)))
        self._timeline = self._timeline[forgotten:]
        self._shown = stop - forgotten

        rows = rows[np.lexsort((-rows[:, SCORE], rows[:, FRAME]))]
        counts = np.bincount(rows[:, FRAME].astype(np.int64), minlength=stop - start)
        ids = rows[:, TRACK].astype(np.int64)
        return [Tracked(counts, rows[:, BOX].astype(np.float32), rows[:, SCORE], ids)]
