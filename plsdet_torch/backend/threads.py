"""Sharing CPU work between as many threads as `torch.set_num_threads` allows."""

import math
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache

import torch
from torch import Tensor

from .dispatch import takes_cuda_path


class _Role(threading.local):
    threads = 0  # Among which this thread may share work; 0 outside the pools.
    helpers: ThreadPoolExecutor | None = None  # Those threads, if it is not alone.


_role = _Role()


def _allowed() -> int:
    return _role.threads or torch.get_num_threads()


def _confined_pool(threads: int, helpers: ThreadPoolExecutor | None) -> ThreadPoolExecutor:
    pool = ThreadPoolExecutor(threads, "plsdet")
    started = threading.Barrier(threads)

    def confine(_: int) -> None:
        torch.get_num_threads()  # Torch sets a thread up on first use, which would undo the next line.
        torch.set_num_threads(1)
        _role.threads = threads if helpers else 1
        _role.helpers = helpers
        started.wait()

    list(pool.map(confine, range(threads)))
    # The count is each thread's own, but new ones copy the last that was set.
    torch.set_num_threads(threads)
    return pool


@lru_cache(maxsize=1)
def _pools(threads: int, process: int) -> tuple[ThreadPoolExecutor, ThreadPoolExecutor]:
    """The pool for several items, and that for a lone one, which may call on the first.

    They are keyed by process because a forked child inherits none of their threads.
    """
    helpers = _confined_pool(threads, None)
    return helpers, _confined_pool(threads, helpers)


def parallel_map[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], device: torch.device
) -> list[Result]:
    """Map over `torch.get_num_threads()` threads on the CPU, and in order on other devices.

    Of nested calls, the outermost with several items takes all those threads. Torch's own are never
    used, even for a lone item: they change how sums are rounded, and spin on the cores when idle.
    """
    threads = _allowed()
    is_lone = len(items) < 2
    if device.type != "cpu" or threads == 1 or (is_lone and _role.helpers):
        return [function(item) for item in items]
    grad = torch.is_grad_enabled()
    inference = torch.is_inference_mode_enabled()

    def in_callers_mode(item: Item) -> Result:
        with torch.inference_mode(inference), torch.set_grad_enabled(grad):
            return function(item)

    pool = _role.helpers or _pools(threads, os.getpid())[is_lone]
    return list(pool.map(in_callers_mode, items))


def map_slices(
    function: Callable[[Tensor], Tensor], tensor: Tensor, size: float, dim: int = 0
) -> Tensor:
    """`function(tensor)`, for one that treats the entries along `dim` independently.

    A CPU takes them about `size` at a time, which should fit in its cache, and a GPU all at once.
    """
    length = tensor.shape[dim]
    count = min(math.ceil(length / size), length)
    if count <= 1 or takes_cuda_path(tensor.device):
        return function(tensor)
    return torch.cat(parallel_map(function, tensor.tensor_split(count, dim), tensor.device), dim)


def shares(count: int, least: int = 1) -> list[slice]:
    """`count` items as a run for each thread, the runs having at least `least` items."""
    size = max(-(-count // _allowed()), least, 1)
    return [slice(first, min(first + size, count)) for first in range(0, count, size)]
