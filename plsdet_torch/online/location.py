"""The location regression: moving windows onto their person, so that more of them can be suppressed."""

import torch
from torch import Tensor

from ..boxes import box_iou, nms_mask

ENOUGH_PAIRS = 20  # Below this many samples nothing is suppressed.
_ROUNDS_FOR_ALL = 2
_MOST_SETTLED = 64  # Windows; any beyond these merely save no time.
_MOST_TEACHERS = 128  # Detections learned from in a frame: more than a buffer has room for.
_MATCH = 0.5  # The IoU from which a window counts as being on a detection.
_MOST_CHANGE = 0.5  # Of a box's size; a wild prediction must not turn a box inside out.


def _centres_and_sizes(boxes: Tensor) -> tuple[Tensor, Tensor]:
    return (boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]


def offsets(boxes: Tensor, targets: Tensor) -> Tensor:
    """`(N, 4)`: the paper's (Δx, Δy, Δw, Δh), divided by each box's size so that scales agree."""
    (centre, size), (target_centre, target_size) = (
        _centres_and_sizes(boxes),
        _centres_and_sizes(targets),
    )
    return torch.cat([(target_centre - centre) / size, (target_size - size) / size], 1)


def corrected(boxes: Tensor, predicted: Tensor) -> Tensor:
    """Boxes moved by predicted `offsets`."""
    (centre, size), change = _centres_and_sizes(boxes), predicted.clamp(-_MOST_CHANGE, _MOST_CHANGE)
    centre, half = centre + change[:, :2] * size, size * (1 + change[:, 2:]) / 2
    return torch.cat([centre - half, centre + half], 1)


def nearest_detections(boxes: Tensor, detections: Tensor, real: Tensor) -> tuple[Tensor, Tensor]:
    """For each box, the `real` detection that it overlaps most, and whether that is enough."""
    real, chosen = real.float().topk(min(_MOST_TEACHERS, len(real)))
    best, index = (box_iou(boxes, detections[chosen]) * real).max(1)
    return detections[chosen[index]], best >= _MATCH


def thin_out(
    boxes: Tensor, scores: Tensor, valid: Tensor, certain: Tensor, overlap: float, rounds: int
) -> Tensor:
    """Suppress, then do so again among the leftovers, so that each person keeps several windows.

    A person with a `certain` window will be found anyway, so takes no part in the later rounds.
    """
    kept = torch.zeros_like(valid)
    for number in range(rounds):
        if number == _ROUNDS_FOR_ALL:
            settled, leaders = (kept & certain).float().topk(min(_MOST_SETTLED, len(kept)))
            valid = valid & ~(box_iou(boxes, boxes[leaders]) * settled > overlap).any(1)
        kept |= nms_mask(boxes, scores, valid & ~kept, overlap)
    return kept
