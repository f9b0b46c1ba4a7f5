"""Counting in every video of a run."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any

from ..data.folders import COUNTED
from ..data.results import COUNTS_FILE, Entry, Results, RunRecord, result_entries
from ..data.text import Notes
from ..errors import InputError
from ..files import replacing
from .counts import Counts, Plan, count, crossing_figures, visit_figures
from .paths import Paths
from .picture import save_picture
from .table import write_table


@dataclass(frozen=True, eq=False)
class Tally:
    """Each video's counts by its name, why others are missing or incomplete, and what to beware of."""

    plan: Plan
    videos: dict[str, Counts] = field(default_factory=dict)
    errors: list[str] = field(default_factory=list)
    notes: Notes = field(default_factory=Notes)

    def _totals(self, videos: Iterable[Counts]) -> dict[str, Any]:
        videos = list(videos)
        lines = {
            name: crossing_figures([one.crossings[name] for one in videos])
            for name in self.plan.lines
        }
        zones = {
            name: visit_figures([one.visits[name] for one in videos]) for name in self.plan.zones
        }
        return {"people": sum(one.people for one in videos), "totals": lines, "zones": zones}

    def figures(self) -> dict[str, Any]:
        """By their names in JSON: those of all the videos together, and each one's."""
        videos = {
            name: self._totals([counts]) | {"intervals": counts.intervals}
            for name, counts in self.videos.items()
        }
        rest = {"videos": videos, "errors": self.errors, "notes": list(self.notes)}
        return self._totals(self.videos.values()) | rest


def _note_places_outside(entry: Entry, results: Results, tally: Tally) -> None:
    if results.size is None:
        return
    width, height = results.size
    for places in tally.plan.lines, tally.plan.zones:
        for name in places:
            points = places[name].points
            if (points.min(0) >= results.size).any() or (points.max(0) <= 0).any():
                tally.notes.add(f"{entry}: {name} lies outside its {width}×{height} picture")


def _tracks(entry: Entry, threshold: float | None, notes: Notes) -> Results:
    results = entry.read(notes=notes)
    if threshold is not None:
        return results.from_score(threshold)
    if results.threshold == -math.inf:
        notes.add(f"{entry}: was made with no threshold, so every guess counts; give --threshold")
    return results


def _each_video_once(
    entries: list[Entry], tally: Tally, fps: float | None, threshold: float | None
) -> Iterator[tuple[Entry, Results, Paths]]:
    """Reruns leave a video's results under several names or formats. The newest tracks stand for it."""
    counted: dict[object, Entry] = {}
    problems: dict[Entry, str] = {}

    def other_than(entry: Entry) -> Entry | None:
        return counted.get(entry.name) or counted.get(entry.footage or entry.name)

    for entry in sorted(entries, key=lambda entry: -entry.path.lstat().st_mtime):
        if other_than(entry):
            continue
        try:
            results = _tracks(entry, threshold, tally.notes)
            paths = Paths.of(results, fps)
        except ValueError as error:
            problems[entry] = str(error) if isinstance(error, InputError) else f"{entry}: {error}"
        else:
            counted[entry.name] = counted[entry.footage or entry.name] = entry
            yield entry, results, paths
    for entry in entries:
        if (other := other_than(entry)) is None:
            tally.errors.append(problems[entry])
        elif other is not entry:
            tally.notes.add(f"{entry}: not counted, as {other} has tracks of the same video")


def _picture_name(video: str) -> Path:
    """A name from within a COCO file may point anywhere, and the picture must stay in its folder."""
    name = Path(f"{video}{COUNTED}.png")
    return Path(*(part for part in name.parts if part not in (name.anchor, "..")))


def _refuse_if_empty(videos: Mapping[str, Counts], errors: list[str], place: Path) -> None:
    if not videos:
        more = f" (and {len(errors) - 1:,} more)" if len(errors) > 1 else ""
        raise InputError(
            errors[0] + more if errors else f"{place}: holds no results of `plsdet track`"
        )


def count_results(
    place: str | PathLike[str],
    plan: Plan,
    out: str | PathLike[str] | None = None,
    *,
    fps: float | None = None,
    threshold: float | None = None,
) -> Tally:
    """Count in a file of tracks, or in a folder of them. One that cannot be used fails alone.

    Args:
        place: The results.
        plan: What to count.
        out: A folder for the table, and for a picture of each video. Earlier ones are kept.
        fps: The frame rate, in place of the results' times.
        threshold: Leave out the boxes that score less.
    """
    place = Path(place)
    tally = Tally(plan)
    entries = list(result_entries(place))
    for entry, results, paths in _each_video_once(entries, tally, fps, threshold):
        counts = tally.videos[entry.name] = count(paths, plan)
        _note_places_outside(entry, results, tally)
        if damage := entry.outcome.get("error"):
            tally.errors.append(f"{entry}: covers only part of its video: {damage}")
        if out is not None:
            with replacing(Path(out) / _picture_name(entry.name), keep=True) as draft:
                save_picture(draft, results, paths, plan, counts)
    for record in RunRecord.below(place):
        tally.errors.extend(f"not tracked: {cause}" for cause in record.failures())
    in_order = {
        entry.name: tally.videos[entry.name] for entry in entries if entry.name in tally.videos
    }
    tally = replace(tally, videos=in_order)
    _refuse_if_empty(tally.videos, tally.errors, place)
    if out is not None:
        with replacing(Path(out) / COUNTS_FILE, keep=True) as draft:
            write_table(draft, plan, tally.videos)
    return tally
