"""The weighted mean of the boxes that overlap each of a few leading ones."""

from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

from .dispatch import Leaf, compiled, cpu_inline, cpu_kernel
from .lanes import LANES, any_lane, load, repeat, store, total, where
from .suppression import overlaps


def _votes_torch(leaders: Tensor, boxes: Tensor, weights: Tensor, limit: float) -> Tensor:
    """`(B, P, 5)` sums over `boxes` `(B, K, 4)` with IoU above `limit`: weighted sides, then weights."""
    terms = torch.cat([boxes, torch.ones_like(boxes[..., :1])], 2) * weights[..., None]
    return (overlaps(leaders, boxes) > limit).to(terms) @ terms


@cpu_inline
def _shared(low: Any, high: Any, start: float, end: float) -> Any:
    length = where(high < end, high, end) - where(low > start, low, start)
    return where(length > 0, length, 0)


@cpu_kernel
def _sum_votes(
    leaders: NDArray, sides: NDArray, weights: NDArray, limit: float, out: NDArray
) -> None:
    for leader in range(len(leaders)):
        x0, y0, x1, y1 = leaders[leader]
        a = b = c = d = e = repeat(0)
        for at in range(0, len(weights), LANES):
            count = len(weights) - at
            left, right = load(sides, (0, at), count), load(sides, (2, at), count)
            top, bottom = load(sides, (1, at), count), load(sides, (3, at), count)
            shared = _shared(left, right, x0, x1) * _shared(top, bottom, y0, y1)
            union = (right - left) * (bottom - top) + (x1 - x0) * (y1 - y0) - shared
            if any_lane(shared > union * limit):
                own = where(shared > union * limit, load(weights, at, count), 0)
                a, b, c, d, e = (
                    a + own * left,
                    b + own * top,
                    c + own * right,
                    d + own * bottom,
                    e + own,
                )
        for column, sums in enumerate((a, b, c, d, e)):
            store(out, (leader, column), 1, total(sums))


def _votes_numba(leaders: Tensor, boxes: Tensor, weights: Tensor, limit: float) -> Tensor:
    out = leaders.new_empty(*leaders.shape[:2], 5)
    for image, target in enumerate(out.numpy()):
        arrays = (part[image].contiguous().numpy() for part in (leaders, boxes.mT, weights))
        _sum_votes(*arrays, limit, target)
    return out


box_votes = Leaf(_votes_torch, cpu=_votes_numba, cuda=compiled(_votes_torch))
