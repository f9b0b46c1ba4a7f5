"""A shot's latest frames, a row each, on the scene's own clock."""

import numpy as np
from numpy.typing import NDArray

from ..backend.dispatch import cpu_kernel
from .settings import TIME_TOLERANCE

# The columns. CAMERA and the next are how far the scene has moved right and down in the shot.
CLOCK, LOOKED, ERRATIC, CAMERA = range(4)
_COLUMNS = 5

_NEIGHBOURHOOD = 1.5  # Seconds either way.
_ERRATIC_SHARE = 0.5  # Of the frames there. Less is a glitch of the detector, or a dropped frame.


def no_frames() -> NDArray:
    """The timeline before a shot."""
    return np.zeros((0, _COLUMNS))


@cpu_kernel
def extended(
    timeline: NDArray,
    last_time: float,
    times: NDArray,
    lapses: NDArray,
    shifts: NDArray,
    counts: NDArray,
    erratic: NDArray,
) -> NDArray:
    """With more frames, given as in a `Span`. The video had the newest so far at `last_time`."""
    known = len(timeline)
    out = np.zeros((known + len(times), _COLUMNS))
    for frame in range(known):
        for column in range(_COLUMNS):
            out[frame, column] = timeline[frame, column]
    for index, time in enumerate(times):
        frame = known + index
        out[frame, LOOKED] = counts[index] >= 0
        out[frame, ERRATIC] = erratic[index]
        if frame:
            # A clock that stands still must not hold frames back for ever.
            step = max(time - last_time + lapses[index], TIME_TOLERANCE)
            out[frame, CLOCK] = out[frame - 1, CLOCK] + step
            for axis in range(2):
                out[frame, CAMERA + axis] = out[frame - 1, CAMERA + axis] + shifts[index, axis]
        last_time = time
    return out


@cpu_kernel
def is_amid_erratic(timeline: NDArray, clock: float) -> bool:
    """Whether the frames around a time are too erratic for anyone's path to be drawn."""
    balance = 0.0
    for frame in timeline:
        if abs(frame[CLOCK] - clock) <= _NEIGHBOURHOOD:
            balance += frame[ERRATIC] - _ERRATIC_SHARE
    return balance >= 0
