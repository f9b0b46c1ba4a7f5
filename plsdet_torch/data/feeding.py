"""Feeding one source's frames to a detector at the pace that suits its device."""

from collections import deque
from collections.abc import Iterable, Iterator

import torch
from torch import Tensor

from ..boxes import Detections
from ..detectors.base import Detector
from .frames import Frame, read_ahead

_GPU_BATCH = 16
_FRAMES_PER_THREAD = 4  # Evens out frames that take different times.


def detect_frames(detector: Detector, frames: Iterable[Frame]) -> Iterator[tuple[Frame, Detections]]:
    """Each frame with its detections, on the CPU. Only a few batches are held at any time."""
    threads = torch.get_num_threads()
    size = _GPU_BATCH
    if detector.device.type == "cpu":
        size = threads * _FRAMES_PER_THREAD if threads > 1 else 1
    waiting: deque[Frame] = deque()

    def pixels() -> Iterator[Tensor]:
        for frame in read_ahead(frames, size) if size > 1 else frames:
            waiting.append(frame)
            yield frame.pixels

    for found in detector.stream(pixels(), batch_size=size):
        yield waiting.popleft(), found.to("cpu")
