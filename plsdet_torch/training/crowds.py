"""Pasting people into a picture, in front of and behind each other, as one camera would see them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ..data.labels import Labels
from .cutouts import opacity, outlines_of

_HEIGHTS = 50, 150  # Of the first person, where the picture has none to go by.
_PLAUSIBLE = 42, 260  # The heights at which anyone is pasted.
_EYE_LEVEL = 0.55  # The chance that the camera is at the height of people's heads.
_HEAD = 0.2  # Of a person's height.
_BESIDE = 0.6  # The chance that a person is put next to another.


def log_uniform(random: np.random.Generator, low: float, high: float) -> float:
    """A draw for which every factor between the two is as likely."""
    return math.exp(random.uniform(math.log(low), math.log(high)))


class _Stand(NamedTuple):
    """Where a person's feet are, and how tall they look."""

    x: float
    y: float
    height: float


@dataclass(frozen=True)
class _Layer:
    """Colours and opacity that fill a box of whole pixels, which may reach past the picture."""

    left: int
    top: int
    colours: Tensor | None  # None for someone who is in the picture already.
    opacity: Tensor

    @property
    def box(self) -> list[int]:
        _, height, width = self.opacity.shape
        return [self.left, self.top, self.left + width, self.top + height]


def _stands(
    present: list[_Stand], count: int, size: torch.Size, random: np.random.Generator
) -> list[_Stand]:
    """New places on one flat ground, where people grow by `slope` px for each row that they come nearer."""
    slope = (
        random.uniform(0.75, 1.15) if random.random() < _EYE_LEVEL else random.uniform(0.05, 0.6)
    )
    stands = list(present)
    if not stands:
        height = log_uniform(random, _HEIGHTS[0], min(_HEIGHTS[1], 0.7 * size[0]))
        y = random.uniform(1.1 * height, size[0] + 0.1 * height)
        stands.append(_Stand(random.uniform(0, size[1]), y, height))
    while len(stands) < len(present) + count:
        other = stands[random.integers(len(stands))]
        nearer = random.normal() * other.height * (0.4 - 0.25 * slope)
        x = other.x + int(random.choice([-1, 1])) * random.uniform(0.08, 0.5) * other.height
        if random.random() > _BESIDE:
            x = random.uniform(0, size[1])
            nearer *= 1.5
        height = (other.height + slope * nearer) * math.exp(0.06 * random.normal())
        stands.append(_Stand(x, other.y + nearer, float(np.clip(height, *_PLAUSIBLE))))
    return stands[len(present) :]


def _pasted(cutout: Tensor, stand: _Stand, light: float, random: np.random.Generator) -> _Layer:
    """A cut-out at its place, with other clothes and in the picture's light."""
    height = round(stand.height)
    width = max(round(height * cutout.shape[2] / cutout.shape[1] * random.uniform(0.88, 1.1)), 2)
    resized = functional.interpolate(
        cutout[None], (height, width), mode="bilinear", antialias=True
    )[0]
    planes = (resized.flip(2) if random.random() < 0.5 else resized) / 255
    mixing = np.eye(3)[random.permutation(3)] if random.random() < 0.15 else np.eye(3)
    saturation = random.uniform(0.3, 1.1)
    mixing = (saturation * mixing + (1 - saturation) / 3) * light * random.uniform(0.7, 1.15)
    colours = (torch.from_numpy(mixing).float() @ planes[:3].flatten(1)).view(3, height, width)
    return _Layer(round(stand.x - width / 2), round(stand.y - height), colours, planes[3:])


def _present(box: Sequence[float], outline: Tensor) -> _Layer:
    left, top, right, bottom = map(round, box)
    return _Layer(left, top, None, opacity(outline, (max(bottom - top, 1), max(right - left, 1))))


def _paint(picture: Tensor, layers: Sequence[_Layer]) -> Tensor:
    """Paint the farthest first. Gives how much of each, within the picture, nobody hides.

    A hidden head counts for half of the person.
    """
    _, height, width = picture.shape
    original = picture.clone()
    owners = torch.zeros(1, height, width, dtype=torch.uint8)
    solids = {}
    for index in sorted(range(len(layers)), key=lambda index: layers[index].box[3]):
        layer = layers[index]
        left, top, right, bottom = np.clip(layer.box, 0, [width, height] * 2).tolist()
        if left == right or top == bottom:
            continue
        place = np.s_[:, top:bottom, left:right]
        part = np.s_[
            :, top - layer.top : bottom - layer.top, left - layer.left : right - layer.left
        ]
        colours = original[place] if layer.colours is None else layer.colours[part]
        picture[place].lerp_(colours, layer.opacity[part])
        is_solid = layer.opacity[part] > 0.5
        owners[place].masked_fill_(is_solid, index + 1)
        solids[index] = (
            place,
            is_solid,
            max(round(_HEAD * layer.opacity.shape[1]) + layer.top - top, 0),
        )
    seen = torch.ones(len(layers))
    for index, (place, is_solid, neck) in solids.items():
        is_seen = (owners[place] == index + 1)[0].numpy()
        is_there = is_solid[0].numpy()
        body, head = (
            (is_seen[rows].sum() + 1) / (is_there[rows].sum() + 1) for rows in np.s_[:, :neck]
        )
        seen[index] = min(body, (body + head) / 2)
    return seen


def crowd(
    picture: Tensor,
    labels: Labels,
    cutouts: Sequence[Tensor],
    count: int,
    random: np.random.Generator,
) -> Labels:
    """Paste `count` people into a float RGB picture. Gives everyone's labels, with how much is seen."""
    people = (~labels.ignore).nonzero()[:, 0]
    boxes = labels.boxes[people].tolist()
    present = [
        _Stand((left + right) / 2, bottom, bottom - top) for left, top, right, bottom in boxes
    ]
    light = min(max(float(picture.mean()) / 0.45, 0.2) ** 0.5, 1.1)
    pasted = [
        _pasted(cutouts[int(random.integers(len(cutouts)))], stand, light, random)
        for stand in _stands(present, count, picture.shape[1:], random)
    ]
    originals = map(_present, boxes, outlines_of(labels)[people], strict=True)
    seen = _paint(picture, [*originals, *pasted])
    everyone = labels.ignoring(torch.tensor([layer.box for layer in pasted]))
    added = torch.arange(len(labels.boxes), len(everyone.boxes))
    visibility = everyone.visibility.clone()
    visibility[torch.cat([people, added])] *= seen
    return replace(
        everyone, ignore=everyone.ignore.index_fill(0, added, False), visibility=visibility
    )
