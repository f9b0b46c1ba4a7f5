"""Boxes, which are zero-based `xyxy` everywhere inside the package."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from .kernels.nms import box_iou, keep_greedily

__all__ = [
    "NMS",
    "Detections",
    "box_iou",
    "from_xywh",
    "nms_mask",
    "to_xywh",
    "with_aspect",
]


@dataclass(frozen=True, eq=False)
class Detections:
    """The people in one image: `boxes` `(N, 4)` and `scores` `(N,)`. Detectors give the best first."""

    boxes: Tensor
    scores: Tensor

    def __post_init__(self) -> None:
        if self.scores.ndim != 1 or self.boxes.shape != (len(self.scores), 4):
            shapes = f"{tuple(self.boxes.shape)} and {tuple(self.scores.shape)}"
            raise ValueError(f"expected boxes (N, 4) and scores (N,), got {shapes}")

    @classmethod
    def empty(cls, device: torch.device | None = None) -> "Detections":
        """No people."""
        boxes = torch.empty(0, 4, dtype=torch.float32, device=device)
        return cls(boxes, boxes.new_empty(0))

    @classmethod
    def join(cls, parts: Sequence["Detections"]) -> "Detections":
        """All of the parts, in order."""
        return cls(
            torch.cat([part.boxes for part in parts]), torch.cat([part.scores for part in parts])
        )

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, index: int | slice | Tensor) -> "Detections":
        return Detections(self.boxes[index].reshape(-1, 4), self.scores[index].reshape(-1))

    def to(self, device: torch.device | str) -> "Detections":
        """The same detections on another device."""
        return Detections(self.boxes.to(device), self.scores.to(device))

    def best_first(self) -> "Detections":
        """Sorted by falling score; equal scores keep their order."""
        return self[self.scores.argsort(descending=True, stable=True)]


@dataclass(frozen=True)
class NMS:
    """Greedy non-maximum suppression.

    Args:
        overlap: A box is removed when it overlaps a better, kept box by more than this.
        over: What the intersection is divided by: the union, or the smaller box's area.
    """

    overlap: float = 0.65
    over: Literal["union", "smaller"] = "smaller"

    def __post_init__(self) -> None:
        if not 0 <= self.overlap <= 1:
            raise ValueError(f"overlap must be from 0 to 1, not {self.overlap}")

    def apply(self, found: Detections) -> Detections:
        """The boxes that remain, best first."""
        return found[self.keep(found.boxes, found.scores, ~found.scores.isnan())].best_first()

    def keep(self, boxes: Tensor, scores: Tensor, valid: Tensor) -> Tensor:
        """See `nms_mask`."""
        return nms_mask(boxes, scores, valid, self.overlap, self.over)


def nms_mask(
    boxes: Tensor,
    scores: Tensor,
    valid: Tensor,
    overlap: float,
    over: Literal["union", "smaller"] = "union",
) -> Tensor:
    """Which `valid` boxes survive greedy suppression, for `([B,] N, 4)` boxes in any order."""
    if boxes.ndim == 2:
        return nms_mask(boxes[None], scores[None], valid[None], overlap, over)[0]
    order = scores.argsort(dim=1, descending=True, stable=True)
    kept = keep_greedily(
        boxes.take_along_dim(order[..., None], 1), valid.gather(1, order), overlap, over
    )
    return torch.zeros_like(kept).scatter_(1, order, kept)


def from_xywh(boxes: Tensor) -> Tensor:
    """Left, top, width and height to corners."""
    return torch.cat([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]], 1)


def to_xywh(boxes: Tensor) -> Tensor:
    """Corners to left, top, width and height."""
    return torch.cat([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]], 1)


def with_aspect(boxes: Tensor, aspect: float) -> Tensor:
    """Boxes with the same centres and heights, and `aspect` times as wide as they are high."""
    left, top, right, bottom = boxes.unbind(1)
    centre, half = (left + right) / 2, (bottom - top) * aspect / 2
    return torch.stack([centre - half, top, centre + half, bottom], 1)
