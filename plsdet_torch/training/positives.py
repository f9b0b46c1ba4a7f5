"""Windows on labelled people, mirrored and jittered."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import product

import torch
from torch import Tensor

from ..data.labels import Clip
from ..settings import require
from .crops import Cropper, shifted

_CROPS_AT_ONCE = 16


@dataclass(frozen=True)
class Positives:
    """How people are sampled.

    Args:
        mirror: Also use each person flipped left to right.
        jitter: Also use the eight shifts by this many window pixels; 0 for none.
        min_height: Smaller people, in source pixels, are not trained on.
        min_visibility: Nor are people of whom a smaller share is visible.
    """

    mirror: bool = True
    jitter: int = 0
    min_height: float = 20.0
    min_visibility: float = 0.0

    def __post_init__(self) -> None:
        require(0 <= self.jitter <= 16, "jitter must be from 0 to 16")
        require(self.min_height >= 1, "min_height must be at least 1")


class People:
    """The usable people of some clips, as crops with room for jitter."""

    def __init__(self, clips: Iterable[Clip], cropper: Cropper, settings: Positives) -> None:
        self._jitter = settings.jitter
        steps = sorted({-settings.jitter, 0, settings.jitter})
        self._shifts = list(product(steps, steps))
        self._batches: list[Tensor] = []
        for clip in clips:
            for frame, labels in clip.frames():
                usable = ~labels.ignore & (labels.heights >= settings.min_height)
                usable &= labels.visibility >= settings.min_visibility
                if usable.any():
                    crops = cropper.cut(frame.pixels, labels.boxes[usable], settings.jitter)
                    self._batches += crops.split(_CROPS_AT_ONCE)
        self._mirror = settings.mirror
        self.count = sum(map(len, self._batches))
        self.views = len(self._shifts) * (2 if settings.mirror else 1)

    def centred(self) -> Tensor:
        """`(count, 3, h, w)`: each person once, as labelled."""
        return torch.cat([shifted(crops, self._jitter, [(0, 0)])[:, 0] for crops in self._batches])

    def describe(self, extract: Callable[[Tensor], Tensor], out: Tensor) -> None:
        """Fill `(count · views, F)` with each person's features: by mirroring, then by shift."""
        first = 0
        for crops in self._batches:
            if self._mirror:
                crops = torch.stack([crops, crops.flip(3)], 1).flatten(0, 1)
            views = shifted(crops, self._jitter, self._shifts).flatten(0, 1)
            out[first : first + len(views)] = extract(views)
            first += len(views)
