"""The output folder's record of what has been done, by which a run resumes and nothing is lost."""

import json
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ..data.exports import labelled_image
from ..data.folders import HIDDEN
from ..data.sources import Source
from ..errors import InputError
from ..files import install, replacing, set_aside
from .fingerprints import Fingerprint, digest


@dataclass(frozen=True)
class Stamp:
    """What a result was made from, and the files that were made with it."""

    source: str = ""
    settings: str = ""
    input: Fingerprint = Fingerprint("", "")  # noqa: RUF009 - it cannot change.
    files: Mapping[str, Fingerprint] = field(default_factory=dict)
    outcome: Mapping[str, Any] = field(default_factory=dict)
    folder: str = ""  # Where the output folder was.

    @property
    def key(self) -> str:
        """Equal for work that gives equal results."""
        return digest([self.settings, self.input.contents])

    @property
    def is_done(self) -> bool:
        """Whether all of the source was searched."""
        return self.outcome.get("status") == "done"

    @classmethod
    def parse(cls, text: bytes) -> Stamp:
        """Of one that is damaged or from an earlier release, only what vouches for nothing."""
        try:
            fields = json.loads(text)
            files = {name: Fingerprint(*marks) for name, marks in fields["files"].items()}
            if "input" not in fields:
                return cls(fields["source"], files=files)
            return cls(**fields | {"input": Fingerprint(*fields["input"]), "files": files})
        except AttributeError, KeyError, TypeError, ValueError:
            return cls()


class Drafts:
    """Private places for a job's files, by their names from the output folder."""

    def __init__(self, prefix: Path) -> None:
        self._prefix = prefix
        self.paths: dict[str, Path] = {}
        self.in_place: set[str] = set()  # Names whose path is their final one.

    def place(self, name: str) -> Path:
        """Where to write a file or a folder."""
        return self.paths.setdefault(name, Path(f"{self._prefix}.{len(self.paths)}"))


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


class Ledger:
    """A stamp for each result file. Every file enters the output folder through `commit`.

    A stamp is written before its files are moved into place and holds their fingerprints, so however
    a run is killed, no stamp vouches for a file that it does not describe.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder.absolute()
        self._stamps = self.folder / HIDDEN / "stamps"
        self._drafts = self.folder / HIDDEN / "drafts"
        for place in self._stamps, self._drafts:
            place.mkdir(parents=True, exist_ok=True)

    def _stamp_path(self, name: str) -> Path:
        return self._stamps / f"{digest(name)}.json"

    def stamp(self, name: str) -> Stamp | None:
        """What is recorded of a result file, if we ever wrote it."""
        try:
            return Stamp.parse(self._stamp_path(name).read_bytes())
        except FileNotFoundError:
            return None

    def record(self, name: str, stamp: Stamp) -> None:
        """Write a stamp."""
        with replacing(self._stamp_path(name)) as draft:
            draft.write_text(json.dumps(vars(replace(stamp, folder=str(self.folder)))))

    def segments(self, name: str) -> Path:
        """The folder for the unfinished work on a result."""
        return self.folder / HIDDEN / "segments" / digest(name)

    def intact(self, stamp: Stamp) -> dict[str, Fingerprint] | None:
        """The fingerprints of a stamp's files, if it has some and all are as they were left."""
        files = self._corrected(stamp)
        for name in stamp.files.keys() - files.keys():
            if (now := stamp.files[name].renewed([self.folder / name])) is None:
                return None
            files[name] = now
        return files or None

    def _corrected(self, stamp: Stamp) -> dict[str, Fingerprint]:
        """Labels that were edited, as they are meant to be, and their frames; as we wrote them."""
        files: dict[str, Fingerprint] = {}
        for name, recorded in stamp.files.items():
            path = self.folder / name
            image = labelled_image(name) or ""
            if image in stamp.files and path.is_file() and not recorded.renewed([path]):
                files |= {name: recorded, image: stamp.files[image]}
        return files

    def _still_right(self, old: Stamp, new: Stamp) -> dict[str, Fingerprint]:
        """Whatever the model, corrections of the same recording are better than its boxes."""
        return self._corrected(old) if old.input.contents == new.input.contents else {}

    def _still_there(self, stamp: Stamp) -> dict[str, Fingerprint]:
        files = stamp.files.items()
        return {name: marks for name, marks in files if marks.renewed([self.folder / name])}

    def finished(self, name: str, source: Source, settings: str) -> Stamp | None:
        """The stamp of a result that was made from the same bytes with the same settings."""
        stamp = self.stamp(name)
        if not stamp or stamp.settings != settings or not stamp.is_done:
            return None
        if not (input := stamp.input.renewed(source.files)) or not (files := self.intact(stamp)):
            return None
        outcome = {**stamp.outcome, "source": str(source)}
        renewed = replace(stamp, source=str(source), input=input, files=files, outcome=outcome)
        if renewed != stamp:  # It was moved or touched; next time its bytes need not be read.
            self.record(name, renewed)
        return renewed

    def claim(self, name: str, new: Stamp | None = None) -> None:
        """Refuse a result's name if it is someone else's file, or holds another input's results."""
        path = self.folder / name
        if not os.path.lexists(path):
            return
        if (old := self.stamp(name)) is None:
            raise InputError(f"{path}: not written by plsdet, so not replaced; move it")
        if new is None or old.input.contents == new.input.contents:
            return
        was_moved = old.folder not in ("", str(self.folder))
        both_exist = os.path.exists(old.source) and os.path.exists(new.source)  # noqa: PTH110
        if both_exist and not was_moved and not Path(old.source).samefile(new.source):
            raise InputError(f"{path}: holds the results of {old.source}; use another folder")

    def _shown(self, kept: Iterable[Path | None]) -> list[str]:
        return [path.relative_to(self.folder).as_posix() for path in kept if path]

    def retire(self, name: str, new: Stamp) -> list[str]:
        """Set aside those of a result's files that would be taken for the work of `new`."""
        old = self.stamp(name) or Stamp()
        names = sorted(set(old.files).difference(new.files, self._still_right(old, new)))
        inside = (file for file in names if not Path(file).anchor and ".." not in Path(file).parts)
        return self._shown(set_aside(self.folder / file) for file in inside if _is_visible(file))

    @contextmanager
    def drafts(self, name: str) -> Iterator[Drafts]:
        """They are removed afterwards, unless `commit` has moved them."""
        drafts = Drafts(self._drafts / f"{digest(name)}.{uuid.uuid4().hex}")
        try:
            yield drafts
        finally:
            for file in drafts.paths.keys() - drafts.in_place:
                _remove(drafts.paths[file])

    def commit(self, name: str, stamp: Stamp, drafts: Drafts) -> list[str]:
        """Record a job and move its files into place. Gives where those that were in the way are."""
        old = self.stamp(name) or Stamp()
        corrected = self._still_right(old, stamp)
        new = {file: path for file, path in drafts.paths.items() if file not in corrected}
        files = corrected | {file: Fingerprint.of([path]) for file, path in new.items()}
        if old.key == stamp.key and old.is_done:  # Such as a drawing that was asked for last time.
            files = self._still_there(old) | files
        stamp = replace(stamp, files=files)
        kept = self.retire(name, stamp)
        self.record(name, stamp)
        for file, draft in new.items():
            path = self.folder / file
            is_there = file in drafts.in_place or (path.is_dir() and files[file].renewed([path]))
            if not is_there:
                kept += self._shown([install(draft, path, keep=_is_visible(file))])
        return kept

    def begin_in_place(self, name: str, stamp: Stamp, drafts: Drafts) -> list[str]:
        """Clear the way for a result that is read while it is written, and is kept however that ends."""
        kept = self.retire(name, Stamp())  # No two sessions are the same recording.
        drafts.place(name).touch()
        kept += self.commit(name, stamp, drafts)
        drafts.paths[name] = self.folder / name
        drafts.in_place.add(name)
        return kept

    def sweep(self, names: Iterable[str]) -> None:
        """Delete the drafts of these results that a killed process left behind."""
        if left := list(self._drafts.iterdir()):
            digests = set(map(digest, names))
            for path in left:
                if path.name.partition(".")[0] in digests:
                    _remove(path)


def _is_visible(file: str) -> bool:
    """A hidden file is only a part of a visible one, which is kept in its turn."""
    return not file.startswith(f"{HIDDEN}/")
