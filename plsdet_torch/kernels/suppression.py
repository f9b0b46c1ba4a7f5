"""Overlaps between `xyxy` boxes, and greedy suppression."""

from typing import Literal

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from .dispatch import Leaf, cpu_kernel

Divisor = Literal["union", "smaller", "first"]


def overlaps(first: Tensor, second: Tensor, over: Divisor = "union") -> Tensor:
    """`(N, M)` intersections, divided by the union, the smaller area or the first box's area."""
    a, b = first[:, None], second[None]
    sides = torch.minimum(a[..., 2:], b[..., 2:]) - torch.maximum(a[..., :2], b[..., :2])
    shared = sides.clamp_min(0).prod(-1)
    area_a, area_b = (a[..., 2:] - a[..., :2]).prod(-1), (b[..., 2:] - b[..., :2]).prod(-1)
    if over == "union":
        divisor = area_a + area_b - shared
    else:
        divisor = torch.minimum(area_a, area_b) if over == "smaller" else area_a
    return shared / divisor.clamp_min(torch.finfo(shared.dtype).tiny)


_BLOCK = 2048  # Boxes settled at a time, which bounds the overlap matrices.


def _keep_torch(boxes: Tensor, limit: float, over: Literal["union", "smaller"]) -> Tensor:
    """Which of the boxes, given best first, overlap no better kept box by more than `limit`."""
    keep = boxes.new_zeros(len(boxes), dtype=torch.bool)
    for start in range(0, len(boxes), _BLOCK):
        block = boxes[start : start + _BLOCK]
        free = ~(overlaps(boxes[keep], block, over) > limit).any(0)
        removes = (overlaps(block, block, over) > limit).triu(1)
        # Each pass settles at least one more box, and the fixed point is the greedy result.
        kept = free
        while not torch.equal(kept, following := free & ~(removes & kept[:, None]).any(0)):
            kept = following
        keep[start : start + _BLOCK] = kept
    return keep


@cpu_kernel
def _keep_greedily(boxes: NDArray, limit: float, by_union: bool) -> NDArray:
    keep, kept, count = np.zeros(len(boxes), np.bool_), np.empty_like(boxes), 0
    for index in range(len(boxes)):
        left, top, right, bottom = boxes[index, 0], boxes[index, 1], boxes[index, 2], boxes[index, 3]
        area = (right - left) * (bottom - top)
        for other in range(count):
            width = min(right, kept[other, 2]) - max(left, kept[other, 0])
            height = min(bottom, kept[other, 3]) - max(top, kept[other, 1])
            if width > 0 and height > 0:
                size = (kept[other, 2] - kept[other, 0]) * (kept[other, 3] - kept[other, 1])
                shared = width * height
                if shared / (area + size - shared if by_union else min(area, size)) > limit:
                    break
        else:
            for side in range(4):
                kept[count, side] = boxes[index, side]
            keep[index], count = True, count + 1
    return keep


def _keep_numba(boxes: Tensor, limit: float, over: Literal["union", "smaller"]) -> Tensor:
    array = boxes.contiguous().numpy()
    return torch.from_numpy(_keep_greedily(array, array.dtype.type(limit), over == "union"))


keep_greedily = Leaf(_keep_torch, cpu=_keep_numba)
