"""The files that stand for a whole run: its summary, and a data set's description."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ..data.results import COCO_FILE, YOLO_DESCRIPTION, write_coco
from ..data.sources import Source
from ..files import set_aside
from .ledger import Ledger, Stamp
from .outcomes import Outcome, Summary
from .output import Output

_DATASET_FILES = {"coco": COCO_FILE, "yolo": "data.yaml"}


class Reports:
    """Refuses at once if one of those files would replace someone else's."""

    def __init__(self, ledger: Ledger, output: Output) -> None:
        self._ledger = ledger
        self._output = output
        self._name = ""  # The summary's.
        self._earlier: Path | None = None
        self._was_intact = False
        if output.format in _DATASET_FILES:
            ledger.claim(_DATASET_FILES[output.format])

    def begin(self, name: str) -> None:
        """Set the last run's summary aside, as until this one ends it would pass for its own."""
        self._name = name
        self._ledger.claim(name)
        self._was_intact = bool(self._ledger.intact(self._ledger.stamp(name) or Stamp()))
        self._earlier = set_aside(self._ledger.folder / name)

    def _write(self, name: str, write: Callable[[Path], object]) -> list[str]:
        with self._ledger.drafts(name) as drafts:
            write(drafts.place(name))
            return self._ledger.commit(name, Stamp(), drafts)

    def write_dataset(self, outcomes: Mapping[Source, Outcome]) -> list[str]:
        """If the format has such a file, and there are results for it. Gives what was set aside."""
        output = self._output
        parts = [
            (source, output.folder / outcome.result)
            for source, outcome in outcomes.items()
            if outcome.result
        ]
        if not parts or output.format not in _DATASET_FILES:
            return []
        name = _DATASET_FILES[output.format]
        if output.format == "coco":
            return self._write(name, lambda path: write_coco(path, parts, output.labels))
        if (output.folder / name).exists():  # Ours never changes, so any difference is an edit.
            return []
        return self._write(name, lambda path: path.write_text(YOLO_DESCRIPTION))

    def write_summary(self, summary: Summary) -> Summary:
        """The last run's is kept, unless this one says all that it did."""
        if self._earlier:
            if (
                self._was_intact
                and not summary.replaced
                and _covers(summary.outcomes, self._earlier)
            ):
                self._earlier.unlink()
            else:
                summary = replace(summary, replaced=[*summary.replaced, self._earlier.name])
        self._write(self._name, lambda path: path.write_text(summary.to_json() + "\n"))
        return summary


def _covers(outcomes: Sequence[Outcome], earlier: Path) -> bool:
    results = {source["result"] for source in json.loads(earlier.read_bytes())["sources"]}
    return results - {None} <= {outcome.result for outcome in outcomes}
