"""The output folder's record of what has been done, by which a run resumes."""

import filecmp
import hashlib
import json
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from ..data.sources import Source
from ..errors import InputError

HIDDEN = ".plsdet"
STALE = ".stale"


def digest(value: object) -> str:
    """A short, stable name for any JSON value."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:32]


def _state(path: Path) -> list[int] | None:
    with suppress(OSError):
        status = path.stat()
        return [status.st_size, status.st_mtime_ns]
    return None


def fingerprint(source: Source) -> str:
    """Changes when any of a source's files is added, removed, resized or touched."""
    return digest([source.rate, [(path.name, _state(path)) for path in source.files]])


def source_bytes(source: Source) -> int:
    """The size of a source's files."""
    return sum(state[0] for path in source.files if (state := _state(path)))


class Ledger:
    """A stamp for each result file, saying what it was made from. Paths are from the output folder.

    A stamp is written before its files are moved into place and names their sizes and times, so
    however a run is killed, no stamp vouches for a file that it does not describe.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._stamps, self._drafts = folder / HIDDEN / "stamps", folder / HIDDEN / "drafts"
        for place in self._stamps, self._drafts:
            place.mkdir(parents=True, exist_ok=True)

    def _stamp_path(self, name: str) -> Path:
        return self._stamps / f"{digest(name)}.json"

    def stamp(self, name: str) -> dict[str, Any] | None:
        """What is recorded of a result file: nothing if we never wrote it, empty if that is unreadable."""
        try:
            return dict(json.loads(self._stamp_path(name).read_bytes()))
        except FileNotFoundError:
            return None
        except (TypeError, ValueError):
            return {}

    def finished(self, name: str, key: str, files: Iterable[str]) -> dict[str, Any] | None:
        """The recorded outcome, if the files are as a completed job with this key left them."""
        stamp = self.stamp(name)
        if not stamp or stamp.get("key") != key:
            return None
        intact = all(stamp["files"].get(file, ()) == _state(self.folder / file) for file in files)
        return stamp["outcome"] if intact else None

    def own_stamp(self, name: str) -> dict[str, Any] | None:
        """The stamp of a file that is about to be replaced, which must not be someone else's."""
        stamp = self.stamp(name)
        if stamp is None and (self.folder / name).exists():
            raise InputError(
                f"{self.folder / name}: not written by plsdet, so not replaced; move it"
            )
        return stamp

    def mark_stale(self, file: str) -> None:
        """Rename a file, if it exists, so that it is kept but not taken for a current result."""
        with suppress(FileNotFoundError):
            (self.folder / file).replace(self.folder / (file + STALE))

    def drop_stale(self, file: str) -> None:
        """Delete the stale copy of a file that has been made afresh."""
        (self.folder / (file + STALE)).unlink(missing_ok=True)

    def retire(self, name: str, key: str, source: Source) -> None:
        """Before a source is redone, mark as stale the files made from other input or settings."""
        stamp = self.own_stamp(name)
        if not stamp or stamp.get("key") == key:
            return
        owner, path = Path(stamp["source"]), source.path
        if owner != path and owner.exists() and (self.folder / name).exists():
            copies = owner.is_file() and filecmp.cmp(owner, path, shallow=False)
            if not (copies or owner.samefile(path)):
                raise InputError(
                    f"{self.folder / name}: holds the results of {owner}; use another folder"
                )
        for file in stamp["files"]:
            if ".." not in Path(file).parts and not Path(file).is_absolute():
                self.mark_stale(file)

    @contextmanager
    def drafts(self, name: str, files: Iterable[str]) -> Iterator[dict[str, Path]]:
        """A private path for each file, removed afterwards unless `commit` has moved it."""
        paths = {file: self._draft(name, index) for index, file in enumerate(files)}
        try:
            yield paths
        finally:
            for path in paths.values():
                path.unlink(missing_ok=True)

    def _draft(self, name: str, part: object) -> Path:
        return self._drafts / f"{digest(name)}.{os.getpid()}.{part}"

    def commit(
        self,
        name: str,
        key: str,
        source: Source,
        drafts: Mapping[str, Path],
        outcome: Mapping[str, Any],
    ) -> None:
        """Record a job, and move its files into place."""
        files = {file: _state(path) for file, path in drafts.items()}
        stamp = self._draft(name, "stamp")
        stamp.write_text(
            json.dumps({"source": str(source.path), "key": key, "files": files, "outcome": outcome})
        )
        stamp.replace(self._stamp_path(name))
        for file, path in drafts.items():
            (self.folder / file).parent.mkdir(parents=True, exist_ok=True)
            path.replace(self.folder / file)
            self.drop_stale(file)

    def sweep(self, names: Iterable[str]) -> None:
        """Delete the drafts of these results that a killed run left behind."""
        own = set(map(digest, names))
        for path in self._drafts.iterdir():
            if path.name.partition(".")[0] in own:
                path.unlink(missing_ok=True)
