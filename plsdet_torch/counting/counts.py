"""One video's figures, interval by interval."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import require
from ..video.settings import TIME_TOLERANCE
from .paths import Paths
from .places import Crossings, Line, Visits, Zone

_DECIMALS = 3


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
            *(f"{figure}_{name}" for name in self.lines for figure in ("in", "out")),
            *(f"{figure}_{name}" for name in self.zones for figure in ("visits", "mean_dwell")),
        ]


def crossing_figures(inward: NDArray) -> dict[str, int]:
    """The number in each direction."""
    return {"in": int(inward.sum()), "out": int((~inward).sum())}


def visit_figures(dwell: NDArray) -> dict[str, Any]:
    """Their number, and their mean seconds if there are any."""
    mean = round(float(dwell.mean()), _DECIMALS) if len(dwell) else None
    return {"visits": len(dwell), "mean_dwell": mean}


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


def _rows(
    paths: Paths, plan: Plan, crossings: Mapping[str, Crossings], visits: Mapping[str, Visits]
) -> list[dict[str, Any]]:
    if not len(paths.clock):  # An empty table does not say how long nobody was seen.
        unknown = "start", "end", *(f"mean_dwell_{name}" for name in plan.zones)
        return [dict.fromkeys(plan.columns(), 0) | dict.fromkeys(unknown)]
    intervals = _Intervals(paths, plan.every)
    present = np.bincount(paths.frames, minlength=len(paths.clock))
    arrives = paths.is_first | (np.diff(intervals.of_frame[paths.frames], prepend=0) != 0)
    columns = [
        intervals.starts,
        intervals.ends,
        intervals.sums(paths.frames) / np.bincount(intervals.of_frame),
        np.maximum.reduceat(present, intervals.firsts),
        intervals.sums(paths.frames[arrives]),
    ]
    for frames, inward in crossings.values():
        columns += [intervals.sums(frames[inward]), intervals.sums(frames[~inward])]
    for frames, dwell in visits.values():
        number = intervals.sums(frames)
        columns += [number, intervals.sums(frames, dwell) / np.where(number, number, math.nan)]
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
