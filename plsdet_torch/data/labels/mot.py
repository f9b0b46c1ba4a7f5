"""The MOTChallenge layout: a sequence folder with `gt/gt.txt`, or a folder of such folders."""

from pathlib import Path

import torch
from torch import Tensor

from ...errors import InputError
from ..folders import child, children
from ..frame_rows import boxes_by_frame
from ..frames import MAX_FRAMES
from ..sources import SequenceInfo, Source
from ..text import read_table
from .model import NOBODY, Clip, Dataset, Labels

_PEDESTRIAN = 1
_LOOKALIKES = 2, 7, 8, 12, 13  # On a vehicle, static, distractor, reflection, crowd.


def _labels(boxes: Tensor, rest: Tensor) -> Labels:
    """After the box comes a scored flag; then MOT16 has class and visibility, MOT15 a 3D position."""
    unscored = rest[:, 0] == 0 if rest.shape[1] else None
    if rest.shape[1] != 3 or (rest[:, 1] < 0).all():
        return Labels.of(boxes, unscored)
    kind = rest[:, 1]
    keep = torch.isin(kind, kind.new_tensor([_PEDESTRIAN, *_LOOKALIKES]))
    return Labels(boxes[keep], ((rest[:, 0] == 0) | (kind != _PEDESTRIAN))[keep], rest[keep, 2])


def _read_sequence(folder: Path, truth: Path) -> Clip:
    labelled = {
        frame: _labels(*rows)
        for frame, rows in boxes_by_frame(read_table(truth, 6), 2, truth).items()
    }
    declared, last = SequenceInfo.of(folder).length, max(labelled, default=-1) + 1
    if declared and not last <= declared <= MAX_FRAMES:
        raise InputError(
            f"{truth}: labels reach frame {last}, but seqinfo.ini has seqLength={declared}"
        )
    # Without a stated length, nothing is known of the frames before the first label or after the last.
    frames = range(declared) if declared else range(min(labelled, default=0), last)
    return Clip(
        Source.of_folder(folder, folder.resolve().name),
        {frame: labelled.get(frame, NOBODY) for frame in frames},
    )


def read_mot(folder: Path, split: str) -> Dataset | None:
    """None if the folder has another layout."""
    for folders in [folder], children(folder):
        truths = {path: child(path, "gt", "gt.txt") for path in folders if path.is_dir()}
        if clips := [
            _read_sequence(path, truth) for path, truth in truths.items() if truth.is_file()
        ]:
            return Dataset(clips, [], "mot")
    return None
