"""Making crops of well-photographed people look like people in video: small, soft, noisy and half hidden."""

from dataclasses import astuple, dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from ..errors import require
from ..features.geometry import Window
from .offsets import NOBODY_NEAR, OFFSETS, overlap_of

_GROUP = 16  # Crops changed at a time: few enough to stay in the cache.
_IN_VIEW = 0.3  # The IoU from which a pasted neighbour is placed beside the crop's own person.


@dataclass(frozen=True)
class Augmentation:
    """The chance of each change to a crop. Background gets them too, so that none is a sign of a person.

    Args:
        colour: Other brightness, contrast, saturation and hue.
        blur: Fewer pixels, as in a small or unfocused person.
        noise: Sensor noise.
        compression: JPEG artefacts.
        neighbour: Another person, in front or behind.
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


class Views(NamedTuple):
    """RGB crops `(N, 3, h, w)`, and the offsets `(N, 3)` to the person that each overlaps most."""

    crops: Tensor
    offsets: Tensor

    @classmethod
    def centred(cls, crops: Tensor) -> "Views":
        """Crops with a person right in the middle."""
        return cls(crops, torch.zeros(len(crops), OFFSETS, device=crops.device))

    @classmethod
    def of_nobody(cls, crops: Tensor) -> "Views":
        """Crops of background."""
        return cls(crops, torch.tensor(NOBODY_NEAR, device=crops.device).repeat(len(crops), 1))

    def take(self, index: Tensor | slice) -> "Views":
        """Some of them."""
        return Views(self.crops[index], self.offsets[index])


class Augmenter:
    """Changes uint8 views of a window, borrowing neighbours and occluders from those of `people`."""

    def __init__(
        self, settings: Augmentation, window: Window, people: Views, generator: torch.Generator
    ) -> None:
        self._people, self._window, self._generator = people, window, generator
        self._device = people.crops.device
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
        rows, self._x = (
            (torch.arange(side, device=self._device) + 0.5 - side / 2) / window.person_height
            for side in people.crops.shape[2:]
        )
        self._y = rows[:, None]

    def _uniform(self, low: float, high: float, count: int = 1, bands: int = 1) -> Tensor:
        """A draw for each crop, `(count, bands, 1, 1)`."""
        draws = torch.rand(count, bands, 1, 1, generator=self._generator)
        return (low + (high - low) * draws).to(self._device)

    def _sides(self, count: int) -> Tensor:
        return torch.where(self._uniform(0, 1, count) < 0.5, -1, 1)

    def _others(self, count: int) -> Views:
        picks = torch.randint(len(self._people.crops), (count,), generator=self._generator)
        crops, offsets = self._people.take(picks)
        return Views(crops / 255, offsets)

    def _silhouette(self, offsets: Tensor) -> Tensor:
        """`(N, 1, h, w)`: a soft head, trunk and legs, 1 inside and 0 outside."""
        across, down, size = offsets[:, :, None, None].split(1, 1)
        x, y = (self._x - across) / size.exp(), (self._y - down) / size.exp()
        head = 1 - ((x / 0.066).square() + ((y + 0.42) / 0.08).square()).sqrt()
        sideways = (x / (0.15 - 0.1 * y.clamp(0, 0.6))).square().square()
        body = 1 - (sideways + ((y - 0.07) / 0.44) ** 8).sqrt().sqrt()
        return (0.5 + torch.maximum(3 * head, 6 * body)).clamp(0, 1)

    def _neighbour(self, crops: Tensor, offsets: Tensor) -> Tensor:
        """Also points `offsets` at the neighbour, where the window is more theirs."""
        from kornia.geometry import warp_affine

        count, window = len(crops), self._window
        others, were = self._others(count)
        # One who is nearer is larger and, to a camera above head height, lower.
        nearer = torch.where(self._uniform(0, 1, count) < 0.6, 1, -1)
        lower, larger = 0.45 * self._uniform(0, 1, count) ** 2, self._uniform(0, 0.25, count)
        aside = self._sides(count) * self._uniform(0.12, 0.36, count) * (1 - 2 * lower)
        theirs = torch.cat([aside, nearer * (lower + larger / 3), nearer * larger], 1).flatten(1)
        own = overlap_of(offsets, window.aspect)
        theirs += torch.where(own[:, None] > _IN_VIEW, offsets, 0)
        zoom = (theirs[:, 2:] - were[:, 2:]).exp()
        middle = (crops.new_tensor([crops.shape[3], crops.shape[2]]) - 1) / 2
        shift = (theirs[:, :2] - zoom * were[:, :2]) * window.person_height + middle * (1 - zoom)
        motion = torch.cat([zoom.expand(-1, 2).diag_embed(), shift[..., None]], 2)
        others = warp_affine(
            others, motion, (crops.shape[2], crops.shape[3]), padding_mode="border"
        )
        cover = self._silhouette(theirs) * (1 - self._silhouette(offsets) * (nearer < 0))
        offsets.copy_(theirs.where((overlap_of(theirs, window.aspect) > own)[:, None], offsets))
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

    def _recolour(self, crops: Tensor, _: Tensor) -> Tensor:
        from kornia import enhance

        count = len(crops)
        if self._uniform(0, 1) < 0.25:  # Clothes, and walls, come in any colour.
            crops = crops[:, torch.randperm(3, generator=self._generator)]
        saturation = self._uniform(0.2, 1.5, count).flatten()
        crops = enhance.adjust_saturation_with_gray_subtraction(crops, saturation)
        crops = enhance.adjust_gamma(crops, 2 ** self._uniform(-0.7, 0.7, count).flatten())
        contrast, cast = self._uniform(0.5, 1.25, count), self._uniform(0.88, 1.12, count, 3)
        return crops.mul_(contrast * cast).add_((1 - contrast) * self._uniform(0, 0.6, count))

    def _blur(self, crops: Tensor, _: Tensor) -> Tensor:
        from kornia.geometry import rescale, resize

        small = rescale(crops, float(self._uniform(0.45, 0.9)), align_corners=False)
        return resize(small, (crops.shape[2], crops.shape[3]), align_corners=False)

    def _add_noise(self, crops: Tensor, _: Tensor) -> Tensor:
        noise = torch.randn(crops.shape[1:], generator=self._generator).to(crops)
        return crops.addcmul_(noise, self._uniform(0.003, 0.025, len(crops)))

    def _compress(self, crops: Tensor, _: Tensor) -> Tensor:
        from kornia.enhance import jpeg_codec_differentiable

        quality = self._uniform(20, 70, len(crops)).flatten()
        return jpeg_codec_differentiable(crops.clamp(0, 1), quality)

    def _cut_off(self, crops: Tensor, _: Tensor) -> Tensor:
        """Repeat a column or row outwards, as cropping does past the image's edge."""
        below = self._uniform(0, 1) < 0.4
        axis, reach = (2, (0.28, 0.55)) if below else (3, (0.03, 0.25))
        side = 1 if below else self._sides(len(crops))
        middle = (crops.shape[axis] - 1) / 2
        places = (self._y if below else self._x) * side
        index = middle + side * self._window.person_height * places.minimum(
            self._uniform(*reach, len(crops))
        )
        return crops.gather(axis, index.round().long().expand_as(crops))

    def __call__(self, views: Views) -> Views:
        """The changed views."""
        crops, offsets = views.crops.clone(), views.offsets.clone()
        for chance, change in (entry for entry in self._changes if entry[0]):
            picked = (torch.rand(len(crops), generator=self._generator) < chance).nonzero()[:, 0]
            for group in picked.split(_GROUP) if len(picked) else ():
                own = offsets[group]
                changed = change(
                    crops.index_select(0, group.to(self._device)).float().div_(255), own
                )
                crops[group], offsets[group] = (
                    changed.mul_(255).add_(0.5).clamp_(0, 255).byte(),
                    own,
                )
        return Views(crops, offsets)
