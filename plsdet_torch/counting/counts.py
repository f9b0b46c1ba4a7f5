"""One video's figures, interval by interval."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import require
from ..video.settings import TIME_TOLERANCE
from .paths import Paths
from .places import Crossings, Line, Visits, Zone

_DECIMALS = 3
_LINE_FIGURES = "in", "out"
_ZONE_FIGURES = "visits", "visitors", "mean_dwell", "dwell_per_visitor"


@dataclass(frozen=True)
class Plan:
    """What to count: lines and zones by name, and the seconds in an interval (None for one in all)."""

    lines: Mapping[str, Line] = field(default_factory=dict)
    zones: Mapping[str, Zone] = field(default_factory=dict)
    every: float | None = None

    def __post_init__(self) -> None:
        require(
            self.every is None or TIME_TOLERANCE <= self.every < math.inf,
            f"an interval must be at least {TIME_TOLERANCE} seconds",
        )

    def columns(self) -> list[str]:
        """Of a row of figures. None starts with the user's text, so none is taken for a formula."""
        return [
            *("start", "end", "present_mean", "present_max", "people"),
            *(f"{figure}_{name}" for name in self.lines for figure in _LINE_FIGURES),
            *(f"{figure}_{name}" for name in self.zones for figure in _ZONE_FIGURES),
        ]


def crossing_figures(videos: Sequence[Crossings]) -> dict[str, int]:
    """A line's, over some videos."""
    inward = np.concatenate([crossings.inward for crossings in videos])
    return dict(zip(_LINE_FIGURES, (int(inward.sum()), int((~inward).sum())), strict=True))


def visit_figures(videos: Sequence[Visits]) -> dict[str, Any]:
    """A zone's, over some videos. With no visits, the dwell times are None."""
    dwell = np.concatenate([visits.dwell for visits in videos])
    visitors = sum(len(np.unique(visits.ids)) for visits in videos)
    means = (
        round(float(dwell.sum()) / number, _DECIMALS) if number else None
        for number in (len(dwell), visitors)
    )
    return dict(zip(_ZONE_FIGURES, (len(dwell), visitors, *means), strict=True))


@dataclass(frozen=True, eq=False)
class Counts:
    """One video's distinct people, its events by place, and a row for each interval."""

    people: int
    crossings: Mapping[str, Crossings]
    visits: Mapping[str, Visits]
    intervals: list[dict[str, Any]]


class _Intervals:
    """The intervals in which frames were searched. They start at multiples of `every`."""

    def __init__(self, paths: Paths, every: float | None) -> None:
        start = paths.clock[0]
        end = paths.clock[-1] + paths.period
        # Half the tolerance, which is the most by which a container's rounding moves a time.
        ticks = (paths.clock + TIME_TOLERANCE / 2) // every if every else 0 * paths.clock
        ticks, self.firsts, self.of_frame = np.unique(ticks, return_index=True, return_inverse=True)
        self.starts = np.maximum(ticks * every, start) if every else np.array([start])
        self.ends = np.minimum((ticks + 1) * every, end) if every else np.array([end])

    def sums(self, frames: NDArray, weights: NDArray | None = None) -> NDArray:
        return np.bincount(self.of_frame[frames], weights, len(self.starts))

    def distinct(self, frames: NDArray, ids: NDArray) -> NDArray:
        """The people in each interval, of events that are in the order of the paths."""
        moves_on = np.diff(self.of_frame[frames], prepend=-1) != 0
        return self.sums(frames[moves_on | (np.diff(ids, prepend=-1) != 0)])


def _rows(
    paths: Paths, plan: Plan, crossings: Mapping[str, Crossings], visits: Mapping[str, Visits]
) -> list[dict[str, Any]]:
    if not len(paths.clock):  # An empty table does not say how long nobody was seen.
        means = (f"{figure}_{name}" for name in plan.zones for figure in _ZONE_FIGURES[2:])
        unknown = "start", "end", *means
        return [dict.fromkeys(plan.columns(), 0) | dict.fromkeys(unknown)]
    intervals = _Intervals(paths, plan.every)
    present = np.bincount(paths.frames, minlength=len(paths.clock))
    columns = [
        intervals.starts,
        intervals.ends,
        intervals.sums(paths.frames) / np.bincount(intervals.of_frame),
        np.maximum.reduceat(present, intervals.firsts),
        intervals.distinct(paths.frames, paths.ids),
    ]
    for frames, inward in crossings.values():
        columns += [intervals.sums(frames[inward]), intervals.sums(frames[~inward])]
    for frames, ids, dwell in visits.values():
        numbers = [intervals.sums(frames), intervals.distinct(frames, ids)]
        seconds = intervals.sums(frames, dwell)
        columns += numbers + [seconds / np.where(number, number, math.nan) for number in numbers]
    names = plan.columns()
    rows = zip(*(column.round(_DECIMALS).tolist() for column in columns), strict=True)
    return [
        {name: None if math.isnan(value) else value for name, value in zip(names, row, strict=True)}
        for row in rows
    ]


def count(paths: Paths, plan: Plan) -> Counts:
    """A visit and all its dwell belong to the interval in which it began."""
    crossings = {name: line.crossings(paths) for name, line in plan.lines.items()}
    visits = {name: zone.visits(paths) for name, zone in plan.zones.items()}
    people = int(paths.is_first.sum())
    return Counts(people, crossings, visits, _rows(paths, plan, crossings, visits))
