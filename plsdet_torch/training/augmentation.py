"""Making crops of well-photographed people look like people in video: small, soft, noisy and half hidden."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from .degradation import Degradation, Degrader, as_bytes
from .samples import Cropper, Samples, iou_of

# Crops that are changed at a time: few enough to stay in the cache, or enough to be worth a launch.
_CPU_GROUP = 16
_GPU_GROUP = 512
_IN_VIEW = 0.3  # The IoU from which a pasted neighbour is placed beside the crop's own person.


@dataclass(frozen=True)
class Augmentation(Degradation):
    """The chance of each change to a crop. Background gets them too, so that none is a sign of a person.

    Args:
        neighbour: Another person, in front or behind.
        occlusion: Something in front of the legs or of one side.
        edge: The image ends part of the way across the person.
    """

    neighbour: float = 0.0
    occlusion: float = 0.0
    edge: float = 0.0


def silhouette(x: Tensor, y: Tensor) -> Tensor:
    """A soft head, trunk and legs, 1 inside and 0 outside, at places given in heights from the centre."""
    head = 1 - ((x / 0.066).square() + ((y + 0.42) / 0.08).square()).sqrt()
    sideways = (x / (0.15 - 0.1 * y.clamp(0, 0.6))).square().square()
    body = 1 - (sideways + ((y - 0.07) / 0.44) ** 8).sqrt().sqrt()
    return (0.5 + torch.maximum(3 * head, 6 * body)).clamp(0, 1)


def _of_crops(change: Callable[[Tensor], Tensor]) -> Callable[[Tensor, Tensor], Tensor]:
    return lambda crops, _: change(crops)


class Augmenter(Degrader):
    """Changes a cropper's samples on the device of `donors`, who lend neighbours and occluders."""

    def __init__(
        self, settings: Augmentation, cropper: Cropper, donors: Samples, generator: torch.Generator
    ) -> None:
        super().__init__(settings, generator, donors.crops.device)
        self._cropper = cropper
        self._donors = donors
        degrading = [(chance, _of_crops(change)) for chance, change in self.changes]
        self._changes = [
            (settings.neighbour, self._neighbour),
            (settings.occlusion, self._occlude),
            *degrading,
            (settings.edge, self._cut_off),
        ]
        # Positions in person heights, from the crop's centre.
        rows, self._x = (
            (torch.arange(side, device=self._device) + 0.5 - side / 2) / scale
            for side, scale in zip(cropper.size, cropper.scale, strict=True)
        )
        self._y = rows[:, None]

    def _sides(self, count: int) -> Tensor:
        return torch.where(self._uniform(0, 1, count) < 0.5, -1, 1)

    def _others(self, count: int) -> Samples:
        picks = torch.randint(self._donors.size, (count,), generator=self._generator)
        crops, deltas = self._donors.take(self._upload(picks))
        return Samples(crops / 255, deltas)

    def _silhouette(self, deltas: Tensor) -> Tensor:
        """`(N, 1, h, w)`, of the people at these deltas."""
        dx, dy, _, growth = deltas[:, :, None, None].split(1, 1)
        x = (self._x - dx * self._cropper.window.aspect) / growth.exp()
        return silhouette(x, (self._y - dy) / growth.exp())

    def _moved(self, samples: Samples, deltas: Tensor) -> Tensor:
        """The crops, shifted and scaled so that their people are at `deltas`."""
        zoom = (samples.deltas[:, 3:] - deltas[:, 3:]).exp()
        shift = samples.deltas[:, :2] - zoom * deltas[:, :2]
        rows, columns = self._cropper.size
        down, across = self._cropper.scale
        x = (self._x * zoom + shift[:, :1] * self._cropper.window.aspect) * (2 * across / columns)
        y = (self._y.T * zoom + shift[:, 1:]) * (2 * down / rows)
        grid = torch.stack(torch.broadcast_tensors(x[:, None], y[:, :, None]), 3)
        return functional.grid_sample(
            samples.crops, grid, padding_mode="border", align_corners=False
        )

    def _neighbour(self, crops: Tensor, deltas: Tensor) -> Tensor:
        """Also points `deltas` at the neighbour, where the window is more theirs."""
        count = len(crops)
        # One who is nearer is larger and, to a camera above head height, lower.
        nearer = torch.where(self._uniform(0, 1, count) < 0.6, 1, -1)
        lower = 0.45 * self._uniform(0, 1, count) ** 2
        larger = self._uniform(0, 0.25, count)
        aside = self._sides(count) * self._uniform(0.12, 0.36, count) * (1 - 2 * lower)
        dx = aside / self._cropper.window.aspect
        dy = nearer * (lower + larger / 3)
        theirs = torch.cat([dx, dy, nearer * larger, nearer * larger], 1).flatten(1)
        iou = iou_of(deltas)
        theirs += torch.where(iou[:, None] > _IN_VIEW, deltas, 0)
        donors = self._others(count)
        theirs[:, 2] = theirs[:, 3] + donors.deltas[:, 2] - donors.deltas[:, 3]
        others = self._moved(donors, theirs)
        cover = self._silhouette(theirs) * (1 - self._silhouette(deltas) * (nearer < 0))
        deltas.copy_(theirs.where((iou_of(theirs) > iou)[:, None], deltas))
        return crops.lerp_(others, cover)

    def _occlude(self, crops: Tensor, _: Tensor) -> Tensor:
        count = len(crops)
        hidden = torch.where(
            self._sides(count) > 0,
            self._y > self._uniform(0.1, 0.45, count),
            self._sides(count) * self._x > self._uniform(0.04, 0.2, count),
        )
        # Upside down, and with its sides in the middle, another crop is just clutter.
        clutter = self._others(count).crops.flip(2).roll(crops.shape[3] // 2, 3)
        return crops.lerp_(clutter, hidden.float())

    def _cut_off(self, crops: Tensor, _: Tensor) -> Tensor:
        """Repeat a column or row outwards, as cropping does past the image's edge."""
        count = len(crops)
        if self._draw() < 0.4:
            axis = 2
            places = self._y.minimum(self._uniform(0.28, 0.55, count))
        else:
            axis = 3
            side = self._sides(count)
            places = side * (side * self._x).minimum(self._uniform(0.03, 0.25, count))
        index = (crops.shape[axis] - 1) / 2 + places * self._cropper.scale[axis - 2]
        return crops.gather(axis, index.round().long().expand_as(crops))

    def __call__(self, samples: Samples) -> Samples:
        """Changed copies."""
        crops = samples.crops.clone()
        deltas = samples.deltas.clone()
        size = _CPU_GROUP if crops.is_cpu else _GPU_GROUP
        for chance, change in (entry for entry in self._changes if entry[0]):
            picked = (torch.rand(len(crops), generator=self._generator) < chance).nonzero()[:, 0]
            for group in self._upload(picked).split(size) if len(picked) else ():
                moved = deltas[group]
                changed = change(crops.index_select(0, group).float().div_(255), moved)
                crops[group] = as_bytes(changed)
                deltas[group] = moved
        return Samples(crops, deltas)
