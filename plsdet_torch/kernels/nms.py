"""Overlaps between `xyxy` boxes, and greedy suppression."""

from typing import Literal

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..backend.dispatch import Op, cpu_kernel, triton_backend

Divisor = Literal["union", "smaller", "first"]


def box_iou(first: Tensor, second: Tensor, over: Divisor = "union") -> Tensor:
    """`(..., N, M)` intersections, divided by the union, the smaller area or the first box's area."""
    # Both are (..., corner, axis, N, M), so that each step serves x and y at once.
    a = first.mT.unflatten(-2, (2, 2))[..., None].unbind(-4)
    b = second.mT.contiguous().unflatten(-2, (2, 2))[..., None, :].unbind(-4)
    common = torch.minimum(a[1], b[1]).sub_(torch.maximum(a[0], b[0])).clamp_min_(0)
    shared, area_a, area_b = (
        torch.mul(*sides.unbind(-3)) for sides in (common, a[1] - a[0], b[1] - b[0])
    )
    if over == "union":
        divisor = area_a + area_b - shared
    else:
        divisor = torch.minimum(area_a, area_b) if over == "smaller" else area_a
    return shared / divisor.clamp_min(torch.finfo(shared.dtype).tiny)


_MAX_PAIRS = 1 << 24  # In one matrix of overlaps.


def _keep_torch(boxes: Tensor, valid: Tensor, limit: float, over: Divisor) -> Tensor:
    """Which `valid` boxes `(B, N, 4)`, given best first, no better kept box overlaps too much."""
    keep = valid.clone()
    step = max(_MAX_PAIRS // max(valid.numel(), 1), 1)
    for start in range(0, boxes.shape[1], step):
        stop = start + step
        removes = (box_iou(boxes[:, :stop], boxes[:, start:stop], over) > limit).triu(1 - start)
        # Each pass settles at least one more box, and the fixed point is the greedy result.
        while True:
            survives = valid[:, start:stop] & ~(removes & keep[:, :stop, None]).any(1)
            if torch.equal(survives, keep[:, start:stop]):
                break
            keep[:, start:stop] = survives
    return keep


@cpu_kernel
def _keep_greedily(boxes: NDArray, limit: float, by_union: bool, keep: NDArray) -> None:
    kept = np.empty((4, len(boxes)), boxes.dtype)
    lefts, tops, rights, bottoms = kept[0], kept[1], kept[2], kept[3]
    zero = boxes.dtype.type(0)
    count = 0
    for index in range(len(boxes)):
        if not keep[index]:
            continue
        left = boxes[index, 0]
        top = boxes[index, 1]
        right = boxes[index, 2]
        bottom = boxes[index, 3]
        area = (right - left) * (bottom - top)
        removers = 0
        for other in range(count):  # With no early exit, this is compiled to vectors.
            width = max(min(right, rights[other]) - max(left, lefts[other]), zero)
            height = max(min(bottom, bottoms[other]) - max(top, tops[other]), zero)
            size = (rights[other] - lefts[other]) * (bottoms[other] - tops[other])
            shared = width * height
            removers += shared / (area + size - shared if by_union else min(area, size)) > limit
        if removers:
            keep[index] = False
        else:
            for side in range(4):
                kept[side, count] = boxes[index, side]
            count += 1


def _keep_numba(boxes: Tensor, valid: Tensor, limit: float, over: Divisor) -> Tensor:
    keep = valid.numpy().copy()
    for image, flags in zip(boxes.contiguous().numpy(), keep, strict=True):
        _keep_greedily(image, image.dtype.type(limit), over == "union", flags)
    return torch.from_numpy(keep)


keep_greedily = Op(_keep_torch, cpu=_keep_numba, cuda=triton_backend("nms", "keep_greedily"))
