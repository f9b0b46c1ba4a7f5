"""From what the user named to a list of sources with distinct names, and what was left out."""

import glob
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from ..data.folders import HIDDEN, is_input, natural_order, walk
from ..data.images import IMAGE_SUFFIXES
from ..data.live import STANDARD_INPUT, LiveSource, is_url
from ..data.printing import without_secrets
from ..data.sources import MEDIA_SUFFIXES, SequenceInfo, Source, is_sequence
from ..data.text import read_text
from ..errors import InputError
from .outcomes import Unread

Argument = str | os.PathLike[str]

_LIST_SUFFIXES = ".txt", ".lst"
_ENTRY_LIMIT = 1024  # Characters; a longer line is prose or data, not a path.

# Unlike `Path`'s methods, these answer for a name that is too long or may not be looked at.
_exists = os.path.exists
_is_folder = os.path.isdir
_is_file = os.path.isfile


def _absolute(path: Argument) -> Path:
    return Path(os.path.abspath(path))  # noqa: PTH100 - resolving would lose a link's own name.


def _matches(pattern: str) -> Iterator[Path]:
    """As `glob` gives them, but with our walker for `**`, since its own goes round in circles."""
    parts = Path(pattern).parts
    if "**" not in parts:
        yield from map(_absolute, glob.glob(pattern))  # noqa: PTH207 - it may be absolute.
        return
    at = parts.index("**")
    for start in filter(_is_folder, _matches(str(Path(*parts[:at])))):
        if not parts[at + 1 :]:
            yield start
            continue
        below = (path.relative_to(start).parents for path in walk(start))
        for folder in {parent for parents in below for parent in parents}:
            yield from _matches(str(Path(glob.escape(str(start / folder)), *parts[at + 1 :])))


def _absent_frames(sequence: Source) -> int:
    """By its stated length, or else by the number of its last file."""
    length = max(SequenceInfo.of(sequence.path).length or 0, max(sequence.stills) + 1)
    return length - len(sequence.stills)


@dataclass
class Inputs:
    """Gathers sources. Whatever cannot be used, such as a missing file, is one too: it fails when read.

    Args:
        as_sequences: Take each folder of images for the frames of one video.
        outputs: Folders of our own, which are not entered when met within another.
    """

    as_sequences: bool = False
    outputs: Sequence[Path] = ()
    _paths: dict[Path, None] = field(default_factory=dict)
    _live: dict[str, LiveSource] = field(default_factory=dict)
    _roots: set[Path] = field(default_factory=set)
    _passed: dict[str, str] = field(default_factory=dict)  # Why, by path.

    def add(self, argument: Argument) -> None:
        """A file, a folder, a list, a pattern or a live source."""
        text = os.fspath(argument)
        path = _absolute(text)
        if text == STANDARD_INPUT or is_url(text):
            self._live[text] = LiveSource.of(text)
        elif _is_file(path) and path.suffix.lower() in _LIST_SUFFIXES:
            self._add_list(path)
        elif _exists(path) or not glob.has_magic(text):
            self._add_named(path)
        else:
            self._add_pattern(text)

    def _add_named(self, path: Path) -> None:
        if _exists(path) and path.is_fifo():
            self._live[str(path)] = LiveSource.of(str(path))
            return
        inside = (self._below(path) if _is_folder(path) else []) or [path]
        self._paths |= dict.fromkeys(inside)
        if _exists(path):  # A mistyped path must not move everything else's results.
            self._roots.add(path.parent if path in inside else path)

    def _add_pattern(self, pattern: str) -> None:
        matches = sorted(set(_matches(pattern)), key=lambda path: natural_order(str(path)))
        start = next(parent for parent in _absolute(pattern).parents if _is_folder(parent))
        self._roots.add(start)
        found: list[Path] = []
        entered: set[Path] = set()
        for path in matches:
            if not entered.isdisjoint(path.parents) or self._is_ours(path):
                continue
            if _is_folder(path) and is_input(path) and not self._leads_back(path, start):
                entered.add(path)
                found += self._below(path)
            elif self._is_source(path):
                found.append(path)
        found = self._once_each(found, start)
        self._paths |= dict.fromkeys(found or [_absolute(pattern)])
        self._roots |= {path.parent for path in found}

    @staticmethod
    def _once_each(paths: Sequence[Path], start: Path) -> list[Path]:
        """Without those that a linked folder leads to, if they are there by their own name too."""
        real_folder = cache(Path.resolve)
        real_start = real_folder(start)
        present = set(paths)

        def is_alias(path: Path) -> bool:
            folder = real_folder(path.parent)
            if not folder.is_relative_to(real_start):
                return False
            direct = start / folder.relative_to(real_start) / path.name
            return direct != path and direct in present

        return [path for path in paths if not is_alias(path)]

    @staticmethod
    def _leads_back(path: Path, start: Path) -> bool:
        """Whether it is a link to a folder that a pattern reaches anyway, or to one above that."""
        real = path.resolve()
        return path.is_symlink() and (
            real.is_relative_to(start.resolve()) or start.resolve().is_relative_to(real)
        )

    def _add_list(self, listing: Path) -> None:
        """Entries are taken from the list's own folder, or else from the current one."""

        def place(name: str) -> Path:
            beside = listing.parent / name
            return _absolute(name if _exists(name) and not _exists(beside) else beside)

        def is_plausible(name: str) -> bool:
            is_media = Path(name).suffix.lower() in MEDIA_SUFFIXES and not name.startswith("#")
            return is_url(name) or is_media or _exists(place(name))

        try:
            lines = [line.strip().strip('"') for line in read_text(listing).splitlines()]
        except InputError:
            lines = []
        names = [line for line in lines if line.strip(",;")]
        is_text = not any("\0" in name or len(name) > _ENTRY_LIMIT for name in names)
        if not is_text or not any(map(is_plausible, names)):
            self._add_named(listing)
            return
        for position, name in enumerate(names):
            is_title = not position and " " in name and "/" not in name
            if is_url(name):
                self.add(name)
            elif is_plausible(name) or not (is_title or name.startswith("#")):
                self._add_named(place(name))
            else:
                self._passed[f"{listing}: {without_secrets(name)}"] = (
                    "taken for a title or a comment"
                )

    def _is_ours(self, path: Path) -> bool:
        return path.name == HIDDEN or any(path.is_relative_to(folder) for folder in self.outputs)

    def _is_source(self, path: Path) -> bool:
        """Whether a file that was not named outright is to be read. If not, the reason is noted."""
        if not is_input(path):
            why = "hidden, or named like plsdet's own output"
        elif _is_folder(path):
            why = "a link to a folder that is read by another name, or that holds this one"
        elif path.suffix.lower() not in MEDIA_SUFFIXES:
            why = "its suffix is no image's or video's; name it outright to try it"
        elif _exists(path) and not _is_file(path):
            why = "not a regular file; name a pipe outright to read it"
        else:
            return True
        self._passed[str(path)] = why
        return False

    def _below(self, folder: Path) -> list[Path]:
        """Media files and sequence folders. One that cannot be listed is given too, to fail by name."""
        outputs = [output for output in self.outputs if not folder.is_relative_to(output)]

        def enter(path: Path) -> bool:
            return is_input(path) and path not in outputs and not is_sequence(path)

        def is_whole(path: Path) -> bool:
            return not os.access(path, os.R_OK | os.X_OK) or is_sequence(path)

        if is_whole(folder):
            return [folder]
        found = []
        for path in walk(folder, enter):
            if path.name == HIDDEN or path in outputs:
                continue
            if _is_folder(path) and is_input(path) and is_whole(path):
                found.append(path)
            elif self._is_source(path):
                is_frame = self.as_sequences and path.suffix.lower() in IMAGE_SUFFIXES
                found.append(path.parent if is_frame else path)
        return found

    def sources(self) -> list[Source]:
        """Named by their path from the deepest folder that holds all the arguments; live ones last."""
        roots = self._roots or {path.parent for path in self._paths}
        root = Path(os.path.commonpath(roots) if roots else "")
        sources = [self._source(path, root) for path in self._paths]
        taken = {source.name for source in sources}
        for live in self._live.values():
            name = live.name
            while name in taken:  # Two addresses may differ only in their secrets.
                name += "_"
            taken.add(name)
            sources.append(replace(live, name=name))
        return sources

    @staticmethod
    def _source(path: Path, root: Path) -> Source:
        if not _exists(path):  # It may be a URL with a slip in it.
            path = Path(without_secrets(str(path)))
        name = path.relative_to(root if path.is_relative_to(root) else path.anchor).as_posix()
        try:
            if path.is_dir():
                return Source.of_folder(path, name)
            if path.suffix.lower() in _LIST_SUFFIXES and path.is_file():
                raise InputError(f"{path}: lists no images or videos; is it saved as UTF-8?")
        except (InputError, OSError) as error:
            return Source(path, name, problem=error)
        return Source(path, name)

    def unread(self, sources: Sequence[Source]) -> list[Unread]:
        """What was met and is no part of any of the sources."""
        passed = dict(self._passed)
        for source in sources:
            if (source.stills or source.video) and is_sequence(source.path):
                inside = (path for path in walk(source.path) if not self._is_ours(path))
                others = (path for path in inside if path.name.lower() != "seqinfo.ini")
                passed |= dict.fromkeys(map(str, others), "not among its sequence's frames")
                if source.stills and (absent := _absent_frames(source)):
                    passed[str(source.path)] = f"{absent:,} of its frames have no file"
        read = {str(path) for source in sources for path in source.files} | set(self._live)
        return [Unread(path, why) for path, why in passed.items() if path not in read]


def find_sources(arguments: Sequence[Argument], as_sequences: bool = False) -> list[Source]:
    """The sources that some arguments stand for."""
    inputs = Inputs(as_sequences)
    for argument in arguments:
        inputs.add(argument)
    return inputs.sources()
