"""Windows on background: random ones to begin with, then those that a detector mistakes for people."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import repeat

import torch
from torch import Tensor

from ..boxes import box_iou, from_xywh, with_aspect
from ..data.frames import Frame
from ..data.labels import Clip, Labels
from ..errors import require
from ..features import axes
from ..features.geometry import Window
from ..feeding import detect_frames
from ..kernels.resample import resample
from ..runtime.detector import Detector
from .crops import Cropper

_MISPLACED_IOU = 0.4  # Below a match, so that near misses are not taught as background.
ON_PERSON = 0.4  # Share of the smaller box that the two have in common.
_WRONG_SIZE = 1.3  # A box nearer to its person's height may be on an unlabelled neighbour.
_STRETCH = 0.25


@dataclass(frozen=True)
class Negatives:
    """How background is sampled.

    Args:
        per_round: New negatives sought in each round.
        per_image: The most that one image may give in a round.
        pool: The most that are kept. New ones replace old ones at random.
        max_overlap: A negative overlaps every labelled box by less than this.
        min_height: The smallest person that mining searches for; by default the window's own.
        misplaced: New negatives sought in each round among badly placed boxes on labelled people.
        vary: Mirror and stretch each image at random, so that it gives new mistakes.
    """

    per_round: int = 5000
    per_image: int = 25
    pool: int = 10000
    max_overlap: float = 0.1
    min_height: float | None = None
    misplaced: int = 0
    vary: bool = False

    def __post_init__(self) -> None:
        require(
            self.per_round >= 1 and 0 <= self.misplaced <= self.pool - self.per_round,
            "per_round must be at least 1, and with misplaced at most the pool's size",
        )
        require(self.per_image >= 1, "per_image must be at least 1")


def random_boxes(
    size: Sequence[int], window: Window, count: int, generator: torch.Generator
) -> Tensor:
    """Person boxes of the window's own scale, anywhere in an image of `size`."""
    extent = torch.tensor([window.person_width, window.person_height])
    room = torch.tensor([size[1], size[0]]) - extent
    count = count if (room >= 0).all() else 0
    corners = (torch.rand(count, 2, generator=generator) * room).floor()
    return from_xywh(torch.cat([corners, extent.expand(count, 2)], 1))


def in_ignored(boxes: Tensor, labels: Labels, limit: float) -> Tensor:
    """`(N,)`: whether at least a share of each box lies in an ignored one."""
    return (box_iou(boxes.double(), labels.boxes[labels.ignore], "first") >= limit).any(1)


def wrong_size(boxes: Tensor, people: Tensor) -> Tensor:
    """`(N, P)`: whether a box is far too small or too large for a person."""
    ratio = (boxes[:, 3:] - boxes[:, 1:2]) / (people[:, 3] - people[:, 1])
    return torch.maximum(ratio, 1 / ratio) > _WRONG_SIZE


def _clear_of_people(boxes: Tensor, labels: Labels, limit: float) -> Tensor:
    boxes = boxes.double()
    near_people = box_iou(boxes, labels.boxes[~labels.ignore]) >= limit
    return boxes[~(near_people.any(1) | in_ignored(boxes, labels, limit))]


def _misplaced(boxes: Tensor, labels: Labels) -> Tensor:
    """Boxes on a part of a person, or far too large for one."""
    people = with_aspect(
        labels.boxes, float((boxes[0, 2] - boxes[0, 0]) / (boxes[0, 3] - boxes[0, 1]))
    )
    boxes = boxes.double()
    on_person = (
        (box_iou(boxes, people, "smaller") > ON_PERSON) & wrong_size(boxes, people) & ~labels.ignore
    )
    unmatched = (box_iou(boxes, people) < _MISPLACED_IOU).all(1)
    return boxes[on_person.any(1) & unmatched & ~in_ignored(boxes, labels, ON_PERSON)]


def _varied(frame: Frame, labels: Labels, draws: list[float]) -> tuple[Frame, Labels]:
    """Mirrored or not, and resized; an image with people is not stretched out of shape."""
    pixels, boxes, (height, width) = frame.pixels, labels.boxes, frame.pixels.shape[1:]
    if draws[0] < 0.5:
        pixels, boxes = (
            pixels.flip(2),
            boxes[:, [2, 1, 0, 3]] * boxes.new_tensor([-1, 1, -1, 1])
            + boxes.new_tensor([width, 0, width, 0]),
        )
    rows, columns = (
        axes.resizing(side, max(round(side * (1 + _STRETCH * (2 * draw - 1))), 1))
        for side, draw in ((height, draws[1]), (width, draws[1 if len(boxes) else 2]))
    )
    boxes = boxes * boxes.new_tensor([len(columns) / width, len(rows) / height] * 2)
    return frame._replace(pixels=resample(pixels[None], rows, columns)[0]), replace(
        labels, boxes=boxes
    )


def shuffled_frames(
    clips: Sequence[Clip], vary: bool, generator: torch.Generator
) -> Iterator[tuple[Frame, Labels]]:
    """The labelled frames, with the clips in a random order, and each mirrored and resized if `vary`."""
    order = torch.randperm(len(clips), generator=generator).tolist()
    # Drawn now, because frames are decoded ahead on another thread.
    draws = torch.rand(len(clips), 3, generator=generator).tolist()
    return (
        _varied(frame, labels, draws[index]) if vary else (frame, labels)
        for index in order
        for frame, labels in clips[index].frames()
    )


def _searched(
    frames: Iterator[tuple[Frame, Labels]], detector: Detector | None, record: list[Tensor]
) -> Iterator[tuple[Frame, Labels, Tensor | None]]:
    if detector is None or record:
        for boxes, (frame, labels) in zip(record or repeat(None), frames, strict=False):
            yield frame, labels, boxes
        return
    for frame, labels, found in detect_frames(detector, frames):
        record.append(found.boxes)
        yield frame, labels, found.boxes


def negative_crops(
    clips: Sequence[Clip],
    cropper: Cropper,
    settings: Negatives,
    detector: Detector | None,
    generator: torch.Generator,
    record: list[Tensor],
    *,
    misplaced: bool = False,
) -> Iterator[Tensor]:
    """A round's crops, an image at a time: the detector's best wrong boxes, or random ones.

    The detector's boxes in each image are added to `record`, or taken from it if it has some.
    """
    wanted = settings.misplaced if misplaced else settings.per_round
    labelled = shuffled_frames(clips, settings.vary, generator)
    # A long video's first frames must not fill the quota, so then each frame gives fewer.
    frames = sum(len(clip.labels) for clip in clips)
    limit = (
        settings.per_image
        if frames == len(clips)
        else min(settings.per_image, -(-2 * wanted // frames))
    )
    for frame, labels, found in _searched(labelled, detector, record):
        boxes = (
            random_boxes(frame.pixels.shape[1:], cropper.window, limit, generator)
            if found is None
            else found
        )
        if len(boxes):
            boxes = (
                _misplaced(boxes, labels)
                if misplaced
                else _clear_of_people(boxes, labels, settings.max_overlap)
            )
        if len(boxes := boxes[: min(limit, wanted)]):
            yield cropper.cut(frame.pixels, boxes)
        if not (wanted := wanted - len(boxes)):
            return
