"""The soft cascade on CUDA, in two launches with no word to the host between them.

The first runs the opening trees on blocks of windows and queues the survivors. The second gives
each survivor a program that runs many trees at once, so no thread waits on a long-lived neighbour.
"""

import math
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from ...backend.triton_jit import gpu_kernel
from ..cascade import Cascade

OPENING_TREES = 64
OPENING_TILE = {"WINDOWS": 128, "TREES": 4}
CLOSING_TILE = {"WINDOWS": 1, "TREES": 128}
_CLOSING_PROGRAMS = 4096


@gpu_kernel
def run_trees(
    planes,
    offsets,
    thresholds,
    leaves,
    rejection,
    scores,
    queue,
    queued,
    windows,
    rows,
    columns,
    image_size,
    width,
    first,
    last,
    DEPTH: tl.constexpr,
    WINDOWS: tl.constexpr,
    TREES: tl.constexpr,
    OPENING: tl.constexpr,
):
    """Add trees `first` to `last` to all windows if `OPENING`, else to the queued ones."""
    nodes: tl.constexpr = 2**DEPTH - 1
    count = windows if OPENING else tl.load(queued)
    start = tl.program_id(0) * WINDOWS
    while start < count:
        slot = start + tl.arange(0, WINDOWS)
        present = slot < count
        window = slot if OPENING else tl.load(queue + slot, present, 0)
        score = tl.load(scores + window, present, float("-inf"))
        image = (window // (rows * columns)).to(tl.int64)
        origin = image * image_size + window // columns % rows * width + window % columns
        alive = score > float("-inf")
        done = first
        while (done < last) & (tl.max(alive.to(tl.int32)) > 0):
            tree = done + tl.arange(0, TREES)[None, :]
            active = alive[:, None] & (tree < last)
            node = tl.zeros([WINDOWS, TREES], tl.int32)
            for _ in tl.static_range(DEPTH):
                offset = tl.load(offsets + tree * nodes + node, active, 0)
                value = tl.load(planes + origin[:, None] + offset, active, 0.0)
                threshold = tl.load(thresholds + tree * nodes + node, active, 0.0)
                node = 2 * node + tl.where(value < threshold, 1, 2)
            output = tl.load(leaves + tree * (nodes + 1) + node - nodes, active, 0.0)
            running = score[:, None] + tl.cumsum(output, 1)
            rejected = active & (running <= tl.load(rejection + tree, tree < last, 0.0))
            alive = alive & (tl.max(rejected.to(tl.int32), 1) == 0)
            score += tl.sum(output, 1)
            done += TREES
        tl.store(scores + window, tl.where(alive, score, float("-inf")), present)
        if OPENING:
            flags = alive.to(tl.int32)
            end = tl.atomic_add(queued, tl.sum(flags))
            tl.store(queue + end + tl.cumsum(flags, 0) - 1, window, alive)
        start += tl.num_programs(0) * WINDOWS


def score_windows(planes: Tensor, cascade: Cascade, scores: Tensor) -> Tensor:
    """See `cascade.score_windows`."""
    scores = scores.clone(memory_format=torch.contiguous_format)
    windows = scores.numel()
    trees = len(cascade.rejection)
    if not windows:
        return scores
    shared: list[Any] = [
        planes.contiguous(),
        cascade.offsets(planes),
        *(part.contiguous() for part in cascade[1:4]),
        scores,
        planes.new_empty(windows, dtype=torch.int32),  # Room for all, so it cannot overflow.
        planes.new_zeros(1, dtype=torch.int32),
        windows,
        *scores.shape[1:],
        math.prod(planes.shape[1:]),
        planes.shape[3],
    ]
    opening = min(OPENING_TREES, trees)
    run_trees[(triton.cdiv(windows, OPENING_TILE["WINDOWS"]),)](
        *shared, 0, opening, cascade.depth, OPENING=True, **OPENING_TILE
    )
    run_trees[(min(windows, _CLOSING_PROGRAMS),)](
        *shared, opening, trees, cascade.depth, OPENING=False, **CLOSING_TILE
    )
    return scores
