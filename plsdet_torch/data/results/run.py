"""The results in a file or a folder, by the name of their source."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from ..folders import HIDDEN
from ..labels import Dataset
from ..text import Notes
from .model import Results
from .reading import is_coco, read_coco_results, read_results, result_files
from .record import RunRecord


@dataclass(frozen=True, eq=False)
class Entry:
    """One source's results, which are read when they are wanted."""

    name: str
    path: Path
    record: RunRecord
    outcome: dict[str, Any]
    loaded: Results | None = None

    def __str__(self) -> str:
        return str(self.path) if self.loaded is None else f"{self.name} in {self.path}"

    @property
    def footage(self) -> tuple[str, ...] | None:
        """Equal for results of the same file and bytes from the same frame on; None if not recorded."""
        source, fingerprint, searched = map(self.outcome.get, ("source", "input", "searched"))
        if not (
            source and isinstance(fingerprint, list) and isinstance(searched, list) and searched
        ):
            return None
        contents = fingerprint[-1:]  # Before it come the file's size and time.
        return str(source), str(contents), str(searched[0][0])

    def read(self, dataset: Dataset | None = None, notes: Notes | None = None) -> Results:
        """The results, with all that their run recorded."""
        return self.record.annotated(
            self.loaded or read_results(self.path, dataset, notes), self.outcome
        )


def result_entries(place: Path, dataset: Dataset | None = None) -> Iterator[Entry]:
    """Each source's entry. A bare list of COCO results needs the `dataset` for its names."""
    records: dict[Path, RunRecord] = {}  # Each is read once, however many subfolders it has.
    around = cache(RunRecord.around)
    for path in result_files(place):
        record = records.setdefault(around(path.parent).folder, around(path.parent))
        if is_coco(path):
            for name, results in read_coco_results(path, dataset).items():
                outcome = record.outcomes.get(f"{HIDDEN}/coco/{name}.jsonl", {})
                yield Entry(name, path, record, outcome, results)
            continue
        name = (
            path.relative_to(place if place.is_dir() else place.parent).with_suffix("").as_posix()
        )
        whole = path.absolute()
        if (whole.parent.name, whole.stem) == ("det", "det"):  # As MOTChallenge keeps them.
            name = whole.parent.parent.name
        yield Entry(name, path, record, record.outcome(path))
