"""Greedy matching of one frame's detections to its truth."""

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from ..boxes import Detections, box_iou
from ..data.labels import Labels

HIT = 1
FALSE_POSITIVE = 0
IGNORED = -1
_AT_ONCE = 256  # Detections whose overlaps are held, so that a crowd's memory is not its square.


def is_blank(labels: Labels, found: Detections) -> bool:
    """Whether a frame has nothing to match."""
    return not labels.boxes.shape[0] and not len(found)


def best_scores(people: Tensor, found: Detections, overlap: float) -> list[float]:
    """For each box, the best score of the detections that overlap it enough; -inf if none does."""
    scores = found.scores.numpy()
    covers = (box_iou(some, found.boxes).numpy() >= overlap for some in people.split(_AT_ONCE))
    best = [np.where(some, scores, -np.inf).max(1, initial=-np.inf) for some in covers]
    return np.concatenate(best).tolist()


def match(boxes: Tensor, truth: Labels, overlap: float) -> NDArray:
    """The outcome of each detection, these being given best first.

    Each takes the free person of greatest IoU (the later of equals). Failing that it is ignored if
    enough of its own area lies in one ignored box, which can absorb any number.
    """
    regions = truth.boxes[truth.ignore]
    people = truth.boxes[~truth.ignore].flip(0)
    is_free = np.ones(len(people), bool)
    outcomes = np.full(len(boxes), FALSE_POSITIVE)
    for start in range(0, len(boxes), _AT_ONCE):
        some = boxes[start : start + _AT_ONCE]
        if len(regions):
            absorbed = (box_iou(some, regions, "first") >= overlap).any(1).numpy()
            outcomes[start + np.flatnonzero(absorbed)] = IGNORED
        iou = box_iou(some, people).numpy()
        for detection in np.flatnonzero((iou >= overlap).any(1)):
            free = iou[detection] * is_free
            person = free.argmax()
            if free[person] >= overlap:
                outcomes[start + detection] = HIT
                is_free[person] = False
    return outcomes
