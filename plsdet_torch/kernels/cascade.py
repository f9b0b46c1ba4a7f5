"""A soft cascade of trees, slid over every position of a stack of feature planes."""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from numba.extending import overload
from numpy.typing import NDArray
from torch import Tensor

from ..backend.dispatch import Op, cpu_kernel, triton_backend
from .lanes import LANES, any_lane, element, lane_numbers, load, repeat, store, where


class Cascade(NamedTuple):
    """Complete binary trees in heap order; a value below its node's threshold goes left."""

    cells: Tensor  # int32 (3, T, nodes): the plane, row and column in the window that a node reads
    thresholds: Tensor  # (T, nodes)
    leaves: Tensor  # (T, nodes + 1)
    rejection: Tensor  # (T,): a window is dropped once its running sum is no greater than this
    window: tuple[int, int]  # rows and columns

    @property
    def depth(self) -> int:
        """Splits between a root and a leaf."""
        return self.thresholds.shape[1].bit_length()

    def offsets(self, planes: Tensor) -> Tensor:
        """`(T, nodes)`: where each node reads in dense planes, from the window's first element."""
        height, width = planes.shape[2:]
        return (self.cells[0].long() * height + self.cells[1]) * width + self.cells[2]

    def grid(self, planes: Tensor) -> tuple[int, int, int]:
        """The images, rows and columns of windows that fit."""
        count, _, height, width = planes.shape
        return count, max(height - self.window[0] + 1, 0), max(width - self.window[1] + 1, 0)


def tree_outputs(
    values: Tensor, origins: Tensor, offsets: Tensor, thresholds: Tensor, leaves: Tensor
) -> Tensor:
    """`(N, T)` leaf values, where sample `n` shows `values[origins[n] + offsets[t, i]]` to a node."""
    trees, nodes = thresholds.shape
    tree = torch.arange(trees, device=values.device)
    node = origins.new_zeros(len(origins), trees)
    for _ in range(nodes.bit_length()):
        node = (
            2 * node
            + 2
            - (values[origins[:, None] + offsets[tree, node]] < thresholds[tree, node]).long()
        )
    return leaves[tree, node - nodes]


_STEP_ELEMENTS = 1 << 22  # Windows times trees in one step of the torch backend: bounds its memory.


def _score_torch(planes: Tensor, cascade: Cascade) -> Tensor:
    """Scores `(B, rows, columns)` of the windows in `(B, C, H, W)` planes; -inf where rejected."""
    grid = cascade.grid(planes)
    values = planes.flatten()
    offsets = cascade.offsets(planes)
    alive = torch.arange(math.prod(grid), device=planes.device)
    image, row, column = torch.unravel_index(alive, grid)
    origins = image * math.prod(planes.shape[1:]) + row * planes.shape[3] + column
    sums = planes.new_zeros(len(alive))
    first = 0
    while first < len(offsets) and len(alive):
        step = slice(first, first + max(1, min(first + 4, _STEP_ELEMENTS // len(alive))))
        outputs = tree_outputs(
            values, origins[alive], offsets[step], cascade.thresholds[step], cascade.leaves[step]
        )
        running = sums[:, None] + outputs.cumsum(1)
        passed = (running > cascade.rejection[step]).all(1)
        alive = alive[passed]
        sums = running[passed, -1]
        first = step.stop
    return planes.new_full(grid, -math.inf).put_(alive, sums)


def _descend(*arguments: Any) -> Any:
    """A subtree's output for a vector of neighbouring windows; it exists only in compiled code."""


@overload(_descend, jit_options={"forceinline": True})
def _descend_unrolled(values, origin, count, trees, tree, node, levels):  # type: ignore[no-untyped-def]
    # `levels` is a tuple whose length, known when compiling, is the depth that remains. Every node
    # is tested and the results blended, which needs neither a branch nor a gather.
    def leaf(values, origin, count, trees, tree, node, levels):  # type: ignore[no-untyped-def]
        return repeat(element(trees[2], (tree, node - trees[1].shape[1])))

    def split(values, origin, count, trees, tree, node, levels):  # type: ignore[no-untyped-def]
        value = load(values, origin + element(trees[0], (tree, node)), count)
        return where(
            value < element(trees[1], (tree, node)),
            _descend(values, origin, count, trees, tree, 2 * node + 1, levels[1:]),
            _descend(values, origin, count, trees, tree, 2 * node + 2, levels[1:]),
        )

    return split if len(levels) else leaf


@cpu_kernel
def _score_images(
    planes: NDArray, cascade: tuple[NDArray, ...], levels: tuple[int, ...], out: NDArray
) -> None:
    cells, thresholds, leaves, rejection = cascade
    height, width = planes.shape[2:]
    places = cells.reshape(3, -1)
    offsets = np.empty(thresholds.size, np.int64)
    reach = 0
    for node in range(len(offsets)):
        row = element(places, (0, node)) * height + element(places, (1, node))
        offset = row * width + element(places, (2, node))
        offsets[np.uint64(node)] = offset
        reach = max(reach, offset)
    values = planes.reshape(-1)
    trees = offsets.reshape(thresholds.shape), thresholds, leaves
    for image, strip in np.ndindex(len(planes), -(-out.shape[2] // LANES)):
        x = strip * LANES
        for y in range(out.shape[1]):
            origin = (image * planes.shape[1] * height + y) * width + x
            windows = out.shape[2] - x
            # Spare lanes may read on into the next row, but not past the end of the planes.
            count = LANES if origin + reach + LANES <= len(values) else windows
            score = repeat(0)
            alive = lane_numbers() < windows
            for tree in range(len(rejection)):
                score += _descend(values, origin, count, trees, tree, 0, levels)
                alive = alive & (score > element(rejection, tree))
                if not any_lane(alive):
                    break
            store(out, (image, y, x), windows, where(alive, score, -np.inf))


def _score_numba(planes: Tensor, cascade: Cascade) -> Tensor:
    out = planes.new_empty(cascade.grid(planes))
    arrays = tuple(part.contiguous().numpy() for part in cascade[:4])
    _score_images(planes.contiguous().numpy(), arrays, (0,) * cascade.depth, out.numpy())
    return out


score_windows = Op(_score_torch, cpu=_score_numba, cuda=triton_backend("cascade", "score_windows"))
