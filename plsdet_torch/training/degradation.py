"""What a poor camera does to a picture: other colours, blur, noise and compression."""

from collections.abc import Callable
from dataclasses import astuple, dataclass
from io import BytesIO

import torch
from PIL import Image
from torch import Tensor

from ..errors import require
from ..pixels import as_image, as_tensor


@dataclass(frozen=True)
class Degradation:
    """The chance of each change to a picture.

    Args:
        colour: Other brightness, contrast, saturation and hue.
        blur: Fewer pixels, as in a small or unfocused person.
        noise: Sensor noise.
        compression: JPEG artefacts.
    """

    colour: float = 0.0
    blur: float = 0.0
    noise: float = 0.0
    compression: float = 0.0

    def __post_init__(self) -> None:
        require(all(0 <= chance <= 1 for chance in astuple(self)), "a chance must be from 0 to 1")


def as_bytes(pictures: Tensor) -> Tensor:
    """Values from 0 to 1, which are overwritten, as uint8."""
    return pictures.mul_(255).add_(0.5).clamp_(0, 255).byte()


def _as_jpeg(picture: Tensor, quality: int) -> Tensor:
    file = BytesIO()
    as_image(picture).save(file, "JPEG", quality=quality)
    return as_tensor(Image.open(file))


class Degrader:
    """Its `changes` take float RGB pictures `(N, 3, h, w)` on a device, and may overwrite them."""

    def __init__(
        self, settings: Degradation, generator: torch.Generator, device: torch.device
    ) -> None:
        self._generator = generator
        self._device = device
        self.changes: list[tuple[float, Callable[[Tensor], Tensor]]] = [
            (settings.colour, self._recolour),
            (settings.blur, self._blur),
            (settings.noise, self._add_noise),
            (settings.compression, self._compress),
        ]

    def _upload(self, draws: Tensor) -> Tensor:
        """Chance is drawn on the host, and sent without waiting for the device."""
        if self._device.type == "cuda":
            draws = draws.pin_memory()
        return draws.to(self._device, non_blocking=True)

    def _draw(self, low: float = 0, high: float = 1) -> float:
        """One for a whole group."""
        return low + (high - low) * float(torch.rand((), generator=self._generator))

    def _uniform(self, low: float, high: float, count: int, bands: int = 1) -> Tensor:
        """A draw for each picture, `(count, bands, 1, 1)`."""
        draws = torch.empty(count, bands, 1, 1).uniform_(low, high, generator=self._generator)
        return self._upload(draws)

    def _recolour(self, pictures: Tensor) -> Tensor:
        from kornia import enhance

        count = len(pictures)
        if self._draw() < 0.1:  # Clothes, and walls, come in any colour.
            pictures = pictures[:, self._upload(torch.randperm(3, generator=self._generator))]
        saturation = self._uniform(0.2, 1.5, count).flatten()
        pictures = enhance.adjust_saturation_with_gray_subtraction(pictures, saturation)
        pictures = enhance.adjust_gamma(pictures, 2 ** self._uniform(-0.7, 0.7, count).flatten())
        contrast = self._uniform(0.5, 1.25, count)
        cast = self._uniform(0.88, 1.12, count, 3)
        return pictures.mul_(contrast * cast).add_((1 - contrast) * self._uniform(0, 0.6, count))

    def _blur(self, pictures: Tensor) -> Tensor:
        from kornia.geometry import rescale, resize

        small = rescale(pictures, self._draw(0.3, 0.9), align_corners=False)
        return resize(small, (pictures.shape[2], pictures.shape[3]), align_corners=False)

    def _add_noise(self, pictures: Tensor) -> Tensor:
        noise = self._upload(torch.randn(pictures.shape[1:], generator=self._generator))
        return pictures.addcmul_(noise, self._uniform(0.003, 0.025, len(pictures)))

    def _compress(self, pictures: Tensor) -> Tensor:
        quality = round(self._draw(20, 70))
        compressed = [_as_jpeg(picture, quality) for picture in as_bytes(pictures).cpu()]
        return self._upload(torch.stack(compressed)) / 255

    def picture(self, picture: Tensor) -> Tensor:
        """One picture `(3, h, w)`, given each change by its chance, as uint8."""
        for chance, change in self.changes:
            if self._draw() < chance:
                picture = change(picture[None])[0]
        return as_bytes(picture).contiguous()
