"""The verifiers' samples: boxes scattered around people, and the proposals that they get most wrong."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ..boxes import box_iou, with_aspect
from ..data.labels import Clip, Dataset, Labels
from ..errors import require
from ..feeding import detect_frames
from ..runtime.detector import Detector
from .augmentation import Views
from .crops import Cropper
from .negatives import ON_PERSON, in_ignored, random_boxes, shuffled_frames, wrong_size
from .offsets import NOBODY_NEAR, OFFSETS, box_offsets, moved

_SCATTER = (0.07, 0.06, 0.14)  # The deviations of a typical proposal's offsets.
_STRETCH = 0.1
_COPIES, _RANDOM = 2, 2  # Shifted copies of each proposal, and random boxes, in each frame.
_NEAR = 0.3  # The IoU from which a box is taken to be on a labelled person, not on a neighbour.
_MATCH = 0.5  # And from which it is on them even within an ignored region.
_UNPICKED = 0.06  # The chance that a proposal is kept however easy it is.


@dataclass(frozen=True)
class Sampling:
    """What each round of the verifiers' training draws, afresh.

    Args:
        views: Boxes scattered around each person.
        most_views: The most such boxes in all.
        proposals: The most proposals; those that the verifiers get most wrong are kept.
        frames: The most labelled frames, and the most person-free images, that are searched.
        min_height: The smallest person searched for. Those under half of it are ignored.
        min_visibility: People of whom a smaller share is visible are ignored.
    """

    views: int = 40
    most_views: int = 50_000
    proposals: int = 40_000
    frames: int = 1500
    min_height: float = 45.0
    min_visibility: float = 0.2

    def __post_init__(self) -> None:
        require(
            min(self.views, self.most_views, self.proposals, self.frames, self.min_height) >= 1,
            "views, most_views, proposals, frames and min_height must be at least 1",
        )

    def usable(self, labels: Labels) -> Labels:
        """The same labels, with the people who are too small or too hidden ignored."""
        unfit = (labels.heights < self.min_height / 2) | (labels.visibility < self.min_visibility)
        return replace(labels, ignore=labels.ignore | unfit)

    def count(self, clips: Sequence[Clip]) -> int:
        """The usable people."""
        every = (labels for clip in clips for labels in clip.labels.values())
        return sum(int((~self.usable(labels).ignore).sum()) for labels in every)


def _knowable(boxes: Tensor, labels: Labels, people: Tensor, complete: bool) -> Tensor:
    """The boxes of which the labels tell the truth. Unless they are `complete`, some people have none."""
    overlap, known = box_iou(boxes, people), ~in_ignored(boxes, labels, ON_PERSON)
    if not complete:
        on_part = (box_iou(boxes, people, "smaller") > ON_PERSON) & wrong_size(boxes, people)
        known &= ((overlap > _NEAR) | on_part).any(1)
    return boxes[known | (overlap > _MATCH).any(1)]


class _Hardest:
    """The views of greatest error among all that are added, in bounded memory."""

    def __init__(self, capacity: int) -> None:
        self._capacity, self._count = capacity, 0
        self._views: list[Views] = []
        self._errors: list[Tensor] = []

    def add(self, views: Views, errors: Tensor) -> None:
        self._views.append(views)
        self._errors.append(errors)
        self._count += len(errors)
        if self._count > 1.5 * self._capacity:
            self.parts()

    def parts(self) -> list[Views]:
        if self._count > self._capacity:
            kept = torch.zeros(self._count, dtype=torch.bool, device=self._errors[0].device)
            kept[torch.cat(self._errors).topk(self._capacity).indices] = True
            for at, own in enumerate(kept.split([len(errors) for errors in self._errors])):
                self._views[at], self._errors[at] = self._views[at].take(own), self._errors[at][own]
            self._count = self._capacity
        return self._views


class Sampler:
    """Draws views from a data set, with the help of a proposer."""

    def __init__(
        self,
        settings: Sampling,
        dataset: Dataset,
        proposer: Detector,
        cropper: Cropper,
        generator: torch.Generator,
    ) -> None:
        self._settings, self._dataset, self._proposer = settings, dataset, proposer
        self._cropper, self._generator = cropper, generator

    def _some(self, clips: Sequence[Clip]) -> list[Clip]:
        """At most `frames` of the frames, at random."""
        frames = [(clip, number) for clip in clips for number in clip.labels]
        chosen: dict[Clip, list[int]] = {}
        for at in torch.randperm(len(frames), generator=self._generator)[: self._settings.frames]:
            chosen.setdefault(frames[at][0], []).append(frames[at][1])
        return [clip.only(numbers) for clip, numbers in chosen.items()]

    def _scattered(self, boxes: Tensor, spread: Tensor | float) -> Tensor:
        noise = torch.randn(len(boxes), OFFSETS, generator=self._generator)
        return moved(boxes, noise * torch.tensor(_SCATTER) * spread)

    def _cut(self, pixels: Tensor, boxes: Tensor, people: Tensor) -> Views:
        stretch = (_STRETCH * torch.randn(len(boxes), generator=self._generator)).exp()
        offsets = torch.tensor(NOBODY_NEAR).repeat(len(boxes), 1)
        if len(people):
            overlap, nearest = box_iou(boxes, people).max(1)
            offsets = box_offsets(boxes, people[nearest]).where(overlap[:, None] > 0, offsets)
            offsets[:, 0] /= stretch
        crops = self._cropper.cut(pixels, boxes, stretch=stretch)
        return Views(crops, offsets.to(crops.device))

    def draw(self, errors: Callable[[Views], Tensor] | None) -> tuple[Views, Views]:
        """All of a round's views, and just the proposals. With no `errors`, these are kept at random."""
        settings, generator, window = self._settings, self._generator, self._cropper.window
        clips = self._some(self._dataset.clips)
        each = min(settings.views, settings.most_views / max(settings.count(clips), 1))
        frames = shuffled_frames([*clips, *self._some(self._dataset.backgrounds)], True, generator)
        scattered, hardest = [], _Hardest(settings.proposals)
        for frame, labels, found in detect_frames(self._proposer, frames):
            labels = settings.usable(labels)
            people = with_aspect(labels.boxes[~labels.ignore].float(), window.aspect)
            counts = (each + torch.rand(len(people), generator=generator)).long()
            around = people.repeat_interleave(counts, 0)
            spread = 0.15 + 1.55 * torch.rand(len(around), 1, generator=generator)
            scattered.append(self._cut(frame.pixels, self._scattered(around, spread), people))
            anywhere = random_boxes(frame.pixels.shape[1:], window, _RANDOM, generator)
            boxes = torch.cat([self._scattered(found.boxes.repeat(_COPIES, 1), 0.5), anywhere])
            complete = not (self._dataset.backgrounds and len(labels.boxes))
            if len(boxes := _knowable(boxes, labels, people, complete)):
                views = self._cut(frame.pixels, boxes, people)
                luck = torch.rand(len(boxes), generator=generator).to(views.offsets)
                hardest.add(views, errors(views) + (luck < _UNPICKED) if errors else luck)
        first = sum(len(views.crops) for views in scattered)
        everything = Views(*map(torch.cat, zip(*scattered, *hardest.parts(), strict=True)))
        return everything, everything.take(slice(first, None))
