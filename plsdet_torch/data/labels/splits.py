"""Which parts of a data set are for training and for testing: the one place that decides."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from typing import Literal, NamedTuple

from ...errors import InputError
from ...files import file_digest
from ..folders import children
from ..names import NameIndex
from ..sources import Source
from ..text import Notes, listing
from .classes import Classes
from .model import Clip, Dataset
from .stills import list_entries, note_missing

Split = Literal["train", "val", "test", "all"]
Unlisted = Literal["empty", "skip"]
_Place = tuple[Path, int]  # A frame's file, and its place in that file.

_NAMES: dict[Split, str] = {
    "train": r"train(?:ing)?(?:[-_]?val)?",
    "val": r"val(?:id(?:ation)?)?",
    "test": r"test(?:ing)?(?:[-_]?dev)?",
}
_CALTECH_SETS: dict[Split, str] = {"train": r"set0[0-5]", "test": r"set(?:0[6-9]|10)"}


def split_named(name: str) -> Split | None:
    """The split that a folder or list is named for, as `Train`, `valid` and `val2017` are."""
    return _matching(_NAMES, r"^(?:autosplit_)?{}(?:[-_]?20\d\d)?$", name)


def split_mentioned(name: str) -> Split | None:
    """The split that is a word of a name, as in `instances_val2017`."""
    return _matching(_NAMES, r"(?<![a-z]){}(?![a-z])", name)


def caltech_split(name: str) -> Split | None:
    """The split of the Caltech benchmark's set that a name mentions."""
    return _matching(_CALTECH_SETS, r"(?<![a-z]){}(?!\d)", name)


def _matching(patterns: dict[Split, str], frame: str, name: str) -> Split | None:
    name = name.lower()
    found = (split for split, word in patterns.items() if re.search(frame.format(word), name))
    return next(found, None)


@dataclass(frozen=True)
class Reading:
    """What the user asked of a data set, and what its readers have to say. See `read_dataset`."""

    split: Split
    classes: Classes
    unlisted: Unlisted | None = None
    notes: Notes = field(default_factory=Notes)


class Part(NamedTuple):
    """Some of a data set, not yet read. `images` are given where they are known without reading."""

    name: str
    split: Split | None
    read: Callable[[Reading], Dataset]
    images: Collection[Path] = ()


def _listed(part: Part, path: Path, reading: Reading) -> Dataset:
    """Those of a part's images or sequences that a list names."""
    dataset = part.read(reading)
    index = NameIndex((clip.source.name, clip.source.name) for clip in dataset.clips)
    names = {entry: index.find(entry) or index.find_moved(entry) for entry in list_entries(path)}
    wanted = set(names.values()) - {None}
    if not wanted:
        raise InputError(f"{path}: names none of the labelled images or sequences")
    note_missing(path, (entry for entry, name in names.items() if not name), reading.notes)
    return replace(dataset, clips=[clip for clip in dataset.clips if clip.source.name in wanted])


def divided(parts: list[Part], folder: Path) -> list[Part]:
    """Labels with no splits of their own, divided by any `train.txt` and its fellows beside them."""
    if len(parts) != 1 or parts[0].split:
        return parts
    lists = [
        Part(path.name, split, partial(_listed, parts[0], path))
        for path in children(folder, {".txt"})
        if (split := split_named(path.stem)) and list_entries(path)
    ]
    return lists if len({part.split for part in lists}) > 1 else parts


def _choose(parts: Sequence[Part], place: Path, reading: Reading) -> Sequence[Part]:
    named = [part for part in parts if part.split]
    if reading.split == "all" or not named:
        if reading.split == "train":
            reading.notes.add(f"{place}: has no test split, so score the model on other data")
        return parts
    order = ("test", "val", "train") if reading.split == "test" else (reading.split,)
    split = next((split for split in order if any(part.split == split for part in named)), None)
    if split is None:
        raise InputError(
            f"{place}: has no {reading.split} split, only {listing(part.name for part in named)}; "
            f"pass --split {named[0].split} to use that anyway"
        )
    chosen = [part for part in parts if part.split == split]
    names = listing(part.name for part in chosen)
    if split == "train" and reading.split == "test":
        reading.notes.add(
            f"{place}: has only a training split ({names}), which flatters a model trained on it"
        )
    elif split == "test" and any(part.split == "val" for part in parts):
        reading.notes.add(f"{place}: using the test split ({names}); --split val takes the other")
    if unnamed := [part.name for part in parts if not part.split]:
        reading.notes.add(f"{place}: left out, as they are in no split: {listing(unnamed)}")
    return chosen


def _place(source: Source, number: int) -> _Place:
    still = source.stills.get(number)
    return (still, 0) if still else (source.video or source.path, number)


def _places(clips: Iterable[Clip]) -> Iterator[_Place]:
    return (_place(clip.source, number) for clip in clips for number in clip.labels)


def _size(path: Path) -> int:
    return path.stat().st_size if path.is_file() else 0


def _shared(frames: Iterable[_Place], others: Collection[_Place]) -> set[_Place]:
    """The frames that are among the others, if only as copies. Only files of equal size are read."""
    if not others:
        return set()
    frames = list(frames)
    size = cache(_size)
    sizes = {size(path) for path, _ in frames} & {size(path) for path, _ in others} - {0}
    identity = cache(lambda path: file_digest(path) if size(path) in sizes else path)
    known = {(identity(path), at) for path, at in others}
    return {(path, at) for path, at in frames if (identity(path), at) in known}


def _held_out(parts: Sequence[Part], reading: Reading) -> Iterator[_Place]:
    """The validation and test frames."""
    for part in (part for part in parts if part.split in ("val", "test")):
        if part.images:
            yield from ((path, 0) for path in part.images)
            continue
        aside = Reading("test", Classes(reading.classes.wanted), notes=Notes(quiet=True))
        try:
            yield from _places(part.read(aside).clips)
        except InputError as error:
            reading.notes.add(f"not checked for overlap with the training split: {error}")


def _apart(clips: list[Clip], parts: Sequence[Part], place: Path, reading: Reading) -> list[Clip]:
    """The training clips, without the frames that are held out too."""
    held = _shared(_places(clips), list(_held_out(parts, reading)))
    if not held:
        return clips
    kept = []
    shared = []
    for clip in clips:
        numbers = [number for number in clip.labels if _place(clip.source, number) not in held]
        kept += [clip.only(numbers)] if numbers else []
        shared += [clip.source.name] if len(numbers) < len(clip.labels) else []
    if shared and not kept:
        reading.notes.add(
            f"{place}: its test split repeats all of its training split, "
            "so score the model on other data"
        )
        return clips
    if shared:
        reading.notes.add(f"{place}: not trained on, as they are held out too: {listing(shared)}")
    return kept


def read_parts(parts: Sequence[Part], place: Path, reading: Reading) -> Dataset:
    """The parts that were asked for, as one data set. A training split holds nothing of the others."""
    chosen = _choose(parts, place, reading)
    datasets = [part.read(reading) for part in chosen]
    clips: list[Clip] = []
    for dataset in datasets:  # Lists may repeat each other, as VOC's `trainval` does `train`.
        seen = {(clip.source.path, clip.source.name) for clip in clips}
        clips += [
            clip for clip in dataset.clips if (clip.source.path, clip.source.name) not in seen
        ]
    if reading.split == "train":
        clips = _apart(clips, parts, place, reading)
    elif reading.split != "all" and chosen[0].split != "train":
        trained = [(path, 0) for part in parts if part.split == "train" for path in part.images]
        both = _shared(_places(clips), trained)
        if shared := [clip.source.name for clip in clips if _place(clip.source, 0) in both]:
            reading.notes.add(f"{place}: these are in the training split too: {listing(shared)}")
    backgrounds = {clip.source.path: clip for dataset in datasets for clip in dataset.backgrounds}
    return replace(datasets[0], clips=clips, backgrounds=list(backgrounds.values()))
