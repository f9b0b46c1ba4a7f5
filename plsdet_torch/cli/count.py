"""Count people, crossings of lines and visits to zones, in the results of `track`."""

import json
import logging
import math
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from ..counting import Line, Plan, Zone, count_results
from ..counting.places import Point
from ..data.printing import printable
from ..errors import require
from .options import UsageError, above_zero, usage

_VISITS = (
    "{visits} visits by {visitors} people; "
    "mean dwell {mean_dwell:.1f} s a visit, {dwell_per_visitor:.1f} s a person"
)

log = logging.getLogger(__name__)


def _line(points: tuple[Point, ...]) -> Line:
    require(len(points) == 2, "a line has two ends")
    return Line(*points)


def _named[Place: (Line, Zone)](
    make: Callable[[tuple[Point, ...]], Place], text: str
) -> tuple[str, Place]:
    name, _, coordinates = text.rpartition("=")
    try:
        numbers = [float(number) for number in coordinates.split(",")]
    except ValueError:
        numbers = []
    try:
        is_sound = name.strip() and numbers and len(numbers) % 2 == 0
        require(bool(is_sound), "expected a name, =, and pairs of numbers between commas")
        return name.strip(), make(tuple(zip(numbers[::2], numbers[1::2], strict=True)))
    except ValueError as error:
        raise ArgumentTypeError(f"{text}: {error}") from error


def add_arguments(parser: ArgumentParser) -> None:
    """Declare the command's options."""
    add = parser.add_argument
    add("results", type=Path, metavar="RESULTS", help="a file of tracks, or a folder of them")
    add(
        "--line",
        type=partial(_named, _line),
        action="append",
        default=[],
        metavar="NAME=X1,Y1,X2,Y2",
        help="count crossings, by people's feet; for a line drawn downwards, `in` is to the right",
    )
    add(
        "--zone",
        type=partial(_named, Zone),
        action="append",
        default=[],
        metavar="NAME=X1,Y1,X2,Y2,X3,Y3...",
        help="count visits to a polygon, and their mean dwell",
    )
    add(
        "--every",
        type=above_zero,
        metavar="SECONDS",
        help="the length of an interval (default: the whole video)",
    )
    add("--fps", type=above_zero, help="the frame rate, in place of the results' times")
    add("--threshold", type=float, metavar="SCORE", help="leave out the boxes that score less")
    add("--out", type=Path, metavar="DIR", help="save counts.csv, and a picture of each video")
    add("--json", action="store_true", help="print the figures as one JSON object")


def _by_name[Place: (Line, Zone)](
    places: Sequence[tuple[str, Place]], option: str
) -> dict[str, Place]:
    if len(dict(places)) < len(places):
        raise UsageError(f"each {option} needs a name of its own")
    return dict(places)


def _print(name: str, figures: Mapping[str, Any], has_intervals: bool) -> None:
    lines = [f"{name}: {figures['people']} people"]
    for line, crossed in figures["totals"].items():
        lines.append(f"  {line}: {crossed['in']} in, {crossed['out']} out")
    for zone, visited in figures["zones"].items():
        lines.append(
            f"  {zone}: {_VISITS.format_map(visited) if visited['visits'] else 'no visits'}"
        )
    if has_intervals:
        rows = figures["intervals"]
        for row in rows[0].keys(), *(row.values() for row in rows):
            cells = zip(row, rows[0], strict=True)
            lines.append(
                "".join(
                    f"{'' if cell is None else cell:>{max(len(title), 8) + 2}}"
                    for cell, title in cells
                )
            )
    print("\n".join(map(printable, lines)))


def run(options: Namespace) -> int:
    """Count, and print the figures."""
    if options.threshold is not None and math.isnan(options.threshold):
        raise UsageError("--threshold must be a number")
    with usage():
        plan = Plan(
            _by_name(options.line, "--line"), _by_name(options.zone, "--zone"), options.every
        )
    tally = count_results(
        options.results, plan, options.out, fps=options.fps, threshold=options.threshold
    )
    figures = tally.figures()
    if options.json:
        print(json.dumps(figures))
    else:
        for name, video in figures["videos"].items():
            _print(name, video, has_intervals=bool(options.every and not options.out))
        if len(tally.videos) > 1:
            _print(f"all {len(tally.videos)} videos", figures, has_intervals=False)
    for error in tally.errors:
        log.error("%s", error)
    return int(bool(tally.errors))
