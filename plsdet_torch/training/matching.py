"""What the labels say of a box: that it is background, that it is badly placed, or nothing at all."""

import torch
from torch import Tensor

from ..boxes import box_iou, with_aspect
from ..data.labels import Labels

_MATCH = 0.5  # The IoU from which a box is on a person, even within an ignored region.
_MISPLACED = 0.4  # Below a match, so that near misses are not taught as background.
_NEAR = 0.3  # The IoU from which a box is taken to be on a labelled person, not on a neighbour.
_INSIDE = 0.4  # The share of a box, or of the smaller of two, from which it lies in the other.
_WITHIN = 0.7  # That from which it shows little but the other.
_WRONG_SIZE = 1.3  # A box nearer to its person's height may be on an unlabelled neighbour.
_WHOLE_FOR_PART = 0.6, 3.5  # The heights of a box that may match a person, for that of a part.
_UPRIGHT = 0.18, 0.68  # Width for height.
_LEGIBLE = 44  # Pixels of height.


def people_of(labels: Labels, aspect: float) -> Tensor:
    """The boxes that are not ignored, in a window's shape."""
    return with_aspect(labels.boxes[~labels.ignore].float(), aspect)


def _in_ignored(boxes: Tensor, labels: Labels, share: float, but: Tensor | None = None) -> Tensor:
    regions = labels.boxes[labels.ignore if but is None else labels.ignore & ~but]
    return (box_iou(boxes, regions.float(), "first") >= share).any(1)


def _height_ratios(boxes: Tensor, others: Tensor) -> Tensor:
    return (boxes[:, 3:] - boxes[:, 1:2]) / (others[:, 3] - others[:, 1])


def _may_complete(boxes: Tensor, parts: Tensor) -> Tensor:
    """Whether each box could be the whole of someone of whom a part is seen. A far smaller one cannot."""
    ratio = _height_ratios(boxes, parts)
    could_fit = (ratio > _WHOLE_FOR_PART[0]) & (ratio < _WHOLE_FOR_PART[1])
    return ((box_iou(boxes, parts, "smaller") > _INSIDE) & could_fit).any(1)


def _on_part(boxes: Tensor, people: Tensor) -> Tensor:
    """Whether each box is on a part of a person, or far too large for one."""
    ratio = _height_ratios(boxes, people)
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
    known = ~_in_ignored(boxes, labels, _INSIDE, but=labels.is_truncated)
    parts = labels.boxes[labels.ignore & labels.is_truncated].float()
    # A box on the legs or the trunk of a labelled person is wrong, whoever may stand behind them.
    is_smaller = _height_ratios(boxes, people) < 1 / _WRONG_SIZE
    is_within = ((box_iou(boxes, people, "first") > _WITHIN) & is_smaller).any(1)
    is_within &= (box_iou(boxes, with_aspect(parts, aspect)) < _MATCH).all(1)
    known &= is_within | ~_may_complete(boxes, parts)
    if not is_complete:
        known &= (iou > _NEAR).any(1) | _on_part(boxes, people)
    return known | (iou > _MATCH).any(1)


def is_upright(boxes: Tensor) -> Tensor:
    """`(N,)`: which boxes have the shape of someone standing or walking, and are large enough to tell."""
    width, height = (boxes[:, 2:] - boxes[:, :2]).unbind(1)
    return (width > _UPRIGHT[0] * height) & (width < _UPRIGHT[1] * height) & (height >= _LEGIBLE)


def share_in_view(boxes: Tensor, picture: Tensor) -> Tensor:
    """`(N,)`: how much of each box lies in a picture `(3, H, W)`."""
    _, height, width = picture.shape
    return box_iou(boxes, boxes.new_tensor([[0, 0, width, height]]), "first")[:, 0]
