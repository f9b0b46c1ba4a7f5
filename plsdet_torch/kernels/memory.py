"""Reused CPU buffers for the kernels' outputs.

The C allocator hands large blocks back to the system, and faulting their pages in again takes
longer than most kernels here take to fill them. Torch caches CUDA memory, but not the CPU's.
"""

import math
import weakref
from collections import defaultdict
from contextlib import suppress

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

_SMALLEST = 1 << 14  # Elements below which the C allocator reuses memory by itself.
_KEPT = 1 << 26  # Idle elements kept of each size: 256 MiB.
_LINE = 16  # Elements in a cache line.

_idle: defaultdict[int, list[NDArray]] = defaultdict(list)


def _release(block: NDArray, capacity: int) -> None:
    if (len(_idle[capacity]) + 1) * capacity <= _KEPT:
        _idle[capacity].append(block)


def empty_like(like: Tensor, *shape: int) -> Tensor:
    """An uninitialised float32 tensor of `shape` on the device of `like`."""
    size = math.prod(shape)
    if not like.is_cpu or not _SMALLEST <= size <= _KEPT:
        return like.new_empty(shape, dtype=torch.float32)
    capacity = 1 << (size - 1).bit_length()
    block = None
    with suppress(IndexError):  # Popping is atomic between threads; a test and a pop are not.
        block = _idle[capacity].pop()
    if block is None:
        block = np.empty(capacity + _LINE, np.float32)
        block = block[-block.ctypes.data // block.itemsize % _LINE :]
    view = block[:size].reshape(shape)
    # The tensor's storage keeps `view` alive, so the block is idle only when no tensor uses it.
    weakref.finalize(view, _release, block, capacity)
    return torch.from_numpy(view)
