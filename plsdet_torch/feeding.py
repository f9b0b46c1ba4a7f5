"""Feeding frames to a detector at the pace that suits its device."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import torch

from .boxes import Detections
from .data.frames import Frame, read_ahead
from .errors import InputError
from .runtime.detector import Detector

GPU_BATCH = 64
_FRAMES_PER_THREAD = 4  # Evens out frames that take different times.


def batch_size(device: torch.device) -> int:
    """How many frames to hand to a detector at once."""
    if device.type != "cpu":
        return GPU_BATCH
    threads = torch.get_num_threads()
    return threads * _FRAMES_PER_THREAD if threads > 1 else 1


def as_stored(frame: Frame, found: Detections) -> Detections:
    """Detections in `frame.shown()`, in the frame's own pixels."""
    return found if frame.aspect == 1 else replace(found, boxes=found.boxes / frame.stretch)


def with_results[Tag](
    frames: Iterable[tuple[Frame, Tag]], search: Callable[[Iterator[Frame]], Iterable[Detections]]
) -> Iterator[tuple[Frame, Tag, Detections]]:
    """Each frame, whatever came with it, and what a search that may read ahead finds as it is shown."""
    waiting: deque[tuple[Frame, Tag]] = deque()
    damage: list[InputError] = []

    def feed() -> Iterator[Frame]:
        try:
            for frame, tag in frames:
                waiting.append((frame, tag))
                yield frame
        except InputError as error:  # Held back, so that frames waiting for a batch are not lost.
            damage.append(error)

    for found in search(feed()):
        frame, tag = waiting.popleft()
        yield frame, tag, as_stored(frame, found)
    if damage:
        raise damage[0]


def detect_frames[Tag](
    detector: Detector,
    frames: Iterable[tuple[Frame, Tag]],
    search: Callable[..., Iterator[Detections]] | None = None,
) -> Iterator[tuple[Frame, Tag, Detections]]:
    """Each frame, whatever came with it, and its detections on the CPU. Few are held at a time.

    `search` is `detector.each`, unless the frames are a video and it is given as `detector.stream`.
    """
    size = batch_size(detector.device)

    def search_shown(frames: Iterator[Frame]) -> Iterator[Detections]:
        pictures = (frame.shown() for frame in frames)
        return (search or detector.each)(pictures, batch_size=size, on_host=True)

    return with_results(read_ahead(frames, size) if size > 1 else frames, search_shown)
