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

    def part(self, trees: slice) -> Cascade:
        """A run of the trees."""
        tables = self.thresholds[trees], self.leaves[trees], self.rejection[trees]
        return Cascade(self.cells[:, trees], *tables, self.window)

    def arrays(self) -> tuple[NDArray, ...]:
        """The four tables, for a CPU kernel."""
        return tuple(table.contiguous().numpy() for table in self[:4])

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


def _score_torch(planes: Tensor, cascade: Cascade, scores: Tensor) -> Tensor:
    """Add the trees to the scores `(B, rows, columns)` of the windows in `(B, C, H, W)` planes.

    A rejected window, now or before, has -inf.
    """
    grid = cascade.grid(planes)
    values = planes.flatten()
    offsets = cascade.offsets(planes)
    alive = torch.arange(math.prod(grid), device=planes.device)
    image, row, column = torch.unravel_index(alive, grid)
    origins = image * math.prod(planes.shape[1:]) + row * planes.shape[3] + column
    alive = alive[scores.flatten() > -math.inf]
    sums = scores.flatten()[alive]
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
def flat_trees(cascade: tuple[NDArray, ...], height: int, width: int) -> tuple[NDArray, ...]:
    """`Cascade.arrays`, with `Cascade.offsets` into planes of this size in place of the cells."""
    cells, thresholds, leaves, rejection = cascade
    places = cells.reshape(3, -1)
    offsets = np.empty(thresholds.size, np.int64)
    for node in range(len(offsets)):
        row = element(places, (0, node)) * height + element(places, (1, node))
        offsets[np.uint64(node)] = row * width + element(places, (2, node))
    return offsets.reshape(thresholds.shape), thresholds, leaves, rejection


@cpu_kernel
def add_trees(
    planes: NDArray,
    trees: tuple[NDArray, ...],
    levels: tuple[int, ...],
    first: int,
    last: int,
    scores: NDArray,
) -> None:
    """Add `flat_trees` from `first` to `last` to one image's scores, a vector of windows at a time."""
    values = planes.reshape(-1)
    height, width = planes.shape[1:]
    reach = (len(planes) * height - len(scores) + 1) * width - scores.shape[1]  # Of any node.
    for x in range(0, scores.shape[1], LANES):
        windows = scores.shape[1] - x
        for y in range(len(scores)):
            origin = y * width + x
            # Spare lanes may read on into the next row, but not past the end of the planes.
            count = LANES if origin + reach + LANES <= len(values) else windows
            score = load(scores, (y, x), windows)
            alive = (lane_numbers() < windows) & (score > -np.inf)
            for tree in range(first, last):
                if not any_lane(alive):
                    break
                score += _descend(values, origin, count, trees, tree, 0, levels)
                alive = alive & (score > element(trees[3], tree))
            store(scores, (y, x), windows, where(alive, score, -np.inf))


def _score_numba(planes: Tensor, cascade: Cascade, scores: Tensor) -> Tensor:
    scores = scores.clone(memory_format=torch.contiguous_format)
    trees = flat_trees(cascade.arrays(), *planes.shape[2:])
    for image, out in zip(planes.contiguous().numpy(), scores.numpy(), strict=True):
        add_trees(image, trees, (0,) * cascade.depth, 0, len(cascade.rejection), out)
    return scores


score_windows = Op(_score_torch, cpu=_score_numba, cuda=triton_backend("cascade", "score_windows"))
