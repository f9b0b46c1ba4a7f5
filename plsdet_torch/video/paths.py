"""From a track's sightings to a box and a score on every frame, seen there or not."""

import math

import numpy as np
from numpy.typing import NDArray

from ..backend.dispatch import cpu_kernel
from .motion import JITTER, LINE, SLOPE, VALUE, fit_line
from .timeline import CAMERA, CLOCK, LOOKED, is_amid_erratic
from .tracks import EVIDENCE, LOG_HEIGHT, LOG_WIDTH, PLACE, TIME, WEIGHT, Tracks, X, Y, sightings_of

_OVERRUN = 0.4  # Seconds for which a box goes on past either end of its track.
_OVERRUN_COST = 12.0  # Evidence that it loses in a second of that.
_LONGEST_FILL = 3.0  # Seconds of a gap beyond which nobody's way across it is known.
_LEEWAY = 2.0  # Jitters by which smoothing may move a sure box.
_POOL_SECONDS = 0.4  # A sighting this far from a frame counts 1/e as much towards its score.
_COVERAGE_WEIGHT = 1.0  # Of the log share of the frames looked at on which the person was seen.
_UNPROVEN_COST = 1.5  # Evidence that a track lacks until it has been seen clearly.
_PROOF_SIGHTINGS = 2.0  # So many clear sightings leave 1/e of that.
_BRIEF_COST = 3.5  # Of a track with one sighting. Boxes across two people are sure, but brief.
_BRIEF_SECONDS = 1.5  # The life from which a track loses none of that.
_OPEN_SECONDS = 0.5  # One that is seen so near to an end of the timeline may go on beyond it.
_LEAST_IN_VIEW = 0.5  # The share of a box's width that must lie within the frame.
_LEAST_EVIDENCE = -6.0  # Below this a box is not worth an id.

# The columns of what `trace` gives.
FRAME, TRACK, SCORE = range(3)
BOX = slice(3, 7)


@cpu_kernel
def _closeness(time: float, other: float) -> float:
    return math.exp(-abs(time - other) / _POOL_SECONDS)


@cpu_kernel
def _pooled_evidence(sightings: NDArray, time: float, chances: float, doubt: float) -> float:
    """`chances` is the closeness, summed, of all the frames that were looked at.

    A frame with none near it keeps the evidence that it has.
    """
    seen = evidence = 0.0
    for index in range(len(sightings)):
        weight = _closeness(time, sightings[index, TIME])
        seen += weight
        evidence += weight * sightings[index, EVIDENCE]
    coverage = _COVERAGE_WEIGHT * math.log(seen / chances)
    return evidence / seen + coverage - doubt * max(1 - 1 / chances, 0)


@cpu_kernel
def _restrain(line: NDArray, sighting: NDArray) -> None:
    """Smoothing must not take a box far from where its person was clearly seen."""
    for axis in range(PLACE):
        most = _LEEWAY * JITTER[axis] / sighting[WEIGHT]
        if axis < LOG_HEIGHT:
            most *= math.exp(sighting[LOG_HEIGHT])
        line[VALUE, axis] = min(
            max(line[VALUE, axis], sighting[axis] - most), sighting[axis] + most
        )


@cpu_kernel
def _brevity(sightings: NDArray, timeline: NDArray) -> float:
    """From 1 for a likely person who comes and goes at once, to 0 for one who lasts or may."""
    born = math.inf
    died = -math.inf
    for sighting in sightings:
        if sighting[EVIDENCE] > 0:
            born = min(born, sighting[TIME])
            died = sighting[TIME]
    if born > died or min(born - timeline[0, CLOCK], timeline[-1, CLOCK] - died) < _OPEN_SECONDS:
        return 0.0
    return max(1 - (died - born) / _BRIEF_SECONDS, 0)


@cpu_kernel
def _sides(place: NDArray, frame: NDArray) -> tuple[float, float, float, float]:
    """The box of a place in the scene, on a frame of the timeline."""
    x = place[X] + frame[CAMERA]
    y = place[Y] + frame[CAMERA + 1]
    half_width = math.exp(place[LOG_WIDTH]) / 2
    half_height = math.exp(place[LOG_HEIGHT]) / 2
    return x - half_width, y - half_height, x + half_width, y + half_height


@cpu_kernel
def trace(tracks: Tracks, timeline: NDArray, start: int, stop: int, width: float) -> NDArray:
    """A row for each box on the timeline's frames from `start` to `stop`, which are `width` wide.

    Amid erratic frames, one gets just what was seen on it.
    """
    frames = timeline[start:stop]
    chances = np.zeros(len(frames))
    for other in timeline:
        if other[LOOKED]:
            for index, frame in enumerate(frames):
                chances[index] += _closeness(frame[CLOCK], other[CLOCK])

    bare = np.zeros(len(frames), np.bool_)
    for index, frame in enumerate(frames):
        bare[index] = frame[LOOKED] and is_amid_erratic(timeline, frame[CLOCK])

    rows = np.empty((len(frames) * len(tracks.ids), 7))
    count = 0
    earlier = np.zeros(LINE)
    later = np.zeros(LINE)
    place = np.zeros(PLACE)
    for track in range(len(tracks.ids)):
        sightings = sightings_of(tracks, track)
        brevity = _brevity(sightings, timeline)
        doubt = _UNPROVEN_COST * math.exp(-tracks.proofs[track] / _PROOF_SIGHTINGS)
        passed = 0
        fitted = -1
        for index, frame in enumerate(frames):
            time = frame[CLOCK]
            overrun = max(sightings[0, TIME] - time, time - sightings[-1, TIME], 0.0)
            if overrun > _OVERRUN:
                continue
            while passed < len(sightings) and sightings[passed, TIME] <= time:
                passed += 1
            before = max(passed - 1, 0)
            after = min(passed, len(sightings) - 1)
            lag = time - sightings[before, TIME]
            gap = sightings[after, TIME] - sightings[before, TIME]
            if lag != 0 and (bare[index] or gap > _LONGEST_FILL):
                continue

            if bare[index]:
                box = _sides(sightings[before], frame)
                score = sightings[before, EVIDENCE]
            else:
                if fitted != passed:
                    fit_line(sightings, before, earlier)
                    fit_line(sightings, after, later)
                    _restrain(earlier, sightings[before])
                    _restrain(later, sightings[after])
                    fitted = passed
                for axis in range(PLACE):
                    slope = earlier[SLOPE, axis]
                    if gap > 0:
                        slope = (later[VALUE, axis] - earlier[VALUE, axis]) / gap
                    place[axis] = earlier[VALUE, axis] + slope * lag
                box = _sides(place, frame)
                in_view = (min(box[2], width) - max(box[0], 0.0)) / (box[2] - box[0])
                if in_view < _LEAST_IN_VIEW:
                    continue
                score = _pooled_evidence(sightings, time, chances[index], doubt)
                score -= _OVERRUN_COST * overrun + _BRIEF_COST * brevity
            if score >= _LEAST_EVIDENCE:
                for column, value in enumerate((float(index), float(track), score, *box)):
                    rows[count, column] = value
                count += 1
    return rows[:count]
