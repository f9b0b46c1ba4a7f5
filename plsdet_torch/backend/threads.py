"""Sharing CPU work between as many threads as `torch.set_num_threads` allows."""

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from typing import TypeVar

import torch

Item = TypeVar("Item")
Result = TypeVar("Result")


@lru_cache(maxsize=1)
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    """The shared pool; keyed by process because a forked child inherits none of its threads."""
    pool, started = ThreadPoolExecutor(threads, "plsdet"), threading.Barrier(threads)

    def confine(_: int) -> None:
        torch.get_num_threads()  # Torch sets a thread up on first use, which would undo the next line.
        torch.set_num_threads(1)
        started.wait()

    list(pool.map(confine, range(threads)))
    torch.set_num_threads(
        threads
    )  # The count is each thread's own, but new ones copy the last set.
    return pool


def parallel_map(
    function: Callable[[Item], Result], items: Sequence[Item], device: torch.device
) -> list[Result]:
    """Map over `torch.get_num_threads()` threads on the CPU, and in order on other devices.

    Each of those threads is allowed only itself, so of nested calls the outermost with several
    items takes them all.
    """
    if device.type != "cpu" or len(items) < 2 or torch.get_num_threads() == 1:
        return [function(item) for item in items]
    return list(_pool(torch.get_num_threads(), os.getpid()).map(function, items))


def shares(count: int, least: int = 1) -> list[slice]:
    """`count` items as a run for each thread, the runs having at least `least` items."""
    size = max(-(-count // torch.get_num_threads()), least, 1)
    return [slice(first, min(first + size, count)) for first in range(0, count, size)]
