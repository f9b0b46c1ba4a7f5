"""Labelled data, whichever layout it came from."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from ...errors import InputError
from ..frames import Frame
from ..sources import Source


@dataclass(frozen=True, eq=False)
class Labels:
    """The truth of one frame. An ignored box is neither a person to find nor background."""

    boxes: Tensor  # float64 (N, 4), zero-based xyxy
    ignore: Tensor  # bool (N,)
    visibility: Tensor  # (N,): the share of each person that can be seen

    @classmethod
    def of(cls, boxes: Tensor, ignore: Tensor | None = None, visibility: Tensor | None = None) -> "Labels":
        """Labels that, unless told otherwise, all count and are fully visible."""
        boxes = boxes.double().reshape(-1, 4)
        return cls(
            boxes,
            boxes.new_zeros(len(boxes), dtype=torch.bool) if ignore is None else ignore,
            boxes.new_ones(len(boxes)) if visibility is None else visibility,
        )

    @property
    def heights(self) -> Tensor:
        """`(N,)` in pixels."""
        return self.boxes[:, 3] - self.boxes[:, 1]


@dataclass(frozen=True, eq=False)
class Clip:
    """A source, and the labels of those of its frames that have been labelled, by frame number."""

    source: Source
    labels: Mapping[int, Labels]

    def frames(self) -> Iterator[tuple[Frame, Labels]]:
        """Decode the labelled frames, all of which must exist."""
        missing = set(self.labels)
        for frame in self.source.frames():
            if frame.number in missing:
                missing.remove(frame.number)
                yield frame, self.labels[frame.number]
        if missing:
            raise InputError(f"{self.source.path}: frame {min(missing) + 1} is labelled but missing")


@dataclass(frozen=True, eq=False)
class Dataset:
    """Clips with labels, images known to hold no people, and the protocol that suits the layout."""

    clips: list[Clip]
    backgrounds: list[Clip]
    protocol: str
