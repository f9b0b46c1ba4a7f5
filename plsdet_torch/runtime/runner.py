"""Running a detection step on a device, with one word to the host for each batch.

On CUDA a step has static shapes. Survivors go into buffers of fixed capacity, and the step reports
how much each one needed. If one overflowed, the batch is redone with a larger one.
"""

import threading
from collections import OrderedDict, deque
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor

from ..backend.compaction import Compactor, FixedCompactor
from ..backend.dispatch import takes_cuda_path
from ..boxes import Detections
from .graphs import Replayer
from .transfer import download, upload

# Takes images `(B, 3, H, W)`; gives `(B, K, 5)` boxes and scores, best first, and how many are real.
Step = Callable[[Tensor, Compactor], tuple[Tensor, Tensor]]
Pending = Callable[[], list[Detections]]

_GRAPHS, _SHAPES = 8, 256  # Kept at most, the least recently used being dropped.
_HEADROOM = 1.25
_HISTORY = 32  # Batches over which a buffer must be mostly empty before it shrinks.
_SMALLEST = 64


@dataclass
class _Buffers:
    """The capacities for one kind of batch."""

    capacities: dict[str, int] = field(default_factory=dict)
    recent: dict[str, deque[int]] = field(default_factory=dict)

    def adapt(self, name: str, capacity: int, needed: int) -> None:
        """Grow at once, and shrink late, to powers of two, so that few graphs are ever captured."""
        history = self.recent.setdefault(name, deque(maxlen=_HISTORY))
        history.append(needed)
        wanted = max(1 << int(max(history) * _HEADROOM).bit_length(), _SMALLEST)
        if needed > capacity or (len(history) == _HISTORY and 2 * wanted < capacity):
            self.capacities[name] = wanted


class _Program(NamedTuple):
    replayer: Replayer
    compactor: FixedCompactor


def _split(packed: Tensor, counts: Sequence[int]) -> list[Detections]:
    packed = packed[:, : max(counts)]
    boxes, scores = packed[..., :4].contiguous(), packed[..., 4].contiguous()
    return [
        Detections(boxes[image, :count], scores[image, :count])
        for image, count in enumerate(counts)
    ]


class Runner:
    """Keeps the capacities and captured graphs of one detector, or of one stream. Threads may share it."""

    def __init__(self, device: torch.device, *, capture: bool = True) -> None:
        self._device, self._capture, self._lock = device, capture, threading.Lock()
        self._buffers: OrderedDict[Hashable, _Buffers] = OrderedDict()
        self._programs: OrderedDict[Hashable, _Program] = OrderedDict()

    def _program(self, key: Hashable, shape: torch.Size) -> tuple[_Program, _Buffers]:
        buffers = self._buffers.pop(key, None) or _Buffers()
        exact = key, shape, frozenset(buffers.capacities.items())
        program = self._programs.pop(exact, None) or _Program(
            Replayer(self._capture), FixedCompactor(buffers.capacities)
        )
        self._buffers[key], self._programs[exact] = buffers, program
        for cache, limit in (self._buffers, _SHAPES), (self._programs, _GRAPHS):
            if len(cache) > limit:
                cache.popitem(last=False)
        return program, buffers

    def launch(self, step: Step, key: Hashable, images: Sequence[Tensor], on_host: bool) -> Pending:
        """Start a step on images of one size; steps with equal keys must do the same work.

        On CUDA this returns at once, and calling the result waits.
        """
        batch = upload(images, self._device)
        if takes_cuda_path(self._device):
            return self._launch_static(step, key, batch, on_host)
        packed, counts = step(batch, Compactor())
        return lambda: _split(packed.cpu() if on_host else packed, counts.tolist())

    def _launch_static(self, step: Step, key: Hashable, batch: Tensor, on_host: bool) -> Pending:
        def run(images: Tensor) -> tuple[Tensor, Tensor]:
            packed, counts = step(images, program.compactor)
            needs = (needed[None] for needed in program.compactor.needed.values())
            return packed, torch.cat([counts, *needs])

        with self._lock:
            program, buffers = self._program(key, batch.shape)
            packed, sizes = program.replayer(run, batch)
            names = list(program.compactor.needed)
            wait = download([sizes, packed] if on_host else [sizes])

        def result() -> list[Detections]:
            numbers, *fetched = wait()
            counts, needs = numbers[: len(batch)].tolist(), numbers[len(batch) :].tolist()
            usage = [
                (name, program.compactor.capacity(name), need)
                for name, need in zip(names, needs, strict=True)
            ]
            with self._lock:
                for entry in usage:
                    buffers.adapt(*entry)
                self._buffers[key] = buffers
            if any(need > capacity for _, capacity, need in usage):
                return self._launch_static(step, key, batch, on_host)()
            return _split(fetched[0].clone() if on_host else packed, counts)

        return result
