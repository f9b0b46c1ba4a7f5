"""Pictures for further work: people's crops, and frames with labels to correct."""

from collections.abc import Callable
from pathlib import Path

import torch

from ..boxes import Detections
from ..pixels import as_image
from .drawing import JPEG_QUALITY, Writer
from .frames import Frame
from .results import yolo_rows

YOLO_IMAGES = "images/train"
YOLO_LABELS = "labels/train"


def labelled_image(name: str) -> str | None:
    """The frame that one of a data set's files labels, if it is a label file."""
    folder, _, file = name.rpartition("/")
    return f"{YOLO_IMAGES}/{Path(file).stem}.jpg" if folder == YOLO_LABELS else None


def crop_writer(folder: Path) -> Writer:
    """A function that saves what is visible of each person, as `ID/FRAME.jpg` or `FRAME_RANK.jpg`."""
    folder.mkdir()

    def write(frame: Frame, found: Detections) -> None:
        if not len(found):
            return
        image = as_image(frame.shown())
        limits = torch.tensor(image.size * 2)
        boxes = (found.boxes * frame.stretch).round().long().clamp(min=0).minimum(limits)
        for rank, (left, top, right, bottom) in enumerate(boxes.tolist()):
            if left >= right or top >= bottom:
                continue
            if found.ids is None:
                path = folder / f"{frame.number:06}_{rank}.jpg"
            else:
                path = folder / str(int(found.ids[rank])) / f"{frame.number:06}.jpg"
                path.parent.mkdir(exist_ok=True)
            image.crop((left, top, right, bottom)).save(path, quality=JPEG_QUALITY)

    return write


def yolo_writer(place: Callable[[str], Path], stem: str, is_still: bool) -> Writer:
    """A function that saves a frame and its label file, where `place` puts their relative names."""

    def write(frame: Frame, found: Detections) -> None:
        name = stem if is_still else f"{stem}_{frame.number:06}"
        image = as_image(frame.shown())  # Labels are shares of the sides, and so fit either shape.
        image.save(place(f"{YOLO_IMAGES}/{name}.jpg"), "JPEG", quality=JPEG_QUALITY)
        place(f"{YOLO_LABELS}/{name}.txt").write_text(yolo_rows(frame, found), newline="\n")

    return write
