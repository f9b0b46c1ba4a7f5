"""How people move: a straight line through a track's sightings, near one time.

The one fit predicts where someone will be, says where they came from, and smooths their boxes.
Each tuple has a value for X, Y, LOG_HEIGHT and LOG_WIDTH; lengths are in the person's heights.
"""

import math

from numpy.typing import NDArray

from ..backend.dispatch import cpu_kernel
from .tracks import LOG_HEIGHT, PLACE, TIME, WEIGHT, X, Y

JITTER = 0.03, 0.04, 0.07, 0.07  # The deviation of a sure box from its person.
_SPEED = 0.9, 0.25, 0.15, 0.15  # That of speeds, in a second, before any has been seen.
_SWERVE = 0.4, 0.15, 0.08, 0.08  # That of the change in someone's speed over a second.
_FIT_SECONDS = 0.3  # A sighting this far from the time of a fit counts 1/e as much.
_FIT_REACH = 6 * _FIT_SECONDS  # And beyond this, for nothing.
_TAILS = 4.0  # Degrees of freedom of Student's t, as a box is now and then far off.

# The rows of a line, which has a column for each coordinate of a place.
VALUE, SLOPE, VALUE_VARIANCE, SLOPE_VARIANCE = range(4)
LINE = 4, PLACE


@cpu_kernel
def fit_line(sightings: NDArray, at: int, line: NDArray) -> None:
    """Weighted least squares around the time of sighting `at`, with a prior on the slopes."""
    total = moment = square = 0.0
    for axis in range(PLACE):
        line[VALUE, axis] = line[SLOPE, axis] = 0.0
    for index in range(len(sightings)):
        lag = sightings[index, TIME] - sightings[at, TIME]
        if abs(lag) < _FIT_REACH:
            weight = sightings[index, WEIGHT] * math.exp(-abs(lag) / _FIT_SECONDS)
            total += weight
            moment += weight * lag
            square += weight * lag**2
            for axis in range(PLACE):
                line[VALUE, axis] += weight * sightings[index, axis]
                line[SLOPE, axis] += weight * lag * sightings[index, axis]
    for axis in range(PLACE):
        ridged = square + (JITTER[axis] / _SPEED[axis]) ** 2
        determinant = total * ridged - moment**2
        summed = line[VALUE, axis]
        lagged = line[SLOPE, axis]
        line[VALUE, axis] = (ridged * summed - moment * lagged) / determinant
        line[SLOPE, axis] = (total * lagged - moment * summed) / determinant
        line[VALUE_VARIANCE, axis] = JITTER[axis] ** 2 * ridged / determinant
        line[SLOPE_VARIANCE, axis] = JITTER[axis] ** 2 * total / determinant


@cpu_kernel
def surprise(end: NDArray, start: NDArray, gap: float, limit: float) -> float:
    """How unlikely it is that one line leads to another, `gap` seconds later.

    It is a negative log likelihood, about 0 at best, and is not worked out past `limit`.
    """
    height = math.exp((end[VALUE, LOG_HEIGHT] + start[VALUE, LOG_HEIGHT]) / 2)
    total = 0.0
    for axis in X, Y, LOG_HEIGHT:
        # The speed across the gap is what either end says, by how well it knows it.
        drift = _SWERVE[axis] ** 2 * gap
        leaving = end[SLOPE_VARIANCE, axis] + drift / 3
        arriving = start[SLOPE_VARIANCE, axis] + drift / 3
        share = arriving / (leaving + arriving)
        speed = share * end[SLOPE, axis] + (1 - share) * start[SLOPE, axis]
        variance = end[VALUE_VARIANCE, axis] + start[VALUE_VARIANCE, axis]
        variance += gap**2 * (share * leaving + drift / 12)
        miss = start[VALUE, axis] - end[VALUE, axis] - speed * gap
        if axis != LOG_HEIGHT:
            miss /= height
        total += (_TAILS + 1) / 2 * math.log1p(miss**2 / variance / _TAILS)
        total += math.log(variance / (2 * JITTER[axis] ** 2)) / 2
        if total > limit:
            break
    return total
