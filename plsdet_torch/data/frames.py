"""A decoded frame, and decoding ahead of its consumer."""

from collections import deque
from collections.abc import Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, TypeVar

from torch import Tensor

Item = TypeVar("Item")


class Frame(NamedTuple):
    """Upright uint8 RGB pixels `(3, H, W)`, numbered from 0, with their time in seconds if known."""

    number: int
    time: float | None
    pixels: Tensor


def read_ahead(items: Iterable[Item], depth: int) -> Generator[Item, None, None]:
    """The same items, none being None, of which another thread keeps up to `depth` ready."""
    source = iter(items)
    with ThreadPoolExecutor(1, "plsdet-decode") as reader:
        waiting = deque(reader.submit(next, source, None) for _ in range(depth))
        while (item := waiting.popleft().result()) is not None:
            waiting.append(reader.submit(next, source, None))
            yield item
