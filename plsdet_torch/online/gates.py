"""Which windows a response regression lets through (Algorithm 2 of the online-regression paper).

The paper passes only predictions above the threshold. A gate that passes nothing then learns nothing,
and stays shut for good after an empty opening or a cut. So each gate here also has a floor: windows
that it passes whatever it predicts.
"""

import math

import torch
from torch import Tensor

from ..boxes import nms_mask
from .ring import RingRegression

_ENOUGH = 50  # Samples below which a gate stays open.
_SEPARATION = 0.3  # The IoU above which two windows of a floor count as the same place.


def is_trained(regression: RingRegression, enough: int = _ENOUGH) -> Tensor:
    """A scalar: whether a regression has seen enough to be obeyed."""
    return regression.informative & (regression.count >= min(enough, regression.capacity))


def first_gate(
    regression: RingRegression, predicted: Tensor, threshold: float, floor: int
) -> Tensor:
    """Which of all windows pass: those predicted to reach `threshold`, and the best `floor`."""
    passes = (predicted >= threshold) | ~is_trained(regression)
    return passes.index_fill_(0, predicted.topk(floor, sorted=False).indices, True)


def _best_places(boxes: Tensor, scores: Tensor, valid: Tensor, count: int) -> Tensor:
    apart = nms_mask(boxes, scores, valid, _SEPARATION)
    best = scores.masked_fill(~apart, -math.inf).topk(min(count, len(scores))).indices
    return torch.zeros_like(valid).index_fill_(0, best, True) & apart


def later_gate(
    regression: RingRegression,
    predicted: Tensor,
    threshold: float,
    floor: int,
    boxes: Tensor,
    earlier_scores: Tensor,
    valid: Tensor,
) -> Tensor:
    """Which `valid` windows pass. Half of the floor does not depend on what has been learned."""
    passes = (predicted >= threshold) | ~is_trained(regression)
    for scores in (predicted, earlier_scores) if floor else ():
        passes |= _best_places(boxes, scores, valid, floor)
    return passes & valid
