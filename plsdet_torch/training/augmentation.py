"""Making crops of well-photographed people look like people in video: small, soft, noisy and half hidden."""

from collections.abc import Callable
from dataclasses import astuple, dataclass

import torch
from torch import Tensor
from torch.nn import functional

from ..settings import require
from .crops import Cropper

_GROUP = 4  # Crops that share one draw of the changes that are made a batch at a time.


@dataclass(frozen=True)
class Augmentation:
    """The chance of each change to a crop. Background gets them too, so that none is a sign of a person.

    Args:
        colour: Other brightness, contrast, saturation and hue.
        blur: Fewer pixels, as in a small or unfocused person.
        noise: Sensor noise.
        compression: JPEG artefacts.
        neighbour: Another person to one side, in front or behind.
        occlusion: Something in front of the legs or of one side.
        edge: The image ends part of the way across the person.
    """

    colour: float = 0.0
    blur: float = 0.0
    noise: float = 0.0
    compression: float = 0.0
    neighbour: float = 0.0
    occlusion: float = 0.0
    edge: float = 0.0

    def __post_init__(self) -> None:
        require(all(0 <= chance <= 1 for chance in astuple(self)), "a chance must be from 0 to 1")


class Augmenter:
    """Changes uint8 RGB crops, borrowing neighbours and occluders from centred crops of `people`."""

    def __init__(
        self, settings: Augmentation, cropper: Cropper, people: Tensor, generator: torch.Generator
    ) -> None:
        self._people, self._generator = people, generator
        self._height = cropper.window.person_height
        self._changes = [
            (settings.neighbour, self._neighbour),
            (settings.occlusion, self._occlude),
            (settings.colour, self._recolour),
            (settings.blur, self._blur),
            (settings.noise, self._add_noise),
            (settings.compression, self._compress),
            (settings.edge, self._cut_off),
        ]
        # Positions in person heights, from the crop's centre.
        rows, columns = (
            (torch.arange(side) + 0.5 - side / 2) / self._height for side in people.shape[2:]
        )
        self._y, self._x = rows[:, None].to(people.device), columns.to(people.device)

    def _uniform(self, low: float, high: float) -> float:
        return low + (high - low) * float(torch.rand((), generator=self._generator))

    def _side(self) -> int:
        return 1 if self._uniform(0, 1) < 0.5 else -1

    def _others(self, count: int) -> Tensor:
        return (
            self._people[torch.randint(len(self._people), (count,), generator=self._generator)]
            / 255
        )

    def _silhouette(self) -> Tensor:
        """A soft head, trunk and legs: 1 inside and 0 outside."""
        head = 1 - torch.hypot(self._x / 0.06, (self._y + 0.42) / 0.08)
        half_width = 0.135 - 0.11 * self._y.clamp_min(0)
        body = 1 - ((self._x / half_width).pow(4) + ((self._y - 0.07) / 0.43).pow(8)).pow(0.25)
        return (0.5 + torch.maximum(3 * head, 6 * body)).clamp(0, 1)

    def _neighbour(self, crops: Tensor) -> Tensor:
        from kornia.geometry import translate

        in_front, mask = self._uniform(0, 1) < 0.6, self._silhouette()
        down = self._uniform(0, 0.1) * (1 if in_front else -1)
        shift = crops.new_tensor([self._side() * self._uniform(0.14, 0.36), down]) * self._height
        layers = torch.cat([self._others(len(crops)), mask.expand(len(crops), 1, -1, -1)], 1)
        others, cover = translate(layers, shift.round().expand(len(crops), 2), "nearest").split(
            3, 1
        )
        return torch.lerp(crops, others, cover if in_front else cover * (1 - mask))

    def _occlude(self, crops: Tensor) -> Tensor:
        hidden = (
            self._y > self._uniform(0.1, 0.4)
            if self._side() > 0
            else self._side() * self._x > self._uniform(0.02, 0.12)
        )
        # The top of another crop, enlarged, is nearly all background.
        top = self._others(len(crops))[..., : crops.shape[2] // 8, :].mT
        return torch.where(
            hidden, functional.interpolate(top, crops.shape[2:], mode="bilinear"), crops
        )

    def _recolour(self, crops: Tensor) -> Tensor:
        from kornia import enhance

        crops = enhance.adjust_saturation_with_gray_subtraction(crops, self._uniform(0.3, 1.3))
        crops = enhance.adjust_gamma(crops.clamp(0, 1), 2 ** self._uniform(-0.6, 0.7))
        cast = crops.new_tensor([self._uniform(0.88, 1.12) for _ in range(3)])[:, None, None]
        contrast = self._uniform(0.55, 1.15)
        return crops * cast * contrast + (1 - contrast) * self._uniform(0, 0.5)

    def _blur(self, crops: Tensor) -> Tensor:
        factor = self._uniform(0.4, 0.85)
        small = functional.interpolate(crops, scale_factor=factor, mode="bilinear", antialias=True)
        return functional.interpolate(small, crops.shape[2:], mode="bilinear")

    def _add_noise(self, crops: Tensor) -> Tensor:
        return crops + self._uniform(0.004, 0.025) * torch.randn(
            crops.shape[1:], generator=self._generator
        ).to(crops)

    def _compress(self, crops: Tensor) -> Tensor:
        from kornia.enhance import jpeg_codec_differentiable

        return jpeg_codec_differentiable(
            crops.clamp(0, 1), crops.new_tensor([self._uniform(20, 70)])
        )

    def _cut_off(self, crops: Tensor) -> Tensor:
        """Repeat a column or row outwards, as cropping does past the image's edge."""
        axis, side, reach = (
            (2, 1, self._uniform(0.28, 0.5))
            if self._uniform(0, 1) < 0.3
            else (3, self._side(), self._uniform(0.03, 0.2))
        )
        index = torch.arange(crops.shape[axis], device=crops.device)
        last = round(len(index) / 2 + side * reach * self._height)
        return crops.index_select(
            axis, index.clamp_max(last) if side > 0 else index.clamp_min(last)
        )

    def _sometimes(self, chance: float, change: Callable[[Tensor], Tensor], crops: Tensor) -> None:
        picked = (torch.rand(len(crops), generator=self._generator) < chance).nonzero()[:, 0]
        shuffled = picked[torch.randperm(len(picked), generator=self._generator)]
        for group in shuffled.split(_GROUP) if len(picked) else ():
            crops[group] = change(crops[group])

    def __call__(self, crops: Tensor) -> Tensor:
        """The changed crops."""
        changes = [(chance, change) for chance, change in self._changes if chance]
        if not changes:
            return crops
        changed = crops / 255
        for chance, change in changes:
            self._sometimes(chance, change, changed)
        return changed.mul_(255).add_(0.5).clamp_(0, 255).to(torch.uint8)
