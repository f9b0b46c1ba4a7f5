"""Calling a model on a device, with one word to the host for each batch.

On CUDA a call has static shapes. Survivors go into buffers of fixed capacity, and the call reports
how much each one needed. If one overflowed, the batch is redone with a larger one.
"""

import threading
from collections import OrderedDict, deque
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from typing import NamedTuple

import torch
from torch import Tensor

from ..backend.compaction import EXACT, Compactor, FixedCompactor
from ..backend.dispatch import takes_cuda_path
from ..boxes import Detections, PaddedDetections
from ..models.base import DetectionModel, Limits
from ..online import OnlineState
from .graphs import Replayer
from .transfer import download, upload

Pending = Callable[[], list[Detections]]
Search = Callable[[Tensor, Limits, Compactor], PaddedDetections]

# Kept at most, the least recently used being dropped.
MAX_PROGRAMS = 8
MAX_SHAPES = 256

_HEADROOM = 1.25
_MIN_CAPACITY = 16
# A buffer shrinks once it has been too large by a factor for so many batches. The first frame of a
# gated stream needs room for every window, which the next few should not have to pay for.
_SHRINK_AFTER = {2: 32, 8: 2}


@dataclass
class _Buffers:
    """The capacities for one kind of batch."""

    capacities: dict[str, int] = field(default_factory=dict)
    recent: dict[str, deque[int]] = field(default_factory=dict)

    def adapt(self, name: str, capacity: int, needed: int) -> None:
        """Grow at once, and shrink late, to powers of two, so that few graphs are ever captured."""
        history = self.recent.setdefault(name, deque(maxlen=max(_SHRINK_AFTER.values())))
        history.appendleft(max(1 << int(needed * _HEADROOM).bit_length(), _MIN_CAPACITY))
        if needed > capacity:
            self.capacities[name] = max(history[0], self.capacities.get(name, 0))
        for factor, batches in _SHRINK_AFTER.items():
            wanted = max(list(history)[:batches])
            if len(history) >= batches and wanted * factor <= capacity:
                self.capacities[name] = wanted


class _Program(NamedTuple):
    """A search of one shape with certain capacities."""

    replayer: Replayer
    compactor: FixedCompactor


def _recall[Value](
    cache: OrderedDict[Hashable, Value], key: Hashable, make: Callable[[], Value], limit: int
) -> Value:
    cache[key] = cache.pop(key) if key in cache else make()
    if len(cache) > limit:
        cache.popitem(last=False)
    return cache[key]


def _weights_stamp(model: DetectionModel) -> Hashable:
    """It changes with anything that a captured graph has built in: tensors move, or are loaded."""
    tensors = chain(model.parameters(), model.buffers())
    return model.default_limits, *(tensor.data_ptr() for tensor in tensors)


def _with_counts(found: PaddedDetections) -> tuple[Tensor, Tensor, Tensor]:
    """Boxes and scores with the used slots first, and how many those are."""
    found = found.best_first()
    return found.boxes, found.scores, found.valid.sum(1)


def _unpadded(boxes: Tensor, scores: Tensor, counts: Sequence[int]) -> list[Detections]:
    """Copies, which do not keep the padding's memory alive."""
    width = max(counts)
    runs = [length for count in counts for length in (count, width - count)]
    boxes = boxes[:, :width].clone().flatten(0, 1)
    scores = scores[:, :width].clone().flatten()
    return list(map(Detections, boxes.split(runs)[::2], scores.split(runs)[::2], strict=True))


class Runner:
    """Keeps the capacities and captured graphs of one detector, or of one video. Threads may share it."""

    def __init__(self, state: OnlineState | None = None) -> None:
        self.state = state
        self._lock = threading.Lock()
        self._stamp: Hashable = None
        self.buffers: OrderedDict[Hashable, _Buffers] = OrderedDict()
        self.programs: OrderedDict[Hashable, _Program] = OrderedDict()

    def release_graphs(self) -> None:
        """Give back the memory that the captured graphs hold."""
        with self._lock:
            self.programs.clear()

    def _search(self, model: DetectionModel) -> Search:
        return partial(model, state=self.state) if self.state else model

    def launch(
        self,
        model: DetectionModel,
        images: Sequence[Tensor] | Tensor,
        limits: Limits,
        on_host: bool,
    ) -> Pending:
        """Start on images of one size. On CUDA this returns at once, and calling the result waits."""
        batch = upload(images, model.default_threshold.device)
        if takes_cuda_path(batch.device):
            return self._launch_static(model, batch, limits, on_host)
        with torch.inference_mode():
            boxes, scores, counts = _with_counts(self._search(model)(batch, limits, EXACT))
        if on_host:
            boxes = boxes.cpu()
            scores = scores.cpu()
        return lambda: _unpadded(boxes, scores, counts.tolist())

    def _program(self, model: DetectionModel, key: Hashable, buffers: _Buffers) -> _Program:
        if (stamp := _weights_stamp(model)) != self._stamp:
            self._stamp = stamp
            self.programs.clear()
        # An observer's timing, a user's stages and batch statistics are all beyond a graph.
        observed = self.state is not None and self.state.report is not None
        capture = model.is_storable and not observed and not model.training
        return _recall(
            self.programs,
            (key, capture, frozenset(buffers.capacities.items())),
            lambda: _Program(Replayer(capture), FixedCompactor(buffers.capacities)),
            MAX_PROGRAMS,
        )

    def _launch_static(
        self, model: DetectionModel, batch: Tensor, limits: Limits, on_host: bool
    ) -> Pending:
        search = self._search(model)
        key = batch.shape[2:], limits, self.state is not None and self.state.is_learning
        with self._lock, torch.no_grad():
            buffers = _recall(self.buffers, key, _Buffers, MAX_SHAPES)
            replayer, compactor = self._program(model, (key, len(batch)), buffers)

            def step(images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
                boxes, scores, counts = _with_counts(search(images, limits, compactor))
                needs = (needed[None] for needed in compactor.needed.values())
                return boxes, scores, torch.cat([counts, *needs])

            boxes, scores, sizes = replayer(step, batch)
            capacities = {name: compactor.capacity(name) for name in compactor.needed}
            wait = download([sizes, boxes, scores] if on_host else [sizes])

        def results() -> list[Detections]:
            fetched, *copies = wait()
            numbers = fetched.tolist()
            needs = dict(zip(capacities, numbers[len(batch) :], strict=True))
            with self._lock:
                for name, needed in needs.items():
                    buffers.adapt(name, capacities[name], needed)
                _recall(self.buffers, key, lambda: buffers, MAX_SHAPES)
            if any(needed > capacities[name] for name, needed in needs.items()):
                return self._launch_static(model, batch, limits, on_host)()
            final_boxes, final_scores = copies or (boxes, scores)
            return _unpadded(final_boxes, final_scores, numbers[: len(batch)])

        return results
