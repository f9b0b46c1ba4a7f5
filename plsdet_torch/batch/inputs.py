"""From what the user named to a list of sources with distinct names."""

import glob
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from ..data.folders import DRAWN, children, natural_order
from ..data.images import IMAGE_SUFFIXES
from ..data.sources import MEDIA_SUFFIXES, Source, is_sequence
from ..data.text import read_text
from ..errors import InputError

_LIST_SUFFIXES = ".txt", ".lst"
_ENTRY_LIMIT = 1024  # Characters; a longer line is prose or data, not a path.


def _absolute(path: str | os.PathLike[str]) -> Path:
    return Path(os.path.abspath(path))  # noqa: PTH100 - resolving would lose a link's own name.


def _walk(folder: Path, as_sequences: bool, above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """Media files and sequence folders. One that cannot be listed is given too, to fail by name."""
    if (real := folder.resolve()) in above:
        return
    try:
        entries = None if is_sequence(folder) else children(folder)
    except OSError:
        entries = None
    if entries is None:
        yield folder
        return
    suffixes = MEDIA_SUFFIXES
    if as_sequences and any(path.suffix.lower() in IMAGE_SUFFIXES for path in entries):
        suffixes = MEDIA_SUFFIXES - IMAGE_SUFFIXES
        yield folder
    for path in entries:
        if path.is_dir():
            yield from _walk(path, as_sequences, above | {real})
        elif path.suffix.lower() in suffixes:
            yield path


def _listed(path: Path) -> list[Path]:
    """A list file's entries, from its own folder or else the current one; none if it is no list."""
    lines = (line.strip().strip('"') for line in read_text(path).splitlines())
    names = [line for line in lines if line and not line.startswith("#")]
    if any("\0" in name or len(name) > _ENTRY_LIMIT for name in names):
        return []
    # Unlike `Path.exists`, this answers for a name that is too long to be a path.
    exists = os.path.exists
    entries = [
        _absolute(name if exists(name) and not exists(path.parent / name) else path.parent / name)
        for name in names
    ]
    plausible = [exists(entry) or entry.suffix.lower() in MEDIA_SUFFIXES for entry in entries]
    has_title = any(plausible) and not plausible[0] and " " in names[0] and "/" not in names[0]
    return entries[has_title:] if any(plausible) else []


def _expand(argument: str | os.PathLike[str]) -> tuple[list[Path], Path | None]:
    """The paths that an argument stands for, and for a pattern the folder in which it starts."""
    path = _absolute(argument)
    if path.is_file() and path.suffix.lower() in _LIST_SUFFIXES:
        return _listed(path) or [path], None
    if path.exists() or not glob.has_magic(os.fspath(argument)):
        return [path], None
    names = glob.glob(os.fspath(argument), recursive=True)  # noqa: PTH207 - it may be absolute.
    matches = map(_absolute, sorted(names, key=natural_order))
    wanted = [
        match
        for match in matches
        if match.is_dir()
        or (match.suffix.lower() in MEDIA_SUFFIXES and not match.stem.endswith(DRAWN))
    ]
    return wanted or [path], next(parent for parent in path.parents if parent.is_dir())


def find_sources(
    arguments: Sequence[str | os.PathLike[str]], as_sequences: bool = False
) -> list[Source]:
    """Sources named by their path from the deepest folder that holds all the arguments.

    Whatever cannot be used, such as a missing file, is still a source: it fails when it is read.
    """
    if not arguments:
        raise InputError("no source was given")
    found: dict[Path, None] = {}
    roots = []
    for argument in arguments:
        paths, start = _expand(argument)
        roots += [start] if start else []
        for path in paths:
            inside = (list(_walk(path, as_sequences)) if path.is_dir() else []) or [path]
            found |= dict.fromkeys(inside)
            if path.exists():  # A mistyped path must not move everything else's results.
                roots.append(path.parent if path in inside else path)
    root = Path(os.path.commonpath(roots or [path.parent for path in found]))

    def source(path: Path) -> Source:
        name = path.relative_to(root if path.is_relative_to(root) else path.anchor).as_posix()
        try:
            return Source.of_folder(path, name) if path.is_dir() else Source(path, name)
        except (InputError, OSError) as error:
            return Source(path, name, problem=error)

    return [source(path) for path in found]
