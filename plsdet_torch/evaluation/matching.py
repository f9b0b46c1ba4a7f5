"""Greedy matching of one frame's detections to its truth."""

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from ..boxes import box_iou
from ..data.labels import Labels

HIT, FALSE_POSITIVE, IGNORED = 1, 0, -1


def match(boxes: Tensor, truth: Labels, overlap: float) -> NDArray:
    """The outcome of each detection, these being given best first.

    Each takes the free person of greatest IoU (the later of equals). Failing that it is ignored if
    enough of its own area lies in one ignored box, which can absorb any number.
    """
    absorbed = (box_iou(boxes, truth.boxes[truth.ignore], "first") >= overlap).any(1).numpy()
    outcomes = np.where(absorbed, IGNORED, FALSE_POSITIVE)
    iou = box_iou(boxes, truth.boxes[~truth.ignore].flip(0)).numpy()
    for detection in np.flatnonzero((iou >= overlap).any(1)):
        person = iou[detection].argmax()
        if iou[detection, person] >= overlap:
            outcomes[detection], iou[:, person] = HIT, -1
    return outcomes
