"""A decoded frame, and decoding ahead of its consumer."""

import sys
from collections import deque
from collections.abc import Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple, TypeVar

from torch import Tensor

from ..errors import InputError

Item = TypeVar("Item")

ALL_FRAMES = range(sys.maxsize)
MAX_FRAMES = 2_000_000  # In a label or result file: 22 hours at 25 frames a second.
MAX_PIXELS = 80_000_000  # In a frame; 8K has 33 million.


class Frame(NamedTuple):
    """Upright uint8 RGB pixels `(3, H, W)`, numbered from 0, with their time in seconds if known."""

    number: int
    time: float | None
    pixels: Tensor


def check_size(path: Path, width: int, height: int) -> None:
    """Refuse a frame past the size limit, before it is decoded."""
    if width * height > MAX_PIXELS:
        raise InputError(
            f"{path}: {width}×{height} is past the limit of {MAX_PIXELS // 10**6} megapixels"
        )


def read_ahead(items: Iterable[Item], depth: int) -> Generator[Item, None, None]:
    """The same items, none being None, of which another thread keeps up to `depth` ready."""
    source = iter(items)
    with ThreadPoolExecutor(1, "plsdet-decode") as reader:
        waiting = deque(reader.submit(next, source, None) for _ in range(depth))
        while (item := waiting.popleft().result()) is not None:
            waiting.append(reader.submit(next, source, None))
            yield item
