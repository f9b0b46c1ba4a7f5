"""Where people were in the last frame, which says more of single windows than a regression can."""

import math

import torch
from torch import Tensor

from ..boxes import Detections, box_iou

_CAPACITY = 64  # People; those who score lowest are left out.
_NEAR = 0.75  # The IoU with a person's last box from which a window follows them.


class Trail:
    """The last frame's people, in buffers that are allocated once."""

    def __init__(self, device: torch.device) -> None:
        # An unused slot has an empty box, which overlaps nothing.
        self._boxes = torch.zeros(_CAPACITY, 4, dtype=torch.float32, device=device)

    def update(self, found: Detections, people: Tensor, complete: Tensor) -> None:
        """Remember the detections that `people` marks, if the scalar `complete` is true."""
        scores = found.scores.where(people, -math.inf)
        best = scores.topk(min(_CAPACITY, len(found))).indices
        boxes = torch.zeros_like(self._boxes)
        boxes[: len(best)] = found.boxes[best] * people[best, None]
        self._boxes.copy_(boxes.where(complete, self._boxes))

    @property
    def people(self) -> tuple[Tensor, Tensor]:
        """The boxes, and which of them are in use."""
        return self._boxes, self._boxes[:, 3] > self._boxes[:, 1]

    def near(self, boxes: Tensor) -> Tensor:
        """`(people, N)`: which boxes are near each one's last."""
        return box_iou(self._boxes, boxes) > _NEAR


def best_of_each(groups: Tensor, scores: Tensor, count: int) -> Tensor:
    """`(N,)`: marks the `count` best windows in each row of `groups` `(people, N)`."""
    best = scores.where(groups, -math.inf).topk(min(count, len(scores)), 1).indices
    return (torch.zeros_like(groups).scatter_(1, best, True) & groups).any(0)
