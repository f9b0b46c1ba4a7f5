"""The Caltech benchmark's labels: `.vbb` for videos, and bbGt text for single images."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from ...errors import InputError
from ..folders import children, descendants
from ..frame_rows import ORIGIN
from ..names import NameIndex
from ..sources import Source
from ..text import as_number, listing, malformed, read_text
from .classes import Class, Classes, Role
from .model import Clip, Dataset, Labels
from .splits import Part, Reading, caltech_split
from .stills import Pictures, backgrounds, label_files, subfolder_or_self

# The benchmark trains on every 4th frame, and tests on every 30th.
_TRAINING_STRIDE = 4
_TEST_STRIDE = 30
_PROTOCOL = "caltech-reasonable"
# Whoever has a visible box is occluded, even if that is the whole box.
_MOST_VISIBLE = math.nextafter(1, 0)


class _Object(NamedTuple):
    name: str
    box: Sequence[float]  # One-based `xywh`.
    visible: Sequence[float]  # Zeros if nothing hides the person.
    ignore: bool = False


def _labels(objects: Iterable[_Object], classes: Classes) -> Labels:
    rows = []
    for name, (left, top, width, height), visible, ignore in objects:
        role = classes.role(Class(name))
        if role is not Role.BACKGROUND:
            share = 1.0
            if any(visible) and width * height:
                share = min(visible[2] * visible[3] / (width * height), _MOST_VISIBLE)
            ignore |= role is Role.IGNORED
            rows.append([left - ORIGIN, top - ORIGIN, width, height, ignore, share])
    return Labels.of_rows(rows)


def _parts_by_set(
    paths: list[Path], top: Path, read: Callable[[list[Path], Reading], Dataset]
) -> list[Part]:
    """A part for the benchmark's training sets, one for its test sets, and one for other names."""
    groups: dict[Any, list[Path]] = {}
    for path in paths:
        groups.setdefault(caltech_split(path.relative_to(top).as_posix()), []).append(path)
    parts = []
    for split, group in groups.items():
        sets = {
            name for path in group for name in re.findall(r"set\d\d", str(path.relative_to(top)))
        }
        name = listing(sorted(sets) or [path.name for path in group])
        parts.append(Part(name, split, partial(read, group)))
    return parts


def _read_vbb(path: Path, stride: int, classes: Classes) -> dict[int, Labels]:
    from scipy.io import loadmat  # Slow to import.

    if not path.is_file():
        raise InputError(f"{path}: not a regular file")
    try:
        content = loadmat(path)
    except Exception as error:  # SciPy has no one error for a file that it cannot parse.
        raise InputError(f"{path}: not a .vbb file, or a damaged one") from error

    def box(item: Any, name: str) -> list[float]:  # Old files have no visible part.
        return item[name].ravel().astype(float).tolist() if name in item.dtype.names else [0.0] * 4

    with malformed(path, ".vbb labels"):
        video = content["A"][0, 0]
        names = video["objLbl"].ravel()
        frames = video["objLists"].ravel()

        def objects(frame: Any) -> Iterable[_Object]:
            for item in frame.ravel():
                name = names[int(item["id"].item()) - 1].item()
                yield _Object(name, box(item, "pos"), box(item, "posv"))

        return {
            number: _labels(objects(frames[number]), classes)
            for number in range(stride - 1, len(frames), stride)
        }


def _read_vbb_files(top: Path, folder: Path, paths: list[Path], reading: Reading) -> Dataset:
    """Label files, named by their paths from `top`, whose videos lie below `folder`."""
    videos = NameIndex(
        (path.relative_to(folder).as_posix(), path) for path in descendants(folder, {".seq"})
    )
    stride = _TRAINING_STRIDE if reading.split == "train" else _TEST_STRIDE
    clips = []
    for path in paths:
        name = path.relative_to(top).with_suffix(".seq").as_posix()
        source = Source(videos.find(name) or folder / name, re.sub(r"^(set\d+)_", r"\1/", name))
        clips.append(Clip(source, _read_vbb(path, stride, reading.classes)))
    return Dataset(clips, backgrounds(folder), _PROTOCOL)


def vbb_file_parts(path: Path) -> list[Part]:
    """One video's labels."""
    return _parts_by_set([path], path.parent, partial(_read_vbb_files, path.parent, path.parent))


def vbb_parts(folder: Path) -> list[Part]:
    """The `.seq` videos lie anywhere below the folder."""
    top = subfolder_or_self(folder, "annotations")
    paths = [path for place in (top, *children(top)) for path in children(place, {".vbb"})]
    return _parts_by_set(paths, top, partial(_read_vbb_files, top, folder))


def _read_bbgt(path: Path, classes: Classes) -> Labels:
    """Rows of class, box, occlusion flag, visible box, ignore flag and angle."""
    objects = []
    for number, line in enumerate(read_text(path).splitlines(), 1):
        if (line := line.strip(" \t,;")) and not line.startswith(("%", "# ")):
            with malformed(path, f"bbGt labels (line {number})"):
                name, *fields = re.split(r"[\s,;]+", line)
                values = [as_number(field, "each value after the class") for field in fields]
                if not 9 <= len(values) <= 11:
                    raise ValueError(f"expected a class and 9 to 11 numbers, not {len(values)}")
                visible = values[5:9] if values[4] else [0.0] * 4
                objects.append(_Object(name, values[:4], visible, any(values[9:10])))
    with malformed(path, "bbGt labels"):
        return _labels(objects, classes)


def bbgt_parts(folder: Path) -> list[Part]:
    """Files that are named as the benchmark's frames are divided as its sets are."""
    paths = label_files(folder, ".txt", "annotations", "posGt")
    if not paths or not re.search(r"%\s*bbGt", read_text(paths[0]), re.IGNORECASE):
        return []

    def read(chosen: list[Path], reading: Reading) -> Dataset:
        clips = Pictures(subfolder_or_self(folder, "pos")).clips(
            chosen,
            lambda path, _: _read_bbgt(path, reading.classes),
            reading.notes if len(chosen) == len(paths) else None,
        )
        # The benchmark's protocols assume its 640×480 frames, named by set, video and frame.
        is_caltech = re.match(r"set\d+_V\d+_I\d+", chosen[0].stem, re.IGNORECASE)
        return Dataset(clips, backgrounds(folder), _PROTOCOL if is_caltech else "plain")

    return _parts_by_set(paths, paths[0].parent, read)
