"""What a run records beside its results: their source, the frames searched and the threshold."""

import json
import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...errors import InputError
from ..folders import HIDDEN, descendants
from ..frames import MAX_FRAMES
from ..text import as_number, as_objects, malformed, read_text
from .model import Results, stated_size

SUMMARY = "summary"  # A run's summary lies among its results.


def add_searched(runs: list[list[int]], frame: int) -> None:
    """Extend `[start, stop, step]` runs of frames by one more frame, later than them all."""
    if runs:
        start, stop, step = runs[-1]
        gap = frame - (stop - 1)
        if gap == step or stop == start + 1:
            runs[-1] = [start, frame + 1, gap]
            return
    runs.append([frame, frame + 1, 1])


class RunRecord:
    """The outcomes that the runs into one folder left there, by result file."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @classmethod
    def around(cls, place: Path) -> RunRecord:
        """That of the nearest output folder that holds a folder, or is it."""
        place = place.absolute()
        marked = (
            folder
            for folder in (place, *place.parents)
            if (folder / HIDDEN).is_dir() or (folder / f"{SUMMARY}.json").is_file()
        )
        return cls(next(marked, place))

    @classmethod
    def below(cls, place: Path) -> list[RunRecord]:
        """Those of the output folders at any depth in a folder."""
        summaries = (
            path for path in descendants(place, {".json"}) if path.name.startswith(SUMMARY)
        )
        return list(map(cls, dict.fromkeys(path.parent for path in summaries)))

    def _summarised(self) -> Iterator[dict[str, Any]]:
        # Files that are damaged, or another program's, record nothing.
        for path in sorted(self.folder.glob(f"{SUMMARY}*.json")):
            with suppress(ValueError, KeyError):
                yield from as_objects(json.loads(read_text(path)), "sources")

    def _read(self) -> Iterator[dict[str, Any]]:
        yield from self._summarised()
        # A summary lists the last run's sources, and the stamps those of all runs.
        for path in (self.folder / HIDDEN / "stamps").glob("*.json"):
            with suppress(ValueError, KeyError, TypeError):
                stamp = json.loads(read_text(path))
                yield dict(stamp["outcome"], input=stamp.get("input"))

    @cached_property
    def outcomes(self) -> dict[str, dict[str, Any]]:
        """By the result's path from the folder."""
        return {str(entry["result"]): entry for entry in self._read() if entry.get("result")}

    def outcome(self, path: Path) -> dict[str, Any]:
        """A result file's; empty if there is none."""
        path = path.absolute()
        name = path.relative_to(self.folder).as_posix() if path.is_relative_to(self.folder) else ""
        return self.outcomes.get(name, {})

    def failures(self) -> list[str]:
        """Why each source of the last run that has no results has none."""
        failed = (entry for entry in self._summarised() if entry.get("status") == "failed")
        return [str(entry.get("error") or entry.get("source")) for entry in failed]

    def _searched(self, outcome: dict[str, Any]) -> NDArray | None:
        runs = [range(*run) for run in outcome.get("searched") or ()]
        if sum(map(len, runs)) > MAX_FRAMES:
            raise InputError(f"{self.folder}: frames go past the limit of {MAX_FRAMES:,}")
        frames = [np.arange(run.start, run.stop, run.step) for run in runs]
        return np.unique(np.concatenate(frames)) if frames else None

    def annotated(self, results: Results, outcome: dict[str, Any]) -> Results:
        """The results with what an outcome adds, unless they are plainly not that run's."""
        if not outcome:
            return results
        with malformed(self.folder / f"{SUMMARY}.json", "summary"):
            if results.searched is None and (searched := self._searched(outcome)) is not None:
                if not np.isin(results.numbers, searched).all():
                    return results
                results = _with_search(results, searched, outcome.get("span"))
            aspect = as_number(outcome.get("aspect", 0), "aspect")
            return replace(
                results,
                size=results.size or stated_size(outcome),
                threshold=_threshold(outcome),
                source=self.folder / outcome["source"] if outcome.get("source") else None,
                pixel_aspect=aspect if aspect > 0 else None,
                resized=np.array(outcome.get("resized", []), np.int64).reshape(-1, 3),
            )


def _threshold(outcome: dict[str, Any]) -> float | None:
    if "threshold" not in outcome:
        return None
    stated = outcome["threshold"]
    return -math.inf if stated is None else as_number(stated, "threshold")


def _with_search(results: Results, searched: NDArray, span: list[float] | None) -> Results:
    """A table's results with their frames, and with the times of the first and the last.

    Boxes that have no times get none, since the video's rate may have varied in between.
    """
    ends = {}
    if span and (results.times or not len(results.numbers)):
        frames = searched[[0, -1]].tolist()
        ends = {frame: as_number(time, "span") for frame, time in zip(frames, span, strict=True)}
    return replace(results, searched=searched, times={**ends, **results.times})
