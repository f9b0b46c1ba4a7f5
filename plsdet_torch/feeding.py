"""Feeding frames to a detector at the pace that suits its device."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import torch
from torch import Tensor

from .boxes import Detections
from .data.frames import Frame, read_ahead
from .errors import InputError
from .runtime.detector import Detector

Tag = TypeVar("Tag")

_GPU_BATCH = 16
_FRAMES_PER_THREAD = 4  # Evens out frames that take different times.


def detect_frames(
    detector: Detector,
    frames: Iterable[tuple[Frame, Tag]],
    search: Callable[..., Iterator[Detections]] | None = None,
    *,
    ahead: bool = True,
) -> Iterator[tuple[Frame, Tag, Detections]]:
    """Each frame, whatever came with it, and its detections on the CPU. Few are held at a time.

    `search` is `detector.each`, unless the frames are a video and it is given as `detector.stream`.
    Unless `ahead` is false, as suits a single image, frames are decoded ahead and batched.
    """
    threads = torch.get_num_threads()
    size = _GPU_BATCH
    if detector.device.type == "cpu":
        size = threads * _FRAMES_PER_THREAD if threads > 1 else 1
    size = size if ahead else 1
    waiting: deque[tuple[Frame, Tag]] = deque()
    damage: list[InputError] = []

    def pixels() -> Iterator[Tensor]:
        try:
            for frame, tag in read_ahead(frames, size) if size > 1 else frames:
                waiting.append((frame, tag))
                yield frame.pixels
        except InputError as error:  # Held back, so that frames waiting for a batch are not lost.
            damage.append(error)

    for found in (search or detector.each)(pixels(), batch_size=size, on_host=True):
        yield *waiting.popleft(), found
    if damage:
        raise damage[0]
