"""Noticing that frames do not follow from each other, so that tracking is never blind.

The picture shows a change of scene. A jump in time leaves the scene as it was, and shows in the
people: they have gone further than the frames' times allow, or are not the same ones.
"""

import math
from bisect import bisect_right
from statistics import fmean
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..backend.dispatch import cpu_kernel
from .camera import Steps
from .spans import SURE, Seen

_UNRELATED = 0.15  # Likeness below which two pictures show different scenes.
_QUIET = 0.002  # The share of a picture that may change with nothing happening.
_ABRUPT = 0.8  # In smooth motion, no one step makes this share of a span's change.
# Over n steps, change grows as n to a power: 1 in slow motion, and 0 if the pictures are unrelated.
_CHURNING = 0.3  # Below this power, no frame is skipped.
_RESTLESS = 0.4  # And below this, the people are less readily believed.
_FAST_PAN = 0.15  # The share of the view that may come into it between two key frames.
_WILD_PAN = 0.25  # The same, for boxes to be filled in and smoothed.
_CONFIRMED = 0.6  # The share of the key frames' people that a check must find again.

_JITTER = 0.04  # Heights by which the box of someone who stands may move.
_WALK = 0.9  # Heights a second, of a brisk walker.
_HASTE = 1.4  # People who are faster than that by this factor cast doubt on the frames' times.
_WITNESSES = 0.35  # The share of two frames' sure boxes that must agree on it.
_WITNESSES_IF_RESTLESS = 0.25  # The same where the pictures hint at it too.
_FEWEST_WITNESSES = 2  # One box alone may be of someone who has just come, gone or been missed.
_STRANGER_SECONDS = 1.0  # The least time that it takes for someone to come or go.
_TURNOVER = 0.7  # If more than this share of the people have been replaced, there is a cut.
_LONGEST_LAPSE = 0.5  # Seconds that dropped frames may hide. More is a cut.

_STANDS_OUT = 3.0  # A jump changes this many times as much of the picture as a span's usual step.
_UNRELATED_AT_A_JUMP = 0.25  # There, less is needed for a cut.
_TURNOVER_AT_A_JUMP = 0.3


def _scene_cuts(steps: Steps) -> NDArray:
    return (steps.likeness < _UNRELATED) & (steps.change > _QUIET)


def _jumps(steps: Steps) -> NDArray:
    """Which steps change far more of the picture than the span's others do."""
    return steps.change > max(_STANDS_OUT * np.median(steps.change), _QUIET)


def _grows_slower(steps: Steps, power: float) -> bool:
    return steps.net_change < fmean(steps.change.tolist()) * len(steps.change) ** power


def is_restless(steps: Steps) -> bool:
    """Whether a span's single steps change nearly as much as several do, as in a time-lapse."""
    return _grows_slower(steps, _RESTLESS)


def _sweep(steps: Steps, size: tuple[int, int]) -> float:
    right, down = np.abs(steps.shifts).sum(0).tolist()
    return max(right / size[1], down / size[0])


def is_wild(steps: Steps, size: tuple[int, int]) -> bool:
    """Whether a span's pictures jump or sweep past too fast for anyone's path to be drawn."""
    return _sweep(steps, size) > _WILD_PAN or bool(_jumps(steps).any())


def is_abrupt(steps: Steps, size: tuple[int, int]) -> bool:
    """Whether a span's pictures jump, are out of order, or sweep past too fast to skip any."""
    if _sweep(steps, size) > _FAST_PAN:
        return True
    greatest = max(steps.change.tolist())
    if greatest <= _QUIET:
        return False
    leaps = greatest > _ABRUPT * steps.net_change
    return leaps or _grows_slower(steps, _CHURNING) or bool(np.count_nonzero(_scene_cuts(steps)))


def check_fails(before: Seen, after: Seen, checked: Seen) -> bool:
    """Whether two key frames' people are not where they should be on a frame between."""
    return checked.reaching(0) < _CONFIRMED * min(before.reaching(SURE), after.reaching(SURE))


@cpu_kernel
def _walking_times(
    before: NDArray, after: NDArray, partners: NDArray, shift: NDArray
) -> tuple[NDArray, NDArray]:
    """For each box of both frames, the seconds of walking to its partner; inf if it has none."""
    leaving = np.full(len(before), math.inf)
    arriving = np.full(len(after), math.inf)
    for index, partner in enumerate(partners):
        if partner >= 0:
            start = before[partner]
            end = after[index]
            right = (end[0] + end[2] - start[0] - start[2]) / 2 - shift[0]
            down = (end[1] + end[3] - start[1] - start[3]) / 2 - shift[1]
            heights = math.hypot(right, down) / math.sqrt((start[3] - start[1]) * (end[3] - end[1]))
            leaving[partner] = arriving[index] = max(heights - _JITTER, 0) / _WALK
    return leaving, arriving


class Passage(NamedTuple):
    """What the people of two frames say of the time between them."""

    lapse: float  # The seconds that it hides besides those that are stated.
    turnover: float  # The share of them who have been replaced, or have gone far beyond reach.


def passage(
    before: Seen,
    after: Seen,
    partners: NDArray,
    shift: NDArray,
    stated: float,
    restless: bool = False,
) -> Passage:
    """Read two frames' sure boxes, given their pairs from `matching.pair`."""
    leaving, arriving = _walking_times(before.boxes, after.boxes, partners, shift)
    sides = leaving[: before.reaching(SURE)].tolist(), arriving[: after.reaching(SURE)].tolist()
    times = sorted(sides[0] + sides[1])
    share = _WITNESSES_IF_RESTLESS if restless else _WITNESSES
    witnesses = max(math.ceil(share * len(times)), _FEWEST_WITNESSES)
    if len(times) < witnesses:
        return Passage(0.0, 0.0)
    needed = min(times[-witnesses], _STRANGER_SECONDS)
    lapse = min(needed - stated, _LONGEST_LAPSE) if needed > _HASTE * stated else 0.0
    # The lesser of both sides: if people only vanish, something may be hiding them.
    reach = stated + _LONGEST_LAPSE
    turnover = min(
        1 - bisect_right(sorted(side), reach) / len(side) if side else 0 for side in sides
    )
    return Passage(lapse, turnover)


def lapses(steps: Steps, passages: list[Passage]) -> NDArray:
    """The seconds that each step hides besides its stated duration; inf at a cut."""
    hidden, turnover = np.array(passages).T
    cuts = _scene_cuts(steps) | (turnover > _TURNOVER)
    hints = (steps.likeness < _UNRELATED_AT_A_JUMP) | (turnover > _TURNOVER_AT_A_JUMP)
    return np.where(cuts | (hints & _jumps(steps)), math.inf, hidden)
