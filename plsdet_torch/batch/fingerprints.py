"""Telling whether files are as they were, even after they were copied or moved."""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ..data.folders import walk
from ..data.sources import Source

_BLOCK = 1 << 18
_BLOCKS = 64  # A file of more blocks is told by its size and by so many, spread evenly over it.


def digest(value: object) -> str:
    """A short, stable name for any JSON value."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:32]


def _files(paths: Iterable[Path]) -> Iterator[tuple[str, Path]]:
    """The regular files, each with its name within the folder that stood for it, if one did."""
    for path in paths:
        with suppress(OSError):
            for file in walk(path, lambda _: True) if path.is_dir() else [path]:
                if file.is_file():
                    yield str(file.relative_to(path)), file


def _state(paths: Iterable[Path]) -> str:
    total = hashlib.sha256()
    for _, file in _files(paths):
        with suppress(OSError):
            status = file.stat()
            total.update(ascii([str(file.absolute()), status.st_size, status.st_mtime_ns]).encode())
    return total.hexdigest()[:32]


def _contents(paths: Iterable[Path]) -> str:
    total = hashlib.sha256()
    for name, path in _files(paths):
        with suppress(OSError), path.open("rb") as file:
            size = os.fstat(file.fileno()).st_size
            total.update(ascii([name, size]).encode())
            if size <= _BLOCKS * _BLOCK:
                total.update(file.read())
                continue
            for block in range(_BLOCKS):
                file.seek((size - _BLOCK) * block // (_BLOCKS - 1))
                total.update(file.read(_BLOCK))
    return total.hexdigest()[:32]


class Fingerprint(NamedTuple):
    """Of files or folders: their places, sizes and times, which are quick to check, and their bytes."""

    state: str
    contents: str

    @classmethod
    def of(cls, paths: Sequence[Path]) -> Fingerprint:
        """As they are now."""
        return cls(_state(paths), _contents(paths))

    def renewed(self, paths: Sequence[Path]) -> Fingerprint | None:
        """As they are now, if they still hold the same."""
        state = _state(paths)
        if state == self.state or _contents(paths) == self.contents:
            return self._replace(state=state)
        return None


def source_bytes(source: Source) -> int:
    """The size of a source's files."""
    total = 0
    for path in source.files:
        with suppress(OSError):
            total += path.stat().st_size
    return total
