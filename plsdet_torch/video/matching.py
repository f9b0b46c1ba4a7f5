"""Which track continues which. A box of a new frame is a track of one sighting like any other."""

import heapq
import math

import numpy as np
from numpy.typing import NDArray

from ..backend.dispatch import cpu_kernel
from .motion import LINE, fit_line, surprise
from .spans import Seen
from .tracks import EVIDENCE, TIME, Tracks, no_tracks, sightings_of, with_boxes

_LOOK_COST = 25.0  # Of two looks with no colour in common, in the units of `surprise`.
_USUAL_UNLIKENESS = 0.04  # Of two looks at one person; it stands in where looks are not used.
_PAIR_GATE = 7.0  # The greatest cost at which two frames' boxes are one person's.


@cpu_kernel
def _product(first: NDArray, second: NDArray) -> float:
    total = np.float32(0)
    for index in range(len(first)):
        total += first[index] * second[index]
    return float(total)


@cpu_kernel
def _was_ever_likely(sightings: NDArray) -> bool:
    best = -math.inf
    for index in range(len(sightings)):
        best = max(best, sightings[index, EVIDENCE])
    return best > 0


@cpu_kernel
def find_predecessors(
    tracks: Tracks, first: int, longest_gap: float, gate: float, by_looks: bool, wary: bool
) -> NDArray:
    """For each track, the one that it continues, or -1. The cheapest links are made first.

    Only tracks from `first` on that have no id yet may continue another, at a cost below `gate`.
    If `wary`, a likely person does not continue clutter, which might hide their own earlier track.
    """
    count = len(tracks.ids)
    ended = np.zeros(count)
    likely = np.zeros(count, np.bool_)
    for track in range(count):
        ended[track] = sightings_of(tracks, track)[-1, TIME]
        likely[track] = _was_ever_likely(sightings_of(tracks, track))
    ends = np.zeros((count, *LINE))
    norms = np.full(count, -1.0)  # Of the looks; -1 until the track's end has been fitted.
    start = np.zeros(LINE)
    links = [(math.inf, 0, 0)]
    for later in range(first, count):
        if tracks.ids[later]:
            continue
        sightings = sightings_of(tracks, later)
        fit_line(sightings, 0, start)
        look = tracks.looks[later]
        norm = math.sqrt(_product(look, look))
        for earlier in range(later):
            gap = sightings[0, TIME] - ended[earlier]
            if not 0 < gap <= longest_gap or (wary and likely[later] > likely[earlier]):
                continue
            if norms[earlier] < 0:
                before = sightings_of(tracks, earlier)
                fit_line(before, len(before) - 1, ends[earlier])
                norms[earlier] = math.sqrt(_product(tracks.looks[earlier], tracks.looks[earlier]))
            cost = surprise(ends[earlier], start, gap, gate)
            if cost < gate:
                likeness = _product(look, tracks.looks[earlier]) / (norm * norms[earlier])
                cost += _LOOK_COST * (1 - likeness if by_looks else _USUAL_UNLIKENESS)
            if cost < gate:
                heapq.heappush(links, (cost, earlier, later))

    predecessors = np.full(count, -1)
    continued = np.zeros(count, np.bool_)
    while len(links) > 1:
        _, earlier, later = heapq.heappop(links)
        if predecessors[later] < 0 and not continued[earlier]:
            predecessors[later] = earlier
            continued[earlier] = True
    return predecessors


@cpu_kernel
def pair(before: Seen, after: Seen, gap: float, shift: NDArray, by_looks: bool) -> NDArray:
    """For each box `after`, the index of the same person's `before`, or -1.

    The frames are `gap` seconds apart, and the scene has moved by `shift`.
    """
    tracks = with_boxes(no_tracks(), 0.0, np.zeros(2), before)
    tracks = with_boxes(tracks, gap, shift, after)
    first = len(before.boxes)
    return find_predecessors(tracks, first, math.inf, _PAIR_GATE, by_looks, np.bool_(False))[first:]
