"""Greedy suppression on CUDA. It takes a step for each box that is kept, not for each box."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from ...backend.triton_jit import gpu_kernel

TILE = {"BLOCK": 1024}


@triton.jit
def _removes(box, left, top, right, bottom, limit, UNION: tl.constexpr):
    x0 = tl.load(box)
    y0 = tl.load(box + 1)
    x1 = tl.load(box + 2)
    y1 = tl.load(box + 3)
    width = tl.maximum(tl.minimum(right, x1) - tl.maximum(left, x0), 0.0)
    shared = width * tl.maximum(tl.minimum(bottom, y1) - tl.maximum(top, y0), 0.0)
    area = (right - left) * (bottom - top)
    winner = (x1 - x0) * (y1 - y0)
    divisor = area + winner - shared if UNION else tl.minimum(area, winner)
    return shared / tl.maximum(divisor, 1e-30) > limit


@gpu_kernel
def suppress(boxes, valid, keep, winners, count, limit, UNION: tl.constexpr, BLOCK: tl.constexpr):
    """A program takes one image, a block of boxes at a time, and lists the kept ones in `winners`."""
    first = tl.program_id(0).to(tl.int64) * count
    boxes = boxes + 4 * first
    valid = valid + first
    keep = keep + first
    winners = winners + first
    won = tl.full([], 0, tl.int32)
    for start in range(0, count, BLOCK):
        at = start + tl.arange(0, BLOCK)
        alive = tl.load(valid + at, at < count, 0) != 0
        left = tl.load(boxes + 4 * at, alive, 0.0)
        top = tl.load(boxes + 4 * at + 1, alive, 0.0)
        right = tl.load(boxes + 4 * at + 2, alive, 0.0)
        bottom = tl.load(boxes + 4 * at + 3, alive, 0.0)
        tl.debug_barrier()  # Other threads wrote the earlier winners.
        for earlier in range(won):
            alive = alive & ~_removes(
                boxes + 4 * tl.load(winners + earlier), left, top, right, bottom, limit, UNION
            )
        kept = tl.zeros([BLOCK], tl.int1)
        best = tl.min(tl.where(alive, at, count))
        while best < count:
            tl.store(winners + won, best)
            won += 1
            kept = kept | (at == best)
            alive = (
                alive
                & (at != best)
                & ~_removes(boxes + 4 * best, left, top, right, bottom, limit, UNION)
            )
            best = tl.min(tl.where(alive, at, count))
        tl.store(keep + at, kept, at < count)


def keep_greedily(boxes: Tensor, valid: Tensor, limit: float, over: str) -> Tensor:
    """See `nms.keep_greedily`."""
    keep = valid.new_empty(valid.shape)
    winners = valid.new_empty(valid.shape, dtype=torch.int32)
    if valid.numel():
        suppress[(len(valid),)](
            boxes.float().contiguous(),
            valid.contiguous(),
            keep,
            winners,
            valid.shape[1],
            float(limit),
            over == "union",
            **TILE,
        )
    return keep
