"""The lifetime of the kernels' memory: reused CPU outputs, and tables that a CUDA graph reads.

The C allocator hands large blocks back to the system, and faulting their pages in again takes
longer than most kernels here take to fill them. Torch caches CUDA memory, but not the CPU's.
"""

import math
import weakref
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from .dispatch import Op

_SMALLEST = 1 << 16  # Bytes below which the C allocator reuses memory by itself.
_KEPT = 1 << 28  # Idle bytes kept of each size.
_LINE = 64  # Bytes in a cache line.
_TYPES = {torch.float32: np.float32, torch.int32: np.int32, torch.uint8: np.uint8}

_idle: defaultdict[int, list[NDArray]] = defaultdict(list)


def _release(block: NDArray, capacity: int) -> None:
    if (len(_idle[capacity]) + 1) * capacity <= _KEPT:
        _idle[capacity].append(block)


def empty_like(like: Tensor, *shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
    """An uninitialised tensor of `shape` on the device of `like`."""
    size = math.prod(shape) * dtype.itemsize
    if not like.is_cpu or Op.forced == "cuda" or not _SMALLEST <= size <= _KEPT:
        return like.new_empty(shape, dtype=dtype)
    capacity = 1 << (size - 1).bit_length()
    try:  # Popping is atomic between threads; a test and a pop are not.
        block = _idle[capacity].pop()
    except IndexError:
        block = np.empty(capacity + _LINE, np.uint8)
        block = block[-block.ctypes.data % _LINE :]
    view = np.ndarray(shape, _TYPES[dtype], block)
    # The tensor's storage keeps `view` alive, so the block is idle only when no tensor uses it.
    weakref.finalize(view, _release, block, capacity)
    return torch.from_numpy(view)


_retained: ContextVar[list[object] | None] = ContextVar("retained", default=None)


def retain[Table](table: Table) -> Table:
    """Pass on a table from a bounded cache, which a graph being captured must keep alive."""
    if (tables := _retained.get()) is not None:
        tables.append(table)
    return table


@contextmanager
def retaining() -> Iterator[list[object]]:
    """Collect all that is passed to `retain`."""
    tables: list[object] = []
    token = _retained.set(tables)
    try:
        yield tables
    finally:
        _retained.reset(token)
