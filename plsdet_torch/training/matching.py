"""What the labels say of a box: that it is background, that it is badly placed, or nothing at all."""

import torch
from torch import Tensor

from ..boxes import box_iou, with_aspect
from ..data.labels import Labels

_MATCH = 0.5  # The IoU from which a box is on a person, even within an ignored region.
_MISPLACED = 0.4  # Below a match, so that near misses are not taught as background.
_NEAR = 0.3  # The IoU from which a box is taken to be on a labelled person, not on a neighbour.
_INSIDE = 0.4  # The share of a box, or of the smaller of two, from which it lies in the other.
_WRONG_SIZE = 1.3  # A box nearer to its person's height may be on an unlabelled neighbour.


def people_of(labels: Labels, aspect: float) -> Tensor:
    """The boxes that are not ignored, in a window's shape."""
    return with_aspect(labels.boxes[~labels.ignore].float(), aspect)


def _in_ignored(boxes: Tensor, labels: Labels, share: float) -> Tensor:
    return (box_iou(boxes, labels.boxes[labels.ignore].float(), "first") >= share).any(1)


def _on_part(boxes: Tensor, people: Tensor) -> Tensor:
    """Whether each box is on a part of a person, or far too large for one."""
    ratio = (boxes[:, 3:] - boxes[:, 1:2]) / (people[:, 3] - people[:, 1])
    wrong_size = torch.maximum(ratio, 1 / ratio) > _WRONG_SIZE
    return ((box_iou(boxes, people, "smaller") > _INSIDE) & wrong_size).any(1)


def is_background(boxes: Tensor, labels: Labels, max_overlap: float) -> Tensor:
    """`(N,)`: which boxes keep clear of every labelled one."""
    on_person = (box_iou(boxes, labels.boxes[~labels.ignore].float()) >= max_overlap).any(1)
    return ~on_person & ~_in_ignored(boxes, labels, max_overlap)


def is_misplaced(boxes: Tensor, labels: Labels, aspect: float) -> Tensor:
    """`(N,)`: which boxes are on a person and yet match nobody."""
    unmatched = (box_iou(boxes, with_aspect(labels.boxes.float(), aspect)) < _MISPLACED).all(1)
    on_part = _on_part(boxes, people_of(labels, aspect))
    return on_part & unmatched & ~_in_ignored(boxes, labels, _INSIDE)


def is_known(boxes: Tensor, labels: Labels, aspect: float, is_complete: bool) -> Tensor:
    """`(N,)`: of which boxes the labels tell the truth. Unless they are complete, some people have none."""
    people = people_of(labels, aspect)
    iou = box_iou(boxes, people)
    known = ~_in_ignored(boxes, labels, _INSIDE)
    if not is_complete:
        known &= (iou > _NEAR).any(1) | _on_part(boxes, people)
    return known | (iou > _MATCH).any(1)
