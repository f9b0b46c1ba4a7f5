"""The MOTChallenge layout: a sequence folder with `gt/gt.txt`, or a folder of such folders."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from ...errors import InputError
from ..folders import child, children
from ..frame_rows import MOT_COLUMNS, BoxTable, regular_step, rows_by_frame, usable_ids
from ..frames import MAX_FRAMES
from ..sources import SequenceInfo, Source, is_sequence
from ..tables import Table
from ..text import listing, read_text
from .classes import Class, Role, read_class_list
from .model import NOBODY, Clip, Dataset, Labels
from .splits import Part, Reading

_BENCHMARK_CLASSES = dict(
    enumerate(
        (
            *("pedestrian", "person on vehicle", "car", "bicycle", "motorbike"),
            *("non-motorised vehicle", "static person", "distractor", "occluder"),
            *("occluder on the ground", "full occluder", "reflection", "crowd"),
        ),
        1,
    )
)
_VEHICLE = 6  # Prams and the like, which MOT20 excuses.
_CROWD = 13
_SUDDEN = 2  # People leave one by one: if this many vanish together, the labelling stopped.


def _layout(table: Table, has_class_list: bool) -> Sequence[str]:
    """After the scored flag MOT16 has a class and a visibility, and MOT15 a place in the world."""
    has_classes = table.width() in (8, 9) or (has_class_list and table.width() > 9)
    if has_classes and not (table.numbers(len(MOT_COLUMNS)) % 1).any():
        return *MOT_COLUMNS, "class", "visibility"
    return MOT_COLUMNS


def _numbered(numbers: set[int], folder: Path, reading: Reading) -> dict[int, Class]:
    """What class numbers mean: by CVAT's list, or else as in the benchmark if they are its."""
    listed = child(folder, "gt", "labels.txt")
    unclassed = {number: Class(None, number, Role.PERSON) for number in numbers if number < 0}
    if listed.is_file():
        names = read_class_list(listed, 0 if 0 in numbers else 1)
        if unknown := numbers - set(names) - set(unclassed):
            raise InputError(f"{listed}: has no line for the class {listing(sorted(unknown))}")
        return unclassed | {number: Class(name, number) for number, name in names.items()}
    if numbers == {0}:
        return {0: Class(None, 0, Role.PERSON)}
    if 0 in numbers:
        return {number: Class(None, number) for number in numbers}
    info = child(folder, "seqinfo.ini")
    names_given = folder.resolve().name + (read_text(info) if info.is_file() else "")
    # The benchmark's scorer excuses no crowd, but training must not take one for background.
    roles = {_CROWD: Role.IGNORED if reading.split == "train" else Role.BACKGROUND}
    roles |= {_VEHICLE: Role.IGNORED} if "mot20" in names_given.lower() else {}
    kinds = {n: Class(_BENCHMARK_CLASSES.get(n), n, roles.get(n)) for n in numbers}
    return kinds | unclassed


def _roles(rows: BoxTable, folder: Path, reading: Reading) -> NDArray:
    """Each row's `Role`."""
    values = rows.classes()
    if values is None:
        return np.full(len(rows.frames), Role.PERSON)
    counts: Counter[int | str] = Counter(values)
    kinds: dict[int | str, Class] = {name: Class(name) for name in counts if isinstance(name, str)}
    if not kinds:
        kinds.update(_numbered(set(map(int, counts)), folder, reading).items())
    roles = {value: reading.classes.role(kind, counts[value]) for value, kind in kinds.items()}
    return np.array([roles[value] for value in values])


def _read_labels(truth: Path, folder: Path, reading: Reading) -> dict[int, Labels]:
    """The frames that have a row, of whatever class."""
    has_class_list = child(folder, "gt", "labels.txt").is_file()
    rows = BoxTable(truth, partial(_layout, has_class_list=has_class_list))
    roles = _roles(rows, folder, reading)
    kept = roles != Role.BACKGROUND
    distractor = roles == Role.IGNORED
    ignore = distractor.copy()
    for field, value in ("score", False), ("scored", False), ("ignore", True):
        if (flags := rows.numbers(field)) is not None:
            ignore |= (flags != 0) == value
    visibility = rows.numbers("visibility")
    visibility = (
        np.ones(len(kept)) if visibility is None else np.where(visibility < 0, 1, visibility)
    )
    ids = rows.numbers("id")
    counted = kept & ~ignore
    if ids is not None and usable_ids(rows.frames[counted], ids[counted]) is None:
        ids = None

    def labels(chosen: NDArray) -> Labels:
        chosen = chosen[kept[chosen]]
        return Labels(
            torch.from_numpy(rows.boxes[chosen]),
            torch.from_numpy(ignore[chosen]),
            torch.from_numpy(visibility[chosen]),
            None if ids is None else torch.from_numpy(ids[chosen]).long(),
            torch.from_numpy(distractor[chosen]),
        )

    return {frame: labels(chosen) for frame, chosen in rows_by_frame(rows.frames).items()}


def _is_break(before: Labels, after: Labels) -> bool:
    """Whether people must have been in view between two frames, where nobody is labelled."""
    if max(len(before.boxes), len(after.boxes)) >= _SUDDEN:
        return True
    if before.ids is None or after.ids is None:
        return False
    return bool(torch.isin(before.ids, after.ids).any())


def _empty_frames(labelled: Mapping[int, Labels], frames: range, reading: Reading) -> list[int]:
    """Those of the frames with no row that hold nobody, as opposed to not having been labelled."""
    if reading.unlisted == "skip":
        return []
    if reading.unlisted == "empty" or not labelled:
        return [frame for frame in frames if frame not in labelled]
    if len(labelled) > 1 and regular_step(list(labelled)) != 1:
        return []  # They are a sample, such as every 5th frame.
    # Labelling may have begun late or ended early with one person in view. That would cost a
    # score little, but would teach a model that people are background.
    edges = (
        list(labelled) if reading.split == "train" else [frames.start - 1, *labelled, frames.stop]
    )
    return [
        frame
        for before, after in pairwise(edges)
        if after - before > 1
        and not _is_break(labelled.get(before, NOBODY), labelled.get(after, NOBODY))
        for frame in range(before + 1, after)
    ]


def _read_sequence(folder: Path, truth: Path, reading: Reading) -> Clip:
    labelled = _read_labels(truth, folder, reading)
    source = Source.of_folder(folder, folder.resolve().name)
    declared = SequenceInfo.of(folder).length
    end = max(labelled, default=-1) + 1
    if declared and not end <= declared <= MAX_FRAMES:
        raise InputError(
            f"{truth}: labels reach frame {end}, but seqinfo.ini has seqLength={declared}"
        )
    # Without a stated length, nothing is known of the frames before the first label or after the last.
    frames = range(declared) if declared else range(min(labelled, default=0), end)
    if reading.unlisted == "empty" and not declared:
        frames = range(max(end, max(source.stills, default=-1) + 1))
    empty = _empty_frames(labelled, frames, reading)
    total = max(len(frames), len(source.stills))
    if not reading.unlisted and (skipped := total - len(labelled) - len(empty)):
        reading.notes.add(
            f"{truth}: {skipped:,} of {total:,} frames have no rows and seem not to be labelled, "
            "so they are left out; if they hold nobody, pass --unlisted empty"
        )
    if not reading.unlisted and empty:
        reading.notes.add(
            f"{truth}: {len(empty):,} of {total:,} frames have no rows and are taken to hold "
            "nobody; if they were not labelled, pass --unlisted skip"
        )
    return Clip(
        source, {frame: labelled.get(frame, NOBODY) for frame in sorted([*labelled, *empty])}
    )


def _read(folders: list[Path], reading: Reading) -> Dataset:
    truths = {folder: child(folder, "gt", "gt.txt") for folder in folders}
    clips = [
        _read_sequence(path, truth, reading) for path, truth in truths.items() if truth.is_file()
    ]
    if unlabelled := [path for path in folders if not truths[path].is_file() and is_sequence(path)]:
        reading.notes.add(f"sequences with no gt/gt.txt are left out: {listing(unlabelled)}")
    return Dataset(clips, [], "mot")


def mot_parts(folder: Path) -> list[Part]:
    """One part, if the folder is a labelled sequence or holds some."""
    for candidates in [folder], children(folder):
        folders = [path for path in candidates if path.is_dir()]
        if any(child(path, "gt", "gt.txt").is_file() for path in folders):
            return [Part(folder.name, None, partial(_read, folders))]
    return []
