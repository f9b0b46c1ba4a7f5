"""Replaying a function of static shapes as a CUDA graph, which costs one launch instead of hundreds."""

import gc
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache

import torch
from torch import Tensor

from ..backend.dispatch import Op, falling_back
from ..backend.memory import retaining

Function = Callable[[Tensor], tuple[Tensor, ...]]
# Capture takes as long as several calls, so rare shapes are not worth it.
_CALLS_BEFORE_CAPTURE = 3
# Launches take a few milliseconds. A larger input keeps a card busy for longer than that, so a graph
# would only hold on to memory.
_MAX_ELEMENTS = 3 * 100_000_000

_capture_lock = threading.Lock()  # CUDA allows a process one capture at a time.


@cache
def _capture_stream(device: torch.device) -> torch.cuda.Stream:
    # Torch hands out 32 streams of each priority in turn. No other stream here has this one.
    return torch.cuda.Stream(device, priority=-1)


@contextmanager
def _without_collection() -> Iterator[None]:
    """A graph that the collector frees during a capture would invalidate it."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class _Graph:
    """A captured call, with all the tensors that it reads and writes."""

    def __init__(self, function: Function, source: Tensor) -> None:
        self._source = source
        self._graph = torch.cuda.CUDAGraph()
        with (
            _capture_lock,
            _without_collection(),
            retaining() as self._tables,
            torch.cuda.stream(_capture_stream(source.device)),
        ):
            # `torch.cuda.graph` would wait for the device and empty its cache, under other threads.
            self._graph.capture_begin(capture_error_mode="thread_local")
            try:
                self._outputs = function(source)
            finally:
                self._graph.capture_end()

    def __call__(self, argument: Tensor) -> tuple[Tensor, ...]:
        self._source.copy_(argument)
        self._graph.replay()
        return tuple(output.clone() for output in self._outputs)


class Replayer:
    """Runs functions that all do the same work on a tensor of one shape, and captures one if that pays."""

    def __init__(self, capture: bool) -> None:
        self._capture = capture
        self._calls = 0
        self._graph: _Graph | None = None

    def _should_capture(self, argument: Tensor) -> bool:
        return (
            self._capture
            and self._calls == _CALLS_BEFORE_CAPTURE
            and argument.is_cuda
            and argument.numel() <= _MAX_ELEMENTS
            and not Op.failed  # Torch backends that stand in for kernels talk to the host.
        )

    def __call__(self, function: Function, argument: Tensor) -> tuple[Tensor, ...]:
        """The function's results, in tensors that later calls leave alone."""
        if self._graph:
            return self._graph(argument)
        self._calls += 1
        if not self._should_capture(argument):
            return function(argument)
        # A call on the very tensor that is captured compiles and uploads all that the capture needs.
        # Capturing runs nothing, so a function that updates state has still done so just once.
        source = argument.clone()
        results = function(source)
        with (
            suppress(torch.OutOfMemoryError),
            falling_back(Replayer, "a CUDA graph could not be captured"),
        ):
            self._graph = _Graph(function, source)
        return results
