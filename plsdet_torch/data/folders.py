"""Listing folders the way people expect: in natural order, and whatever the letter case."""

import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path

DRAWN = (
    ".boxes"  # Before the suffix of the pictures and videos that we write, which are never inputs.
)


def natural_order(name: str) -> tuple[list[str | int], str]:
    """A sort key under which `9.jpg` comes before `10.jpg`."""
    parts = re.split(r"(\d+)", name.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], name


def children(folder: Path, suffixes: Collection[str] | None = None) -> list[Path]:
    """A folder's visible entries in natural order, or only those with one of the suffixes."""
    names = [entry.name for entry in os.scandir(folder)] if folder.is_dir() else []
    paths = (folder / name for name in sorted(names, key=natural_order) if not name.startswith("."))
    return [
        path
        for path in paths
        if not path.stem.endswith(DRAWN) and (suffixes is None or path.suffix.lower() in suffixes)
    ]


def child(folder: Path, *names: str) -> Path:
    """`folder/name/...`, in whatever letter case it exists."""
    for name in names:
        exact = folder / name
        if not exact.exists() and folder.is_dir():
            alike = (
                entry.name
                for entry in os.scandir(folder)
                if entry.name.casefold() == name.casefold()
            )
            exact = folder / min(alike, default=name)
        folder = exact
    return folder


def descendants(
    folder: Path, suffixes: Collection[str], _above: frozenset[Path] = frozenset()
) -> Iterator[Path]:
    """The files with one of the suffixes at any depth, following links but not round in circles."""
    if (real := folder.resolve()) not in _above:
        for path in children(folder):
            if path.is_dir():
                yield from descendants(path, suffixes, _above | {real})
            elif path.suffix.lower() in suffixes:
                yield path
