"""From a track's sightings to a box and a score on every frame, seen there or not."""

import math

import numpy as np
from numpy.typing import NDArray

from ..backend.dispatch import cpu_kernel
from .motion import LINE, SLOPE, VALUE, fit_line
from .tracks import DOUBT, EVIDENCE, LOG_HEIGHT, LOG_WIDTH, TIME, Tracks, X, Y, sightings_of

_OVERRUN = 0.4  # Seconds for which a box goes on past either end of its track.
_OVERRUN_COST = 8.0  # Evidence that it loses in a second of that.
_LONGEST_FILL = 3.0  # Seconds of a gap beyond which nobody's way across it is known.
_POOL_SECONDS = 0.6  # A sighting this far from a frame counts 1/e as much towards its score.
_COVERAGE_WEIGHT = 2.0  # Of the log share of the frames looked at on which the person was seen.
_POOLING_COST = 0.5  # Pooling lifts the weak frames of false tracks too.
_PROOF = 3.0  # Evidence from which a sighting speaks against the scene prior.
_PROOF_SIGHTINGS = 4.0  # So many of those leave 1/e of the doubt.
_LEAST_IN_VIEW = 0.4  # The share of a box's width that must lie within the frame.
_EDGE_WEIGHT = 2.0  # Of the logarithm of that share.
_LEAST_EVIDENCE = -6.0  # Below this a box is not worth an id.

# The columns of what `trace` gives.
FRAME, TRACK, SCORE = range(3)
BOX = slice(3, 7)


@cpu_kernel
def _closeness(time: float, other: float) -> float:
    return math.exp(-abs(time - other) / _POOL_SECONDS)


@cpu_kernel
def _pooled_evidence(sightings: NDArray, time: float, chances: float) -> float:
    """`chances` is the closeness, summed, of all the frames that were looked at.

    A frame with none near it keeps the evidence that it has.
    """
    seen = evidence = doubt = proofs = 0.0
    for index in range(len(sightings)):
        weight = _closeness(time, sightings[index, TIME])
        seen += weight
        evidence += weight * sightings[index, EVIDENCE]
        doubt += weight * sightings[index, DOUBT]
        proofs += sightings[index, EVIDENCE] > _PROOF
    # Someone who is seen clearly time after time is there, though a child or on a balcony.
    doubt *= math.exp(-proofs / _PROOF_SIGHTINGS)
    coverage = _COVERAGE_WEIGHT * math.log(seen / chances)
    return (evidence - doubt) / seen + coverage - _POOLING_COST * max(1 - 1 / chances, 0)


@cpu_kernel
def trace(
    tracks: Tracks, times: NDArray, cameras: NDArray, looked: NDArray, width: float
) -> NDArray:
    """A row for each box on the frames at `times`, whose scene has moved by `cameras`.

    `looked` has the times of the frames that were looked at, and `width` is a frame's.
    """
    chances = np.zeros(len(times))
    for frame in range(len(times)):
        for other in looked:
            chances[frame] += _closeness(times[frame], other)

    rows = np.empty((len(times) * len(tracks.ids), 7))
    count = 0
    earlier = np.zeros(LINE)
    later = np.zeros(LINE)
    place = np.zeros(LINE[1])
    for track in range(len(tracks.ids)):
        sightings = sightings_of(tracks, track)
        passed = 0
        fitted = -1
        for frame in range(len(times)):
            time = times[frame]
            overrun = max(sightings[0, TIME] - time, time - sightings[-1, TIME], 0.0)
            if overrun > _OVERRUN:
                continue
            while passed < len(sightings) and sightings[passed, TIME] <= time:
                passed += 1
            before = max(passed - 1, 0)
            after = min(passed, len(sightings) - 1)
            lag = time - sightings[before, TIME]
            gap = sightings[after, TIME] - sightings[before, TIME]
            if gap > _LONGEST_FILL and lag > 0:
                continue
            if fitted != passed:
                fit_line(sightings, before, earlier)
                fit_line(sightings, after, later)
                fitted = passed
            for axis in range(len(place)):
                slope = earlier[SLOPE, axis]
                if gap > 0:
                    slope = (later[VALUE, axis] - earlier[VALUE, axis]) / gap
                place[axis] = earlier[VALUE, axis] + slope * lag

            x = place[X] + cameras[frame, 0]
            y = place[Y] + cameras[frame, 1]
            half_width = math.exp(place[LOG_WIDTH]) / 2
            half_height = math.exp(place[LOG_HEIGHT]) / 2
            in_view = (min(x + half_width, width) - max(x - half_width, 0.0)) / (2 * half_width)
            if in_view < _LEAST_IN_VIEW:
                continue
            score = _pooled_evidence(sightings, time, chances[frame])
            score += _EDGE_WEIGHT * math.log(in_view) - _OVERRUN_COST * overrun
            if score >= _LEAST_EVIDENCE:
                box = x - half_width, y - half_height, x + half_width, y + half_height
                for column, value in enumerate((float(frame), float(track), score, *box)):
                    rows[count, column] = value
                count += 1
    return rows[:count]
