"""What a run records beside its results: their source, the frames searched and the threshold."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import InputError
from ..frames import MAX_FRAMES
from ..text import as_number, as_objects, malformed, read_text
from .model import Results

SUMMARY = "summary"  # A run's summary lies among its results.
_HIDDEN = ".plsdet"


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
    def around(cls, place: Path) -> "RunRecord":
        """That of the nearest output folder that holds a file or folder."""
        place = place.absolute()
        marked = (
            folder
            for folder in (place, *place.parents)
            if (folder / _HIDDEN).is_dir() or (folder / f"{SUMMARY}.json").is_file()
        )
        return cls(next(marked, place if place.is_dir() else place.parent))

    def _read(self) -> Iterator[dict[str, Any]]:
        # Files that are damaged, or another program's, record nothing.
        for path in sorted(self.folder.glob(f"{SUMMARY}*.json")):
            with suppress(ValueError, KeyError):
                yield from as_objects(json.loads(read_text(path)), "sources")
        # A summary lists the last run's sources, and the stamps those of all runs.
        for path in (self.folder / _HIDDEN / "stamps").glob("*.json"):
            with suppress(ValueError, KeyError, TypeError):
                yield dict(json.loads(read_text(path))["outcome"])

    @cached_property
    def outcomes(self) -> dict[str, dict[str, Any]]:
        """By the result's path from the folder."""
        return {str(entry["result"]): entry for entry in self._read() if entry.get("result")}

    def outcome(self, path: Path) -> dict[str, Any]:
        """A result file's; empty if there is none."""
        path = path.absolute()
        name = path.relative_to(self.folder).as_posix() if path.is_relative_to(self.folder) else ""
        return self.outcomes.get(name, {})

    def annotated(self, results: Results, outcome: dict[str, Any]) -> Results:
        """The results with what an outcome adds, unless they are plainly not that run's."""
        if not outcome:
            return results
        with malformed(self.folder / f"{SUMMARY}.json", "summary"):
            searched = results.searched
            if searched is None and outcome.get("searched"):
                runs = [range(*run) for run in outcome["searched"]]
                if max(run.stop for run in runs) > MAX_FRAMES:
                    raise InputError(f"{self.folder}: frames go past the limit of {MAX_FRAMES:,}")
                searched = np.unique(np.concatenate([np.array(run, np.int64) for run in runs]))
                if not np.isin(results.numbers, searched).all():
                    return results
            threshold = outcome.get("threshold")
            return replace(
                results,
                searched=searched,
                threshold=None if threshold is None else as_number(threshold, "threshold"),
                source=self.folder / outcome["source"] if outcome.get("source") else None,
            )
