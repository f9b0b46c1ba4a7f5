"""The Caltech benchmark's labels: `.vbb` for videos, and bbGt text for single images."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ...errors import InputError
from ..folders import child, children, descendants
from ..frame_rows import ORIGIN
from ..names import NameIndex
from ..sources import Source
from ..text import malformed, read_text
from .model import LOOKALIKES, PEOPLE, Clip, Dataset, Labels
from .stills import Pictures, backgrounds, label_files

# The benchmark trains on every 4th frame of sets 00 to 05, and tests on every 30th of the rest.
_STRIDES = {"train": 4, "test": 30}
_TRAINING_SET = re.compile(r"set0[0-5]", re.IGNORECASE)
_PROTOCOL = "caltech-reasonable"


def _labels(objects: Sequence[tuple[str, Sequence[float], Sequence[float]]]) -> Labels:
    """From each object's class, one-based `xywh` box, and visible part (zeros if all is visible)."""
    rows = []
    for name, (left, top, width, height), visible in objects:
        if name.lower() in PEOPLE | LOOKALIKES:
            share = (
                visible[2] * visible[3] / (width * height) if any(visible) and width * height else 1
            )
            rows.append(
                [left - ORIGIN, top - ORIGIN, width, height, name.lower() in LOOKALIKES, share]
            )
    return Labels.of_rows(rows)


def _read_vbb(path: Path, stride: int) -> dict[int, Labels]:
    from scipy.io import loadmat  # Slow to import.

    try:
        content = loadmat(path)
    except Exception as error:  # SciPy has no one error for a file that it cannot parse.
        raise InputError(f"{path}: not a .vbb file, or a damaged one") from error

    def box(item: Any, name: str) -> list[float]:  # Old files have no visible part.
        return item[name].ravel().astype(float).tolist() if name in item.dtype.names else [0.0] * 4

    with malformed(path, ".vbb labels"):
        video = content["A"][0, 0]
        names, frames = video["objLbl"].ravel(), video["objLists"].ravel()
        return {
            number: _labels(
                [
                    (names[int(item["id"].item()) - 1].item(), box(item, "pos"), box(item, "posv"))
                    for item in frames[number].ravel()
                ]
            )
            for number in range(stride - 1, len(frames), stride)
        }


def read_vbb(folder: Path, split: str) -> Dataset | None:
    """None if the folder has another layout. The `.seq` videos lie anywhere below it."""
    top = annotations if (annotations := child(folder, "annotations")).is_dir() else folder
    paths = [path for place in (top, *children(top)) for path in children(place, {".vbb"})]
    return read_vbb_files(paths, top, folder, split) if paths else None


def read_vbb_files(paths: list[Path], top: Path, folder: Path, split: str) -> Dataset:
    """Label files, named by their paths from `top`, whose videos lie below `folder`."""
    named = {path.relative_to(top).with_suffix(".seq").as_posix(): path for path in paths}
    own = {
        name: path
        for name, path in named.items()
        if bool(_TRAINING_SET.search(name)) == (split == "train")
    }
    videos = NameIndex(
        (path.relative_to(folder).as_posix(), path) for path in descendants(folder, {".seq"})
    )
    clips = [
        Clip(
            Source(videos.find(name) or folder / name, re.sub(r"^(set\d+)_", r"\1/", name)),
            _read_vbb(path, _STRIDES[split]),
        )
        for name, path in (own or named).items()
    ]
    return Dataset(clips, backgrounds(folder), _PROTOCOL)


def _read_bbgt(path: Path) -> Labels:
    """Rows of class, box, occlusion flag, visible box, ignore flag and angle."""
    objects = []
    for number, line in enumerate(read_text(path).splitlines(), 1):
        if line.strip() and not line.lstrip().startswith(("%", "#")):
            with malformed(path, f"bbGt labels (line {number})"):
                name, *fields = re.split(r"[\s,;]+", line.strip())
                values = [float(field) for field in fields]
                if not 9 <= len(values) <= 11:
                    raise ValueError(f"expected a class and 9 to 11 numbers, not {len(values)}")
                ignored = any(values[9:10]) and name.lower() in PEOPLE
                objects.append(
                    (
                        "ignore" if ignored else name,
                        values[:4],
                        values[5:9] if values[4] else [0.0] * 4,
                    )
                )
    with malformed(path, "bbGt labels"):
        return _labels(objects)


def read_bbgt(folder: Path, split: str) -> Dataset | None:
    """None if the folder has another layout."""
    paths = label_files(folder, ".txt", "annotations", "posGt")
    if not paths or not re.search(r"%\s*bbGt", read_text(paths[0]), re.IGNORECASE):
        return None
    pictures = Pictures(positives if (positives := child(folder, "pos")).is_dir() else folder)
    clips = [Clip(pictures.find(path.stem), {0: _read_bbgt(path)}) for path in paths]
    # The benchmark's protocols assume its 640×480 frames, which it names by set, video and frame.
    is_caltech = re.match(r"set\d+_V\d+_I\d+", paths[0].stem, re.IGNORECASE)
    return Dataset(clips, backgrounds(folder), _PROTOCOL if is_caltech else "plain")
