"""Writing a file so that it appears whole or not at all, and loses nothing that was there."""

import filecmp
import hashlib
import logging
import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from .errors import InputError

_log = logging.getLogger(__name__)

# After the suffix, so that nothing takes the file for a current result.
_REPLACED = ".replaced-"


def refuse_special(path: Path) -> None:
    """Refuse a pipe or a device, as opening one could wait for ever."""
    is_the_shells = path.is_relative_to("/dev") and path.is_fifo()  # It has a writer.
    if path.exists() and not (path.is_file() or path.is_dir() or is_the_shells):
        raise InputError(f"{path}: not a regular file")


def file_digest(path: Path) -> str:
    """Of a file's content."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def is_set_aside(name: str) -> bool:
    """Whether `set_aside` gives such names."""
    return re.search(rf"{re.escape(_REPLACED)}\d+$", name) is not None


def set_aside(path: Path) -> Path | None:
    """Rename a file or folder to the first free `NAME.replaced-N`; None if there is none to rename."""
    if not os.path.lexists(path):
        return None
    names = (path.with_name(f"{path.name}{_REPLACED}{number}") for number in count(1))
    return path.rename(next(name for name in names if not os.path.lexists(name)))


def install(draft: Path, path: Path, *, keep: bool = False) -> Path | None:
    """Move a finished file or folder into place.

    With `keep`, anything different that was there is set aside, and its new path is returned.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    kept = None
    if keep and not (path.is_file() and filecmp.cmp(draft, path, shallow=False)):
        kept = set_aside(path)
    draft.replace(path)
    return kept


@contextmanager
def replacing(path: Path, *, keep: bool = False) -> Iterator[Path]:
    """A hidden path with the same suffix, which takes `path`'s place if the block succeeds.

    With `keep`, an earlier file with other contents is set aside, and the log says so.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}{path.suffix}")
    try:
        yield draft
        if kept := install(draft, path, keep=keep):
            _log.warning("kept the earlier %s as %s", path.name, kept)
    finally:
        draft.unlink(missing_ok=True)
