"""Where each person stood, and when."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ..data.frame_rows import regular_step
from ..data.results import Results
from ..errors import require

_INSET = 2  # Pixels. Feet past the picture's edge are put inside whatever is drawn along that edge.
_HALF_WIDTH = 0.2  # Of a person's height.
# Seconds unseen after which someone has left, and was not just hidden: anywhere, and at the edge.
_LONGEST_ABSENCE = 10.0
_LONGEST_AT_THE_EDGE = 1.0
_NO_IDS = "has no ids, or the same one twice in a frame; make the results with `plsdet track`"
_NO_TIMES = "has no times; give its frame rate with --fps"


def _frames(results: Results) -> NDArray:
    """Those that were searched. A bare table vouches for none outside its first and last rows."""
    if results.searched is not None:
        return results.searched
    listed = np.unique(results.numbers)
    return (
        np.arange(listed[0], listed[-1] + 1, regular_step(listed) or 1) if len(listed) else listed
    )


def _clock(frames: NDArray, results: Results) -> NDArray:
    """The frames' times, never falling. A table has none for its empty frames, so those are inferred."""
    require(bool(results.times), _NO_TIMES)
    known, times = map(np.array, zip(*sorted(results.times.items()), strict=True))
    if len(frames) == 1:
        return times
    gaps = np.diff(known)
    steps = np.diff(times)
    require(bool((steps > 0).any()), _NO_TIMES)
    period = np.median((steps / gaps)[steps > 0])
    # The clock starts again where recordings were joined.
    times[1:] += np.where(steps < 0, period * gaps - steps, 0).cumsum()
    beyond = frames - frames.clip(known[0], known[-1])
    return np.interp(frames, known, times) + period * beyond


@dataclass(frozen=True, eq=False)
class Paths:
    """One video's `N` sightings, person after person and each in time's order."""

    ids: NDArray  # (N,)
    feet: NDArray  # (N, 2): the middle of the box's lower edge
    radii: NDArray  # (N,): half a body's width, from which distance a person is clear of a line
    frames: NDArray  # (N,): places in `clock`
    clock: NDArray  # (F,): the time of each frame that was searched, in seconds
    size: tuple[int, int] | None = None  # The picture's width and height.

    @classmethod
    def of(cls, results: Results, fps: float | None = None) -> Paths:
        """From tracks. `fps` takes the place of their times. What they lack is a `ValueError`."""
        is_empty = not len(results.numbers)
        require(results.ids is not None or is_empty, _NO_IDS)
        frames = _frames(results)
        if fps:
            clock = frames / fps
        else:
            clock = np.empty(0) if is_empty and not results.times else _clock(frames, results)
        ids = results.numbers if results.ids is None else results.ids
        order = np.lexsort((results.numbers, ids))
        left, top, right, bottom = results.boxes_at_first_size()[order].T
        feet = np.stack([(left + right) / 2, bottom], 1)
        if results.size:
            feet = feet.clip(_INSET, np.array(results.size) - _INSET)
        places = frames.searchsorted(results.numbers[order])
        return cls(ids[order], feet, _HALF_WIDTH * (bottom - top), places, clock, results.size)

    @cached_property
    def times(self) -> NDArray:
        """`(N,)` in seconds."""
        return self.clock[self.frames]

    @cached_property
    def period(self) -> float:
        """The usual time from one frame to the next."""
        return float(np.median(np.diff(self.clock))) if len(self.clock) > 1 else 0.0

    @cached_property
    def is_first(self) -> NDArray:
        """`(N,)`: whether a sighting is that person's first."""
        return np.diff(self.ids, prepend=-1) != 0

    @cached_property
    def is_arrival(self) -> NDArray:
        """`(N,)`: whether it is their first, or their first since they left the picture."""
        unseen = np.diff(self.times, prepend=0) - self.period
        arrives = self.is_first | (unseen > _LONGEST_ABSENCE)
        if self.size:
            room = np.minimum(self.feet[:, 0], (self.size - self.feet).min(1))
            is_at_edge = room < 2 * self.radii
            arrives |= is_at_edge & np.roll(is_at_edge, 1) & (unseen > _LONGEST_AT_THE_EDGE)
        return arrives
