"""Labelled data, whichever layout it came from."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...errors import InputError
from ..frame_rows import check_boxes
from ..frames import Frame
from ..sources import Source
from .classes import Class, Role


@dataclass(frozen=True, eq=False)
class Labels:
    """The truth of one frame. An ignored box is neither a person to find nor background."""

    boxes: Tensor  # float64 (N, 4), zero-based xyxy
    ignore: Tensor  # bool (N,)
    visibility: Tensor  # (N,): the share of each person that can be seen
    ids: Tensor | None = None  # int64 (N,): who each is, throughout a video
    distractor: Tensor | None = None  # bool (N,): the ignored boxes that a tracker may follow
    pixel_aspect: float = 1.0  # A stored pixel's width over its height, once the video has told.
    truncated: Tensor | None = None  # bool (N,): the boxes that hold only a part of one person
    outlines: Tensor | None = None  # uint8 (N, h, w): each person's shape within their box

    @classmethod
    def of(
        cls, boxes: Tensor, ignore: Tensor | None = None, visibility: Tensor | None = None
    ) -> Labels:
        """Labels that, unless told otherwise, all count and are fully visible."""
        boxes = boxes.double().reshape(-1, 4)
        return cls(
            boxes,
            boxes.new_zeros(len(boxes), dtype=torch.bool) if ignore is None else ignore,
            boxes.new_ones(len(boxes)) if visibility is None else visibility,
        )

    @classmethod
    def of_rows(cls, rows: Sequence[Sequence[float]]) -> Labels:
        """From rows of left, top, width, height, ignore flag and visibility, which are checked."""
        table = np.array(rows, np.float64).reshape(len(rows), 6)
        boxes = np.concatenate([table[:, :2], table[:, :2] + table[:, 2:4]], 1)
        check_boxes(boxes, len(boxes))
        ignore = torch.from_numpy(table[:, 4] != 0)
        return cls(torch.from_numpy(boxes), ignore, torch.from_numpy(table[:, 5].copy()))

    @property
    def heights(self) -> Tensor:
        """`(N,)` in pixels."""
        return self.boxes[:, 3] - self.boxes[:, 1]

    @property
    def is_truncated(self) -> Tensor:
        """`(N,)`: `truncated`, which no box is unless the labels say so."""
        return torch.zeros_like(self.ignore) if self.truncated is None else self.truncated

    def only(self, chosen: Tensor) -> Labels:
        """The labels of the boxes that `chosen` `(N,)` marks."""
        tensors: dict[str, Any] = {
            name: values[chosen]
            for name, values in vars(self).items()
            if isinstance(values, Tensor)
        }
        return replace(self, **tensors)

    def in_pixels_of(self, aspect: float) -> Labels:
        """The same boxes, known to be in pixels of that shape."""
        return self if aspect == self.pixel_aspect else replace(self, pixel_aspect=aspect)

    def ignoring(self, regions: Tensor) -> Labels:
        """The same labels, with more `xyxy` boxes that are ignored."""
        fills = {
            "ignore": True,
            "visibility": 1,
            "ids": -1,
            "distractor": False,
            "truncated": False,
            "outlines": 0,
        }
        extended: dict[str, Any] = {
            name: torch.cat([values, values.new_full((len(regions), *values.shape[1:]), fill)])
            for name, fill in fills.items()
            if (values := getattr(self, name)) is not None
        }
        return replace(self, boxes=torch.cat([self.boxes, regions.to(self.boxes)]), **extended)


NOBODY = Labels.of_rows([])


@dataclass(frozen=True, eq=False)
class Clip:
    """A source, and the labels of those of its frames that have been labelled, by frame number."""

    source: Source
    labels: Mapping[int, Labels]
    image_id: int | str | None = None  # COCO's, by which a bare list of results names an image.
    weight: float = 1.0  # How often training makes scenes of its frames, against others.

    def only(self, numbers: Iterable[int]) -> Clip:
        """The same source with the labels of some frames."""
        return replace(self, labels={number: self.labels[number] for number in sorted(numbers)})

    def frames(self) -> Iterator[tuple[Frame, Labels]]:
        """Decode the labelled frames, all of which must exist."""
        missing = set(self.labels)
        first = min(missing, default=0)
        step = math.gcd(*(number - first for number in missing)) or 1
        source = self.source
        if stills := {n: path for n, path in source.stills.items() if n in missing}:
            source = replace(source, stills=stills)
        for frame in source.frames(range(first, max(missing, default=0) + 1, step)):
            if frame.number in missing:
                missing.remove(frame.number)
                yield frame, self.labels[frame.number].in_pixels_of(frame.aspect)
        if missing:
            raise InputError(f"{source.path}: frame {min(missing) + 1} is labelled but missing")


@dataclass(frozen=True, eq=False)
class Dataset:
    """Clips with labels, images known to hold no people, and the protocol that suits the layout."""

    clips: list[Clip]
    backgrounds: list[Clip]
    protocol: str
    classes: Mapping[Class, Role] = field(default_factory=dict)  # Those that were declared or met.
    notes: Sequence[str] = ()  # What was left out or assumed.
