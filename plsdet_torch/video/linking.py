"""Joining what was seen into tracks, and giving them ids. It is sequential, and needs no pixels."""

import math
from bisect import bisect_left, bisect_right
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .matching import find_predecessors
from .paths import BOX, FRAME, SCORE, TRACK, trace
from .scene import ScenePrior
from .settings import TIME_TOLERANCE, TrackSettings
from .spans import SURE, Span
from .tracks import TIME, merged, no_tracks, with_boxes

# A new box continues a track only if that is plain at once. Otherwise it starts one, which may be
# joined to an older track on the strength of all that is seen before it must be shown.
_FOLLOW_SECONDS = 0.7
_FOLLOW_GATE = 6.0
_JOIN_GATE = 10.0
_PAST_SECONDS = 2.0  # Of sightings that still bear on a frame's boxes and scores.


class Tracked(NamedTuple):
    """The people of `F` frames in a row, frame after frame, and within each the best first."""

    counts: NDArray  # (F,)
    boxes: NDArray  # (N, 4) float32
    evidence: NDArray  # (N,)
    ids: NDArray  # (N,) int64


class Linker:
    """All that one video accumulates. Its size does not grow with the video's length."""

    def __init__(self, settings: TrackSettings) -> None:
        self._settings = settings
        self._last_id = 0
        self._start_shot()

    def _start_shot(self) -> None:
        self._tracks = no_tracks()
        self._prior = ScenePrior()
        self._now = -math.inf
        self._lost = 0.0  # Seconds by which the scene's clock is ahead of the video's.
        self._camera = np.zeros(2)  # How far the scene has moved since the shot began.
        self._width = 0.0
        self._looked: list[float] = []  # The times of the frames lately looked at.
        self._held_times: list[float] = []
        self._held_cameras: list[NDArray] = []

    def add(self, span: Span) -> list[Tracked]:
        """Take the video's next span, and give the frames that have been held back long enough."""
        due = []
        doubt = self._prior.doubt(span.boxes)
        first = 0
        for time, shift, lapse, count in zip(
            span.times.tolist(),
            span.shifts,
            span.lapses.tolist(),
            span.counts.tolist(),
            strict=True,
        ):
            if lapse == math.inf:
                due += self.finish()
                doubt.fill(0)
            else:
                self._lost += lapse
            self._advance(time, shift)
            self._width = float(span.size[1])
            if count >= 0:
                rows = slice(first, first + count)
                self._follow(span.boxes[rows], span.evidence[rows], span.looks[rows], doubt[rows])
                first += count
        if self._settings.scene_prior:
            self._prior.learn(span.boxes[rows][span.evidence[rows] >= SURE])
        return due + self._release(self._now - self._settings.delay + TIME_TOLERANCE)

    def finish(self) -> list[Tracked]:
        """Give all the frames that are held back. No track goes on past them."""
        rest = self._release(self._now)
        self._start_shot()
        return rest

    def _advance(self, time: float, shift: NDArray) -> None:
        # A clock that stands still must not hold frames back for ever.
        self._now = max(time + self._lost, self._now + TIME_TOLERANCE)
        self._camera = self._camera + shift
        self._held_times.append(self._now)
        self._held_cameras.append(self._camera)

    def _follow(self, boxes: NDArray, evidence: NDArray, looks: NDArray, doubt: NDArray) -> None:
        """Give each of the newest frame's boxes to a track, or start one with it."""
        self._looked.append(self._now)
        known = len(self._tracks.ids)
        tracks = with_boxes(self._tracks, self._now, self._camera, boxes, evidence, looks, doubt)
        predecessors = find_predecessors(
            tracks, known, _FOLLOW_SECONDS, _FOLLOW_GATE, self._settings.appearance
        )
        self._tracks, _ = merged(tracks, predecessors, -math.inf)

    def _release(self, until: float) -> list[Tracked]:
        """Settle and give the held frames up to a time."""
        frames = bisect_right(self._held_times, until)
        if not frames:
            return []
        times = np.array(self._held_times[:frames])
        cameras = np.array(self._held_cameras[:frames])
        del self._held_times[:frames], self._held_cameras[:frames]

        tracks = self._tracks
        memory = float(self._settings.memory)
        predecessors = find_predecessors(tracks, 0, memory, _JOIN_GATE, self._settings.appearance)
        joined, heads = merged(tracks, predecessors, -math.inf)
        rows = trace(joined, times, cameras, np.array(self._looked), self._width)
        rows = rows[np.lexsort((-rows[:, SCORE], rows[:, FRAME]))]
        ids = self._ids(heads[rows[:, TRACK].astype(np.int64)])

        # A join stays open to second thoughts until the later track's first frame is shown.
        predecessors[tracks.sightings[tracks.bounds[:-1], TIME] > times[-1]] = -1
        since = times[-1] - max(memory, _PAST_SECONDS)
        self._tracks, _ = merged(tracks, predecessors, since)
        del self._looked[: bisect_left(self._looked, since)]

        counts = np.bincount(rows[:, FRAME].astype(np.int64), minlength=frames)
        return [Tracked(counts, rows[:, BOX].astype(np.float32), rows[:, SCORE], ids)]

    def _ids(self, shown: NDArray) -> NDArray:
        """The ids of tracks. Those that are shown for the first time get the next, in order."""
        ids = self._tracks.ids
        for track in dict.fromkeys(shown[ids[shown] == 0].tolist()):
            self._last_id += 1
            ids[track] = self._last_id
        return ids[shown]
