"""Noticing that frames do not follow from each other, so that tracking is never blind."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from .camera import Steps
from .spans import SURE, Seen

_UNRELATED = 0.15  # Likeness below which two pictures show different scenes.
_QUIET = 0.002  # The share of a picture that may change with nothing happening.
_ABRUPT = 0.8  # In smooth motion, no one step makes this share of a span's change.
_FAST_PAN = 0.15  # The share of the view that may come into it between two key frames.
_FEWEST_STRANGERS = 2  # One person alone may just have come, gone or been missed.
_CONFIRMED = 0.6  # The share of the key frames' people that a check must find again.


def scene_cuts(steps: Steps) -> NDArray:
    """Which steps lead to another scene."""
    return (steps.likeness < _UNRELATED) & (steps.change > _QUIET)


def is_abrupt(steps: Steps, size: tuple[int, int]) -> bool:
    """Whether a span's pictures jump, are out of order, or sweep past too fast to skip any."""
    right, down = np.abs(steps.shifts).sum(0).tolist()
    if right > _FAST_PAN * size[1] or down > _FAST_PAN * size[0]:
        return True
    jumps = steps.change.max() > max(_ABRUPT * steps.net_change[-1], _QUIET)
    return bool(jumps or scene_cuts(steps).any())


def are_strangers(before: Seen, after: Seen, partners: NDArray) -> bool:
    """Whether most of two frames' people have no partner in the other; see `matching.pair`."""
    sure_before = int((before.evidence >= SURE).sum())
    sure_after = int((after.evidence >= SURE).sum())
    paired = ((partners >= 0) & (partners < sure_before)).sum() + (partners[:sure_after] >= 0).sum()
    strangers = sure_before + sure_after - int(paired)
    return strangers >= _FEWEST_STRANGERS and strangers > paired


def checks_fail(before: Seen, after: Seen, checked: Iterable[Seen]) -> bool:
    """Whether, on some frame between two key frames, their people are not where they should be."""
    expected = min((before.evidence >= SURE).sum(), (after.evidence >= SURE).sum())
    return any((seen.evidence >= 0).sum() < _CONFIRMED * expected for seen in checked)
