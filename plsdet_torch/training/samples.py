"""Samples: crops, each with the deltas from its box to the person whom that overlaps most."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from ..boxes import BoxCoder, box_iou
from ..features.geometry import Window
from ..kernels.crop import crop_regions
from .loading import LabelledFrame

BOX_CODER = BoxCoder()
NOBODY_NEAR = (20.0, 0.0, 0.0, 0.0)  # The deltas of a box on background.


def iou_of(deltas: Tensor, correction: Tensor | None = None) -> Tensor:
    """`(N,)`: the IoU of boxes, after any correction, with the people at these deltas.

    All are given one shape, as the benchmarks do.
    """
    unit_box = (torch.arange(4, device=deltas.device) // 2).float()

    def moved(by: Tensor) -> Tensor:
        return BOX_CODER.decode(unit_box, torch.cat([by[:, :2], by[:, 3:], by[:, 3:]], 1))[:, None]

    return box_iou(moved(deltas), unit_box[None] if correction is None else moved(correction))[
        :, 0, 0
    ]


class Samples(NamedTuple):
    """uint8 RGB `crops` `(N, 3, h, w)`, and their `deltas` `(N, 4)`."""

    crops: Tensor
    deltas: Tensor

    @classmethod
    def join(cls, parts: Sequence[Samples]) -> Samples:
        """All of the parts, in order."""
        return cls(*map(torch.cat, zip(*parts, strict=True)))

    @property
    def size(self) -> int:
        """`N`."""
        return len(self.crops)

    def take(self, index: Tensor | slice) -> Samples:
        """Some of them."""
        return Samples(self.crops[index], self.deltas[index])

    def evenly(self, chosen: Tensor, most: int) -> Samples:
        """Up to `most` of those that `chosen` `(N,)` marks, from all over."""
        index = chosen.nonzero()[:, 0]
        return self.take(index[:: len(index) // (most + 1) + 1])

    def to(self, device: torch.device) -> Samples:
        """The same samples on another device."""
        return Samples(self.crops.to(device), self.deltas.to(device))

    def mirror_(self, index: slice) -> Samples:
        """Flip some of them left to right, in place."""
        self.crops[index] = self.crops[index].flip(3)
        self.deltas[index, 0].neg_()
        return self


class Placements(NamedTuple):
    """Samples that are still to be cut from one frame."""

    labelled: LabelledFrame
    boxes: Tensor
    deltas: Tensor
    stretch: Tensor  # (N,): how much wider a region is squeezed into each crop.

    def take(self, index: Tensor | slice) -> Placements:
        """Some of them."""
        return Placements(self.labelled, self.boxes[index], self.deltas[index], self.stretch[index])


def in_batches(placements: Iterable[Placements], size: int) -> Iterator[list[Placements]]:
    """The same placements in order, with `size` boxes in every batch but the last."""
    batch: list[Placements] = []
    room = size
    for rest in placements:
        while len(rest.boxes) >= room:
            yield [*batch, rest.take(slice(room))]
            rest = rest.take(slice(room, None))
            batch = []
            room = size
        if len(rest.boxes):
            batch.append(rest)
            room -= len(rest.boxes)
    if batch:
        yield batch


@dataclass(frozen=True)
class Cropper:
    """Cuts a `window`, with `margin` pixels on every side, straight from an image to crops of `size`."""

    window: Window
    size: tuple[int, int]
    margin: int = 0

    @classmethod
    def with_margin(cls, window: Window, margin: int) -> Cropper:
        """For crops at the window's own scale."""
        return cls(window, (window.height + 2 * margin, window.width + 2 * margin), margin)

    @property
    def scale(self) -> tuple[float, float]:
        """A crop's rows, and its columns, that span a person's height."""
        window = self.window
        down = self.size[0] / (window.height + 2 * self.margin)
        across = self.size[1] / (window.width + 2 * self.margin)
        return window.person_height * down, window.person_height * across

    def __call__(self, batch: Sequence[Placements]) -> Samples:
        """Each box becomes the window's person. Past the image's edge its pixels are repeated."""
        parts = []
        for labelled, boxes, deltas, stretch in batch:
            pixels = labelled.frame.pixels
            regions = self.window.around(boxes, self.margin, stretch)
            parts.append(Samples(crop_regions(pixels[None], regions[None], self.size)[0], deltas))
        return Samples.join(parts)


class HardestSamples:
    """The samples of greatest error among all that are added, in bounded memory."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._count = 0
        self._parts: list[Samples] = []
        self._errors: list[Tensor] = []

    def add(self, samples: Samples, errors: Tensor) -> None:
        """Offer some samples."""
        self._parts.append(samples)
        self._errors.append(errors)
        self._count += len(errors)
        if self._count > 1.5 * self._capacity:
            self.parts()

    def parts(self) -> list[Samples]:
        """Those that are kept."""
        if self._count > self._capacity:
            is_kept = torch.zeros(self._count, dtype=torch.bool)
            is_kept[torch.cat(self._errors).topk(self._capacity).indices] = True
            for at, kept in enumerate(is_kept.split([len(errors) for errors in self._errors])):
                self._parts[at] = self._parts[at].take(kept)
                self._errors[at] = self._errors[at][kept]
            self._count = self._capacity
        return self._parts
