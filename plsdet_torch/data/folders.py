"""Listing folders the way people expect: in natural order, and whatever the letter case."""

import os
import re
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from pathlib import Path

from ..files import is_set_aside

HIDDEN = ".plsdet"  # In an output folder, the record of what was done.
DRAWN = ".boxes"  # Before the suffix of the pictures and videos that we draw.
COUNTED = ".counts"  # The same for the pictures of counts.
CROPS = ".crops"  # The suffix of a folder of crops.


def natural_order(name: str) -> tuple[list[str | int], str]:
    """A sort key under which `9.jpg` comes before `10.jpg`."""
    parts = re.split(r"(\d+)", name.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], name


def is_input(path: Path) -> bool:
    """Whether a folder's entry may be read: it is not hidden, set aside, or pictures that we wrote."""
    name = path.name
    is_ours = path.stem.endswith((DRAWN, COUNTED)) or name.endswith(CROPS) or is_set_aside(name)
    return not (name.startswith(".") or is_ours)


def entries(folder: Path) -> list[Path]:
    """Everything in a folder, in natural order; nothing if it is no folder."""
    names = [entry.name for entry in os.scandir(folder)] if folder.is_dir() else []
    return [folder / name for name in sorted(names, key=natural_order)]


def children(folder: Path, suffixes: Collection[str] | None = None) -> list[Path]:
    """A folder's possible inputs in natural order, or only those with one of the suffixes."""
    return [
        path
        for path in entries(folder)
        if is_input(path) and (suffixes is None or path.suffix.lower() in suffixes)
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


def walk(folder: Path, enter: Callable[[Path], bool] = is_input) -> Iterator[Path]:
    """All below a folder, depth first and in natural order, but for the folders that are entered.

    Links are followed, yet no folder is entered twice, and by its real path if that lies within.
    A folder that `enter` declines, that was seen before or that cannot be listed is given as it is.
    """
    root = folder.resolve()
    seen = {root}
    waiting = entries(folder)[::-1]
    while waiting:
        path = waiting.pop()
        inside = None
        with suppress(OSError):
            if path.is_dir() and enter(path) and (real := path.resolve()) not in seen:
                goes_round = real.is_relative_to(root) or root.is_relative_to(real)
                if not (goes_round and path.is_symlink()):
                    seen.add(real)
                    inside = entries(path)
        if inside is None:
            yield path
        else:
            waiting += reversed(inside)


def descendants(folder: Path, suffixes: Collection[str]) -> Iterator[Path]:
    """The files with one of the suffixes at any depth, but for hidden ones and our own pictures."""
    for path in walk(folder):
        if is_input(path) and path.suffix.lower() in suffixes and not path.is_dir():
            yield path
