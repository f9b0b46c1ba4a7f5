"""More regions to ignore, from a table beside the labels: people whom those leave out, say."""

from dataclasses import replace
from os import PathLike
from pathlib import Path

import torch

from ...errors import InputError
from ..folders import children
from ..frame_rows import BoxTable, rows_by_frame
from ..names import NameIndex
from .model import Clip, Dataset

_BOX = "left", "top", "width", "height"


def _in_video(clip: Clip, path: Path) -> Clip:
    rows = BoxTable(path, lambda _: ("frame", *_BOX), pixel_origin=0)
    more = {
        frame: clip.labels[frame].ignoring(torch.from_numpy(rows.boxes[chosen]))
        for frame, chosen in rows_by_frame(rows.frames).items()
        if frame in clip.labels
    }
    return replace(clip, labels={**clip.labels, **more})


def _in_images(clips: list[Clip], path: Path) -> list[Clip]:
    rows = BoxTable(path, lambda _: ("image", *_BOX), "image", pixel_origin=0)
    index = NameIndex((clip.source.name, position) for position, clip in enumerate(clips))
    positions = [index.find(str(name)) for name in rows.images]
    if positions and all(position is None for position in positions):
        raise InputError(f"{path}: names none of the labelled images")
    clips = list(clips)
    for name, chosen in rows_by_frame(rows.frames).items():
        if (position := positions[name]) is not None:
            labels = clips[position].labels[0].ignoring(torch.from_numpy(rows.boxes[chosen]))
            clips[position] = replace(clips[position], labels={0: labels})
    return clips


def with_ignored(dataset: Dataset, place: str | PathLike[str]) -> Dataset:
    """The same data set, ignoring the boxes of a table, or of a folder with one for each video.

    A row is an image's name or a frame's number from 1, then left, top, width and height from 0.
    """
    place = Path(place)
    if all(clip.source.is_still for clip in dataset.clips):
        return replace(dataset, clips=_in_images(dataset.clips, place))
    if not place.is_dir():
        if len(dataset.clips) > 1:
            raise InputError(f"{place}: several videos need a folder, with a table named for each")
        return replace(dataset, clips=[_in_video(dataset.clips[0], place)])
    tables = NameIndex((path.stem, path) for path in children(place, {".csv", ".txt"}))
    paths = [tables.find(clip.source.name) for clip in dataset.clips]
    if not any(paths):
        raise InputError(f"{place}: has no table named for any of the labelled videos")
    clips = [
        _in_video(clip, path) if path else clip
        for clip, path in zip(dataset.clips, paths, strict=True)
    ]
    return replace(dataset, clips=clips)
