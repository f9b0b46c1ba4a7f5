"""A decoded frame, the damage met between frames, and decoding ahead of a consumer."""

import sys
from collections import Counter, deque
from collections.abc import Generator, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import torch
from PIL import Image
from torch import Tensor

from ..errors import InputError
from ..pixels import as_image, as_tensor

ALL_FRAMES = range(sys.maxsize)
MAX_FRAMES = 2_000_000  # In a label or result file: 22 hours at 25 frames a second.
MAX_PIXELS = 80_000_000  # In a frame; 8K has 33 million.
UNTIMED_RATE = 25.0  # Frames a second, where a source has no times and some are needed.
_CAUSES_NAMED = 3  # A folder of frames can have as many causes of damage as files.


class Frame(NamedTuple):
    """Upright uint8 RGB pixels `(3, H, W)`, numbered from 0, with their time in seconds if known.

    `aspect` is a pixel's width over its height. Boxes are always in the pixels as they are stored.
    """

    number: int
    time: float | None
    pixels: Tensor
    aspect: float = 1.0

    @property
    def clock(self) -> float:
        """Its time, or a guess from its number."""
        return self.number / UNTIMED_RATE if self.time is None else self.time

    @property
    def size(self) -> tuple[int, int]:
        """Its width and height as stored."""
        return self.pixels.shape[2], self.pixels.shape[1]

    @property
    def shown_size(self) -> tuple[int, int]:
        """Its width and height on a screen. One side is enlarged, so that no detail is lost."""
        width, height = self.size
        return round(width * max(self.aspect, 1)), round(height / min(self.aspect, 1))

    @property
    def stretch(self) -> Tensor:
        """The factors that take `xyxy` boxes from the stored pixels to those of `shown`."""
        width, height = self.size
        shown_width, shown_height = self.shown_size
        return torch.tensor([shown_width / width, shown_height / height] * 2)

    def shown(self) -> Tensor:
        """The picture with square pixels, as a player shows it."""
        if self.aspect == 1:
            return self.pixels
        return as_tensor(as_image(self.pixels).resize(self.shown_size, Image.Resampling.BICUBIC))

    def without_pixels(self) -> Frame:
        """The same frame with only the shape of its pixels, to be kept when they are not needed."""
        return self._replace(pixels=no_pixels(*self.pixels.shape[1:]))


def no_pixels(height: int, width: int) -> Tensor:
    """A picture that has a shape and takes no memory."""
    return torch.empty(3, height, width, dtype=torch.uint8, device="meta")


class Damage(NamedTuple):
    """What readers give between frames where a source is not whole, and how many frames it hit."""

    cause: str
    frames: int = 0


def sound_frames(items: Iterable[Frame | Damage], damage: Counter[str]) -> Iterator[Frame]:
    """The frames alone. The others are counted in `damage`, by cause."""
    for item in items:
        if isinstance(item, Damage):
            damage[item.cause] += item.frames
        else:
            yield item


def describe_damage(damage: Mapping[str, int]) -> str:
    """One line, from the frames hit by each cause."""
    causes = [
        f"{frames} frame{'s' * (frames > 1)} {cause}" if frames else cause
        for cause, frames in sorted(damage.items(), key=lambda entry: entry[1] > 0)
    ]
    if len(causes) > _CAUSES_NAMED:
        causes[_CAUSES_NAMED:] = [f"and {len(causes) - _CAUSES_NAMED} more"]
    return "; ".join(causes)


def raising_damage(name: object, items: Iterable[Frame | Damage]) -> Iterator[Frame]:
    """Every frame that can be read, and then an error if there was damage."""
    damage: Counter[str] = Counter()
    yield from sound_frames(items, damage)
    if damage:
        raise InputError(f"{name}: {describe_damage(damage)}")


def check_size(name: object, width: int, height: int) -> None:
    """Refuse a frame past the size limit, before it is decoded."""
    if width * height > MAX_PIXELS:
        raise InputError(
            f"{name}: {width}×{height} is past the limit of {MAX_PIXELS // 10**6} megapixels"
        )


def read_ahead[Item](items: Iterable[Item], depth: int) -> Generator[Item]:
    """The same items, none being None, of which another thread keeps up to `depth` ready."""
    source = iter(items)
    with ThreadPoolExecutor(1, "plsdet-decode") as reader:
        waiting = deque(reader.submit(next, source, None) for _ in range(depth))
        while (item := waiting.popleft().result()) is not None:
            waiting.append(reader.submit(next, source, None))
            yield item
