"""Where a person is, seen from a box: shifts in box heights, and the log ratio of the heights."""

import torch
from torch import Tensor

from ..boxes import box_iou

OFFSETS = 3
NOBODY_NEAR = (8.0, 0.0, 0.0)  # The offsets of a box on background.


def box_offsets(boxes: Tensor, people: Tensor) -> Tensor:
    """`(N, 3)` from each box to its person."""
    height = boxes[:, 3:] - boxes[:, 1:2]
    shift = (people[:, :2] + people[:, 2:] - boxes[:, :2] - boxes[:, 2:]) / 2
    return torch.cat([shift / height, ((people[:, 3:] - people[:, 1:2]) / height).log()], 1)


def moved(boxes: Tensor, offsets: Tensor) -> Tensor:
    """`(..., 4)` boxes after `box_offsets`."""
    size = boxes[..., 2:] - boxes[..., :2]
    centre = boxes[..., :2] + size / 2 + offsets[..., :2] * size[..., 1:]
    half = size / 2 * offsets[..., 2:].exp()
    return torch.cat([centre - half, centre + half], -1)


def overlap_of(offsets: Tensor, aspect: float) -> Tensor:
    """`(N,)`: the IoU of boxes with people at these offsets, all `aspect` times as wide as high."""
    box = offsets.new_tensor([[0, 0, aspect, 1]])
    return box_iou(moved(box, offsets), box)[:, 0]
