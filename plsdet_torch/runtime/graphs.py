"""Replaying a function of static shapes as a CUDA graph, which costs one launch instead of hundreds."""

from collections.abc import Callable

import torch
from torch import Tensor

from ..backend.dispatch import Op, falling_back
from ..backend.memory import retain, retaining

Function = Callable[[Tensor], tuple[Tensor, ...]]
_CALLS_BEFORE_CAPTURE = 3  # Capture takes as long as many calls, so rare shapes are not worth it.


def can_capture(device: torch.device) -> bool:
    """Whether graphs may work: torch forms that stand in for failed kernels talk to the host."""
    return device.type == "cuda" and not Op.failed


class Replayer:
    """Runs functions that all do the same work on a tensor of one shape, and captures one if that is common."""

    def __init__(self, capture: bool) -> None:
        self._capture, self._calls = capture, 0
        self._replay: Function | None = None

    def __call__(self, function: Function, argument: Tensor) -> tuple[Tensor, ...]:
        """The function's results, in tensors that later calls leave alone."""
        if self._replay:
            return self._replay(argument)
        results, self._calls = function(argument), self._calls + 1
        # The call above has compiled and uploaded all that the function needs. Capturing runs
        # nothing, so a function that updates state has still done so just once.
        if self._capture and self._calls == _CALLS_BEFORE_CAPTURE and can_capture(argument.device):
            with falling_back(Replayer, "a CUDA graph could not be captured"):
                self._replay = self._record(function, argument)
        return results

    def _record(self, function: Function, example: Tensor) -> Function:
        graph, source = torch.cuda.CUDAGraph(), torch.empty_like(example)
        with (
            torch.cuda.stream(
                torch.cuda.current_stream(example.device)
            ),  # Restored on failure too.
            retaining() as self._tables,
            torch.cuda.graph(
                graph, stream=torch.cuda.Stream(example.device), capture_error_mode="thread_local"
            ),
        ):
            outputs = retain(function)(source)  # It holds the other tensors that the graph reads.

        def replay(argument: Tensor) -> tuple[Tensor, ...]:
            source.copy_(argument)
            graph.replay()
            return tuple(output.clone() for output in outputs)

        return replay
