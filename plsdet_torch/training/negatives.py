"""Windows on background: random ones to begin with, then those that a detector mistakes for people."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from ..boxes import from_xywh, overlaps
from ..data.feeding import detect_frames
from ..data.labels import Clip, Labels
from ..detectors.base import Detector
from ..features.geometry import Window
from ..settings import require
from .crops import Cropper


@dataclass(frozen=True)
class Negatives:
    """How background is sampled.

    Args:
        per_round: New negatives sought in each round.
        per_image: The most that one image may give in a round.
        pool: The most that are kept. New ones replace old ones at random.
        max_overlap: A negative overlaps every labelled box by less than this.
        min_height: The smallest person that mining searches for; by default the window's own.
    """

    per_round: int = 5000
    per_image: int = 25
    pool: int = 10000
    max_overlap: float = 0.1
    min_height: float | None = None

    def __post_init__(self) -> None:
        require(1 <= self.per_round <= self.pool, "per_round must be from 1 to the pool's size")
        require(self.per_image >= 1, "per_image must be at least 1")


def _random_boxes(
    size: Sequence[int], window: Window, count: int, generator: torch.Generator
) -> Tensor:
    """Person boxes of the window's own scale, anywhere in an image of `size`."""
    extent = torch.tensor([window.person_width, window.person_height])
    room = torch.tensor([size[1], size[0]]) - extent
    count = count if (room >= 0).all() else 0
    corners = (torch.rand(count, 2, generator=generator) * room).floor()
    return from_xywh(torch.cat([corners, extent.expand(count, 2)], 1))


def _clear_of_people(boxes: Tensor, labels: Labels, limit: float) -> Tensor:
    boxes = boxes.double()
    near_people = overlaps(boxes, labels.boxes[~labels.ignore]) >= limit
    in_ignored = overlaps(boxes, labels.boxes[labels.ignore], "first") >= limit
    return boxes[~(near_people.any(1) | in_ignored.any(1))]


def negative_crops(
    clips: Sequence[Clip],
    cropper: Cropper,
    settings: Negatives,
    detector: Detector | None,
    generator: torch.Generator,
) -> Iterator[Tensor]:
    """Up to `per_round` crops, an image at a time: the detector's best boxes, or random ones."""
    order = torch.randperm(len(clips), generator=generator).tolist()
    labelled = ((frame, labels) for index in order for frame, labels in clips[index].frames())
    if detector is None:
        proposals = (
            (
                frame,
                labels,
                _random_boxes(
                    frame.pixels.shape[1:], cropper.window, settings.per_image, generator
                ),
            )
            for frame, labels in labelled
        )
    else:
        proposals = (
            (frame, labels, found.boxes)
            for frame, labels, found in detect_frames(detector, labelled)
        )
    wanted = settings.per_round
    for frame, labels, boxes in proposals:
        boxes = _clear_of_people(boxes, labels, settings.max_overlap)[
            : min(settings.per_image, wanted)
        ]
        if len(boxes):
            yield cropper.cut(frame.pixels, boxes)
        wanted -= len(boxes)
        if not wanted:
            return
