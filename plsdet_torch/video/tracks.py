"""Tracks as a few flat arrays, and the ways to make, merge and trim them.

A video has thousands of tiny steps a minute, and NumPy's cost for a call would exceed that of a
GPU's whole search. So the loops here and in `matching.py` and `paths.py` are compiled.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..backend.dispatch import cpu_kernel
from .appearance import LOOK
from .spans import Seen

# The columns of a sighting. Its place is X to LOG_WIDTH, with the camera's motion taken out.
X, Y, LOG_HEIGHT, LOG_WIDTH, TIME, EVIDENCE, WEIGHT = range(7)
PLACE = 4
COLUMNS = 7

_LEAST_WEIGHT = 0.05  # Of a sighting, however unlikely, so that every track can be fitted.
_PROOF = 3.0  # Evidence of a clear sighting.
_LOOK_SECONDS = 1.0  # Over which a track's look forgets, as people turn and the light changes.
_HIDDEN = 3.0  # A look counts exp(-this) as much when another person covers the whole box.


class Tracks(NamedTuple):
    """`T` tracks, in the order in which they began."""

    sightings: NDArray  # (N, COLUMNS), track after track, each in order of time
    bounds: NDArray  # (T + 1,): where each track's sightings start
    looks: NDArray  # (T, LOOK): the weighted sum of each one's looks
    proofs: NDArray  # (T,): how many clear sightings each has ever had
    ids: NDArray  # (T,): 0 for a track that has not been shown yet


@cpu_kernel
def _allocate(sightings: int, tracks: int) -> Tracks:
    return Tracks(
        np.zeros((sightings, COLUMNS)),
        np.zeros(tracks + 1, np.int64),
        np.zeros((tracks, LOOK), np.float32),
        np.zeros(tracks, np.int64),
        np.zeros(tracks, np.int64),
    )


@cpu_kernel
def no_tracks() -> Tracks:
    """Nobody."""
    return _allocate(0, 0)


@cpu_kernel
def _copy(source: NDArray, target: NDArray) -> None:
    """Into the start of `target`. Numba compiles a loop far sooner than a slice's assignment."""
    values = source.reshape(source.size)
    slots = target.reshape(target.size)
    for index in range(len(values)):
        slots[index] = values[index]


@cpu_kernel
def _covered(boxes: NDArray, evidence: NDArray, index: int) -> float:
    """The greatest share of a box that lies within another that is likely a person's."""
    box = boxes[index]
    most = 0.0
    for other in range(len(boxes)):
        if other != index and evidence[other] > 0:
            width = min(box[2], boxes[other, 2]) - max(box[0], boxes[other, 0])
            height = min(box[3], boxes[other, 3]) - max(box[1], boxes[other, 1])
            most = max(most, max(width, 0) * max(height, 0))
    return most / ((box[2] - box[0]) * (box[3] - box[1]))


@cpu_kernel
def with_boxes(tracks: Tracks, time: float, camera: NDArray, seen: Seen) -> Tracks:
    """These tracks, and a new one for each box of a frame whose scene has moved by `camera`."""
    boxes, evidence, looks = seen
    rows = len(tracks.sightings)
    count = len(tracks.ids)
    out = _allocate(rows + len(boxes), count + len(boxes))
    _copy(tracks.sightings, out.sightings)
    _copy(tracks.bounds, out.bounds)
    _copy(tracks.looks, out.looks)
    _copy(tracks.proofs, out.proofs)
    _copy(tracks.ids, out.ids)
    for index in range(len(boxes)):
        box = boxes[index]
        chance = 1 / (1 + math.exp(-evidence[index]))
        sighting = out.sightings[rows + index]
        sighting[X] = (box[0] + box[2]) / 2 - camera[0]
        sighting[Y] = (box[1] + box[3]) / 2 - camera[1]
        sighting[LOG_HEIGHT] = math.log(box[3] - box[1])
        sighting[LOG_WIDTH] = math.log(box[2] - box[0])
        sighting[TIME] = time
        sighting[EVIDENCE] = evidence[index]
        sighting[WEIGHT] = _LEAST_WEIGHT + (1 - _LEAST_WEIGHT) * chance
        out.bounds[count + index + 1] = rows + index + 1
        out.proofs[count + index] = evidence[index] > _PROOF
        clarity = chance * math.exp(-_HIDDEN * _covered(boxes, evidence, index))
        for bin in range(LOOK):
            out.looks[count + index, bin] = clarity * looks[index, bin]
    return out


@cpu_kernel
def sightings_of(tracks: Tracks, track: int) -> NDArray:
    """One track's rows."""
    return tracks.sightings[tracks.bounds[track] : tracks.bounds[track + 1]]


@cpu_kernel
def merged(tracks: Tracks, predecessors: NDArray, since: float) -> tuple[Tracks, NDArray]:
    """Append each track to its predecessor, unless that is -1, and forget all before `since`.

    Also gives, for each track that results, the first of those that it is made of.
    """
    count = len(tracks.ids)
    successors = np.full(count, -1)
    for track in range(count):
        if predecessors[track] >= 0:
            successors[predecessors[track]] = track

    out = _allocate(len(tracks.sightings), count)
    heads = np.zeros(count, np.int64)
    rows = kept = 0
    for head in range(count):
        part = head if predecessors[head] < 0 else -1
        last_seen = -math.inf
        out.proofs[kept] = 0
        while part >= 0:
            sightings = sightings_of(tracks, part)
            fading = np.float32(math.exp((last_seen - sightings[-1, TIME]) / _LOOK_SECONDS))
            last_seen = sightings[-1, TIME]
            for bin in range(LOOK):
                out.looks[kept, bin] = fading * out.looks[kept, bin] + tracks.looks[part, bin]
            out.proofs[kept] += tracks.proofs[part]
            old = 0
            while old < len(sightings) and sightings[old, TIME] < since:
                old += 1
            _copy(sightings[old:], out.sightings[rows:])
            rows += len(sightings) - old
            part = successors[part]
        if rows > out.bounds[kept]:
            heads[kept] = head
            out.ids[kept] = tracks.ids[head]
            kept += 1
            out.bounds[kept] = rows
    trimmed = Tracks(
        out.sightings[:rows],
        out.bounds[: kept + 1],
        out.looks[:kept],
        out.proofs[:kept],
        out.ids[:kept],
    )
    return trimmed, heads[:kept]
