"""Windows on labelled people: mirrored and jittered, or placed at random around them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import product

import torch
from torch import Tensor

from ..data.labels import Clip
from ..errors import require
from .crops import Cropper
from .offsets import OFFSETS, moved

_CROPS_AT_ONCE = 128


@dataclass(frozen=True)
class Positives:
    """How people are sampled.

    Args:
        mirror: Also use each person flipped left to right.
        jitter: Also use the eight shifts by this many window pixels; 0 for none.
        random_views: If above 0, use this many randomly placed windows on a person instead of shifts.
        shift: Such a window is off centre by about this share of the person's height (one deviation).
        scale: Its size is off by about this share.
        stretch: Its width is off by about this share more.
        min_height: Smaller people, in source pixels, are not trained on.
        min_visibility: Nor are people of whom a smaller share is visible.
        most_people: Of more people than this, a random sample is used, which bounds memory.
    """

    mirror: bool = True
    jitter: int = 0
    random_views: int = 0
    shift: float = 0.025
    scale: float = 0.06
    stretch: float = 0.08
    min_height: float = 20.0
    min_visibility: float = 0.0
    most_people: int = 1500

    def __post_init__(self) -> None:
        require(0 <= self.jitter <= 16, "jitter must be from 0 to 16")
        require(
            self.random_views >= 0 and self.most_people >= 2,
            "random_views or most_people is too low",
        )
        require(
            0
            <= min(self.shift, self.scale, self.stretch)
            <= max(self.shift, self.scale, self.stretch)
            <= 0.25,
            "shift, scale and stretch must be from 0 to 0.25",
        )
        require(self.min_height >= 1, "min_height must be at least 1")


def _sample(
    clips: Iterable[Clip], settings: Positives, generator: torch.Generator
) -> list[tuple[Clip, dict[int, Tensor]]]:
    """The boxes to use, by clip and frame."""
    usable = [
        (clip, number, box)
        for clip in clips
        for number, labels in clip.labels.items()
        for box in labels.boxes[
            ~labels.ignore
            & (labels.heights >= settings.min_height)
            & (labels.visibility >= settings.min_visibility)
        ]
    ]
    if len(usable) > settings.most_people:
        usable = [
            usable[index]
            for index in sorted(
                torch.randperm(len(usable), generator=generator)[: settings.most_people].tolist()
            )
        ]
    chosen: dict[Clip, dict[int, list[Tensor]]] = {}
    for clip, number, box in usable:
        chosen.setdefault(clip, {}).setdefault(number, []).append(box)
    return [
        (clip, {number: torch.stack(boxes).float() for number, boxes in own.items()})
        for clip, own in chosen.items()
    ]


class People:
    """The usable people of some clips, as RGB crops."""

    def __init__(
        self,
        clips: Iterable[Clip],
        cropper: Cropper,
        settings: Positives,
        generator: torch.Generator,
    ) -> None:
        self._settings, self._cropper = settings, cropper
        self.views = settings.random_views or (9 if settings.jitter else 1) * (1 + settings.mirror)
        centred, views = [], []
        for clip, chosen in _sample(clips, settings, generator):
            for frame, _ in clip.only(chosen).frames():
                boxes = chosen[frame.number]
                centred.append(cropper.cut(frame.pixels, boxes))
                if settings.random_views:
                    crops = self._random_views(frame.pixels, boxes, generator)
                else:
                    crops = self._shifted_views(frame.pixels, boxes)
                views.append(crops)
        self.count = sum(map(len, centred))
        self.centred = torch.cat(centred) if centred else torch.empty(0)
        self._crops = torch.cat(views) if views else torch.empty(0)

    def _shifted_views(self, pixels: Tensor, boxes: Tensor) -> Tensor:
        jitter = self._settings.jitter
        crops = self._cropper.cut(pixels, boxes, jitter)
        if self._settings.mirror:
            crops = torch.stack([crops, crops.flip(3)], 1).flatten(0, 1)
        height, width, starts = (
            crops.shape[2] - 2 * jitter,
            crops.shape[3] - 2 * jitter,
            sorted({0, jitter, 2 * jitter}),
        )
        return torch.stack(
            [crops[..., y : y + height, x : x + width] for y, x in product(starts, starts)], 1
        ).flatten(0, 1)

    def _random_views(self, pixels: Tensor, people: Tensor, generator: torch.Generator) -> Tensor:
        settings, people = self._settings, people.repeat_interleave(self.views, 0)
        noise = torch.randn(len(people), 4, generator=generator).clamp(-2.5, 2.5)
        noise *= torch.tensor([settings.shift, settings.shift, settings.scale, settings.stretch])
        boxes, stretch = moved(people, noise[:, :OFFSETS]), noise[:, OFFSETS].exp()
        crops = self._cropper.cut(pixels, boxes, stretch=stretch)
        if settings.mirror:
            crops[1::2] = crops[1::2].flip(3)
        return crops

    def describe(self, extract: Callable[[Tensor], Tensor], out: Tensor) -> None:
        """Fill `(count · views, F)` with the features of each person's views."""
        for crops, rows in zip(
            self._crops.split(_CROPS_AT_ONCE), out.split(_CROPS_AT_ONCE), strict=True
        ):
            rows.copy_(extract(crops))
