"""Choosing a leaf's form for a device, and sharing CPU work between threads."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import lru_cache
from typing import ClassVar, Concatenate, Generic, ParamSpec, TypeVar

import numba
import torch
from torch import Tensor

Arguments = ParamSpec("Arguments")
Item = TypeVar("Item")
Result = TypeVar("Result")

# NumPy's error model spares each division a check for zero.
cpu_kernel = numba.njit(nogil=True, cache=True, error_model="numpy")
cpu_inline = numba.njit(error_model="numpy", forceinline=True, no_cpython_wrapper=True)


class Leaf(Generic[Arguments, Result]):
    """One operation in several forms, chosen by the device of its first argument."""

    fused: ClassVar[bool] = True

    def __init__(
        self,
        plain: Callable[Concatenate[Tensor, Arguments], Result],
        **by_device: Callable[..., Result],
    ) -> None:
        self.plain = plain
        self.by_device = by_device

    def __call__(self, first: Tensor, /, *rest: Arguments.args, **named: Arguments.kwargs) -> Result:
        form = self.by_device.get(first.device.type, self.plain) if Leaf.fused else self.plain
        return form(first, *rest, **named)


@contextmanager
def plain_torch() -> Iterator[None]:
    """Run every leaf in its torch form, in all threads."""
    before, Leaf.fused = Leaf.fused, False
    try:
        yield
    finally:
        Leaf.fused = before


_thread = threading.local()


@lru_cache(maxsize=1)
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    """The shared pool; keyed by process because a forked child inherits none of its threads."""
    return ThreadPoolExecutor(threads, "plsdet", lambda: setattr(_thread, "is_worker", True))


def parallel_map(
    function: Callable[[Item], Result], items: Sequence[Item], device: torch.device
) -> list[Result]:
    """Map over `torch.get_num_threads()` threads on the CPU, and in order on other devices.

    Calls may nest: the outermost one with several items takes the threads.
    """
    inline = device.type != "cpu" or len(items) < 2 or getattr(_thread, "is_worker", False)
    if inline or torch.get_num_threads() == 1:
        return [function(item) for item in items]
    return list(_pool(torch.get_num_threads(), os.getpid()).map(function, items))
