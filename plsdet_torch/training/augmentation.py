"""Making crops of well-photographed people look like people in video: small, soft, noisy and half hidden."""

from dataclasses import astuple, dataclass

import torch
from torch import Tensor
from torch.nn import functional

from ..errors import require
from .samples import Cropper, Samples, iou_of

# Crops that are changed at a time: few enough to stay in the cache, or enough to be worth a launch.
_CPU_GROUP = 16
_GPU_GROUP = 512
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


class Augmenter:
    """Changes a cropper's samples on the device of `donors`, who lend neighbours and occluders."""

    def __init__(
        self, settings: Augmentation, cropper: Cropper, donors: Samples, generator: torch.Generator
    ) -> None:
        self._cropper = cropper
        self._donors = donors
        self._generator = generator
        self._device = donors.crops.device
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
            (torch.arange(side, device=self._device) + 0.5 - side / 2) / scale
            for side, scale in zip(cropper.size, cropper.scale, strict=True)
        )
        self._y = rows[:, None]

    def _upload(self, draws: Tensor) -> Tensor:
        """Chance is drawn on the host, and sent without waiting for the device."""
        if self._device.type == "cuda":
            draws = draws.pin_memory()
        return draws.to(self._device, non_blocking=True)

    def _draw(self, low: float = 0, high: float = 1) -> float:
        """One for a whole group."""
        return low + (high - low) * float(torch.rand((), generator=self._generator))

    def _uniform(self, low: float, high: float, count: int, bands: int = 1) -> Tensor:
        """A draw for each crop, `(count, bands, 1, 1)`."""
        draws = torch.empty(count, bands, 1, 1).uniform_(low, high, generator=self._generator)
        return self._upload(draws)

    def _sides(self, count: int) -> Tensor:
        return torch.where(self._uniform(0, 1, count) < 0.5, -1, 1)

    def _others(self, count: int) -> Samples:
        picks = torch.randint(self._donors.size, (count,), generator=self._generator)
        crops, deltas = self._donors.take(self._upload(picks))
        return Samples(crops / 255, deltas)

    def _silhouette(self, deltas: Tensor) -> Tensor:
        """`(N, 1, h, w)`: a soft head, trunk and legs, 1 inside and 0 outside."""
        dx, dy, _, growth = deltas[:, :, None, None].split(1, 1)
        x = (self._x - dx * self._cropper.window.aspect) / growth.exp()
        y = (self._y - dy) / growth.exp()
        head = 1 - ((x / 0.066).square() + ((y + 0.42) / 0.08).square()).sqrt()
        sideways = (x / (0.15 - 0.1 * y.clamp(0, 0.6))).square().square()
        body = 1 - (sideways + ((y - 0.07) / 0.44) ** 8).sqrt().sqrt()
        return (0.5 + torch.maximum(3 * head, 6 * body)).clamp(0, 1)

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
        others = self._moved(self._others(count), theirs)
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

    def _recolour(self, crops: Tensor, _: Tensor) -> Tensor:
        from kornia import enhance

        count = len(crops)
        if self._draw() < 0.25:  # Clothes, and walls, come in any colour.
            crops = crops[:, self._upload(torch.randperm(3, generator=self._generator))]
        saturation = self._uniform(0.2, 1.5, count).flatten()
        crops = enhance.adjust_saturation_with_gray_subtraction(crops, saturation)
        crops = enhance.adjust_gamma(crops, 2 ** self._uniform(-0.7, 0.7, count).flatten())
        contrast = self._uniform(0.5, 1.25, count)
        cast = self._uniform(0.88, 1.12, count, 3)
        return crops.mul_(contrast * cast).add_((1 - contrast) * self._uniform(0, 0.6, count))

    def _blur(self, crops: Tensor, _: Tensor) -> Tensor:
        from kornia.geometry import rescale, resize

        small = rescale(crops, self._draw(0.45, 0.9), align_corners=False)
        return resize(small, self._cropper.size, align_corners=False)

    def _add_noise(self, crops: Tensor, _: Tensor) -> Tensor:
        noise = self._upload(torch.randn(crops.shape[1:], generator=self._generator))
        return crops.addcmul_(noise, self._uniform(0.003, 0.025, len(crops)))

    def _compress(self, crops: Tensor, _: Tensor) -> Tensor:
        from kornia.enhance import jpeg_codec_differentiable

        quality = self._uniform(20, 70, len(crops)).flatten()
        return jpeg_codec_differentiable(crops.clamp(0, 1), quality)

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
                crops[group] = changed.mul_(255).add_(0.5).clamp_(0, 255).byte()
                deltas[group] = moved
        return Samples(crops, deltas)
