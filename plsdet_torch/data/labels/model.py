"""Labelled data, whichever layout it came from."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ...boxes import from_xywh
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
    def of(
        cls, boxes: Tensor, ignore: Tensor | None = None, visibility: Tensor | None = None
    ) -> "Labels":
        """Labels that, unless told otherwise, all count and are fully visible."""
        boxes = boxes.double().reshape(-1, 4)
        return cls(
            boxes,
            boxes.new_zeros(len(boxes), dtype=torch.bool) if ignore is None else ignore,
            boxes.new_ones(len(boxes)) if visibility is None else visibility,
        )

    @classmethod
    def of_rows(cls, rows: Sequence[Sequence[float]]) -> "Labels":
        """From rows of left, top, width, height, ignore flag and visibility."""
        table = torch.tensor([list(map(float, row)) for row in rows], dtype=torch.float64).reshape(
            len(rows), 6
        )
        if not table.isfinite().all() or (table[:, 2:4] < 0).any():
            raise ValueError("a box has a negative size, or a value that is not a finite number")
        return cls(from_xywh(table[:, :4]), table[:, 4] != 0, table[:, 5])

    @property
    def heights(self) -> Tensor:
        """`(N,)` in pixels."""
        return self.boxes[:, 3] - self.boxes[:, 1]


NOBODY = Labels.of_rows([])
# Class names, in lower case, of people to find, and of things that are neither those nor background.
PEOPLE = frozenset({"person", "pedestrian", "human"})
LOOKALIKES = frozenset(
    {
        "people",
        "person?",
        "person-fa",
        "ignore",
        "ignore region",
        "rider",
        "cyclist",
        "sitting person",
        "other person",
        "people group",
        "crowd",
    }
)


@dataclass(frozen=True, eq=False)
class Clip:
    """A source, and the labels of those of its frames that have been labelled, by frame number."""

    source: Source
    labels: Mapping[int, Labels]
    image_id: int | str | None = None  # COCO's, by which a bare list of results names an image.

    def only(self, numbers: Iterable[int]) -> "Clip":
        """The same source with the labels of some frames."""
        return replace(self, labels={number: self.labels[number] for number in sorted(numbers)})

    def frames(self) -> Iterator[tuple[Frame, Labels]]:
        """Decode the labelled frames, all of which must exist."""
        missing = set(self.labels)
        first = min(missing, default=0)
        step = math.gcd(*(number - first for number in missing)) or 1
        for frame in self.source.frames(range(first, max(missing, default=0) + 1, step)):
            if frame.number in missing:
                missing.remove(frame.number)
                yield frame, self.labels[frame.number]
        if missing:
            raise InputError(
                f"{self.source.path}: frame {min(missing) + 1} is labelled but missing"
            )


@dataclass(frozen=True, eq=False)
class Dataset:
    """Clips with labels, images known to hold no people, and the protocol that suits the layout."""

    clips: list[Clip]
    backgrounds: list[Clip]
    protocol: str
