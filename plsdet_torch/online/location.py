"""The location regression: moving windows onto their person, so that more of them can be suppressed."""

import torch
from torch import Tensor

from ..boxes import BoxCoder, box_iou
from ..kernels.nms import keep_greedily

# The paper's (Δx, Δy, Δw, Δh), divided by each box's size so that scales agree.
BOX_CODER = BoxCoder(log_sizes=False)
ENOUGH_PAIRS = 20  # Below this many samples nothing is suppressed.
_APART = 0.6  # The share of the smaller that two certain people's windows may have in common.
_COVERED = 0.85  # The share from which another window belongs to such a person.
_MOST_SETTLED = 64  # Windows; any beyond these merely save no time.
_MOST_TEACHERS = 128  # Detections learned from in a frame: more than a buffer has room for.
_MATCH = 0.5  # The IoU from which a window counts as being on a detection.
_MOST_CHANGE = 0.5  # Of a box's size; a wild prediction must not turn a box inside out.


def corrected(boxes: Tensor, deltas: Tensor) -> Tensor:
    """Boxes moved by the deltas that the regression predicts."""
    return BOX_CODER.decode(boxes, deltas.clamp(-_MOST_CHANGE, _MOST_CHANGE))


def nearest_detections(boxes: Tensor, detections: Tensor, real: Tensor) -> tuple[Tensor, Tensor]:
    """For each box, the `real` detection that it overlaps most, and whether that is enough."""
    real, chosen = real.float().topk(min(_MOST_TEACHERS, len(real)))
    best, index = (box_iou(boxes, detections[chosen]) * real).max(1)
    return detections[chosen[index]], best >= _MATCH


def thin_out(
    boxes: Tensor, scores: Tensor, valid: Tensor, certain: Tensor, overlap: float, rounds: int
) -> Tensor:
    """Suppress, then do so again among the leftovers, so that each person keeps several windows.

    A person with a `certain` window will be found anyway, so takes no part in the later rounds. Nor
    do windows on a part of them, or around them, take part in any: the final suppression drops those.
    """
    order = scores.argsort(descending=True, stable=True)
    boxes = boxes[order]
    eligible = valid[order]
    leading = keep_greedily(boxes[None], (eligible & certain[order])[None], _APART, "smaller")[0]
    settled, leaders = leading.float().topk(min(_MOST_SETTLED, len(leading)))
    covered = (box_iou(boxes, boxes[leaders], "smaller") * settled > _COVERED).any(1)
    eligible &= ~covered | (box_iou(boxes, boxes[leaders]) * settled > _MATCH).any(1)
    kept = keep_greedily(boxes[None], eligible[None], overlap, "union")[0]
    eligible &= ~covered
    for _ in range(rounds - 1):
        kept |= keep_greedily(boxes[None], (eligible & ~kept)[None], overlap, "union")[0]
    return torch.empty_like(kept).scatter_(0, order, kept)
