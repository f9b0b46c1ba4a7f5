"""Boxes, which are zero-based `xyxy` everywhere inside the package."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import torch
from torch import Tensor

from .errors import require
from .kernels.nms import box_iou, keep_greedily

__all__ = [
    "NMS",
    "BoxCoder",
    "Detections",
    "PaddedDetections",
    "box_iou",
    "from_xywh",
    "nms_mask",
    "to_xywh",
    "with_aspect",
]


@dataclass(frozen=True, eq=False)
class Detections:
    """The people in one image: `boxes` `(N, 4)` and `scores` `(N,)`. Detectors give the best first.

    Tracks also have `ids`, int64 `(N,)`, which count from 1.
    """

    boxes: Tensor
    scores: Tensor
    ids: Tensor | None = None

    def __post_init__(self) -> None:
        if self.scores.ndim != 1 or self.boxes.shape != (*self.scores.shape, 4):
            shapes = f"{tuple(self.boxes.shape)} and {tuple(self.scores.shape)}"
            raise ValueError(f"expected boxes (N, 4) and scores (N,), got {shapes}")
        if self.ids is not None and self.ids.shape != self.scores.shape:
            raise ValueError(f"expected ids ({len(self)},), got {tuple(self.ids.shape)}")

    @classmethod
    def empty(cls, device: torch.device | None = None) -> Detections:
        """No people."""
        boxes = torch.empty(0, 4, dtype=torch.float32, device=device)
        return cls(boxes, boxes.new_empty(0))

    @classmethod
    def join(cls, parts: Sequence[Detections]) -> Detections:
        """All of the parts, in order. Either all that have boxes have ids, or none does."""
        boxes = torch.cat([part.boxes for part in parts])
        scores = torch.cat([part.scores for part in parts])
        ids = [part.ids for part in parts if part.ids is not None]
        return cls(boxes, scores, torch.cat(ids) if ids else None)

    def __len__(self) -> int:
        return self.scores.shape[0]

    def __getitem__(self, index: int | slice | Tensor) -> Detections:
        ids = None if self.ids is None else self.ids[index].reshape(-1)
        return Detections(self.boxes[index].reshape(-1, 4), self.scores[index].reshape(-1), ids)

    def to(self, device: torch.device | str) -> Detections:
        """The same detections on another device."""
        ids = None if self.ids is None else self.ids.to(device)
        return Detections(self.boxes.to(device), self.scores.to(device), ids)

    def best_first(self) -> Detections:
        """Sorted by falling score; equal scores keep their order."""
        return self[self.scores.argsort(descending=True, stable=True)]


class PaddedDetections(NamedTuple):
    """A batch's `boxes` `(B, K, 4)` and `scores` `(B, K)`. Unused slots score -inf."""

    boxes: Tensor
    scores: Tensor

    @classmethod
    def empty(cls, images: Tensor) -> PaddedDetections:
        """No people in any of a batch's images."""
        boxes = images.new_empty(len(images), 0, 4, dtype=torch.float32)
        return cls(boxes, boxes[..., 0])

    @property
    def valid(self) -> Tensor:
        """`(B, K)`: which slots are used."""
        return self.scores > -math.inf

    def take(self, slots: Tensor) -> PaddedDetections:
        """Each image's `slots` `(B, M)`."""
        boxes = self.boxes.gather(1, slots[..., None].expand(-1, -1, 4))
        return PaddedDetections(boxes, self.scores.gather(1, slots))

    def where(self, keep: Tensor) -> PaddedDetections:
        """The same, with only the slots that `keep` `(B, K)` marks still in use."""
        return PaddedDetections(self.boxes, self.scores.where(keep, -math.inf))

    def best_first(self) -> PaddedDetections:
        """Each image's slots by falling score; equal scores keep their order."""
        return self.take(self.scores.argsort(dim=1, descending=True, stable=True))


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
        require(0 <= self.overlap <= 1, f"overlap must be from 0 to 1, not {self.overlap}")

    def __call__(self, found: PaddedDetections, threshold: float = -math.inf) -> PaddedDetections:
        """The boxes that remain and score at least `threshold`, best first, among unused slots."""
        found = found.best_first()
        # A box is only ever removed by a better one, so filtering first changes nothing.
        valid = found.scores >= threshold if threshold > -math.inf else found.valid
        return found.where(keep_greedily(found.boxes.detach(), valid, self.overlap, self.over))

    def apply(self, found: Detections) -> Detections:
        """The boxes of one image that remain, best first."""
        keep = nms_mask(found.boxes, found.scores, ~found.scores.isnan(), self.overlap, self.over)
        return found[keep].best_first()


def nms_mask(
    boxes: Tensor,
    scores: Tensor,
    valid: Tensor,
    overlap: float,
    over: Literal["union", "smaller"] = "union",
) -> Tensor:
    """Which `valid` boxes survive greedy suppression, for `([B,] N, 4)` boxes in any order.

    Unlike torchvision's `nms`, it is batched, has static shapes and does not wait for a GPU.
    """
    if boxes.ndim == 2:
        return nms_mask(boxes[None], scores[None], valid[None], overlap, over)[0]
    order = scores.argsort(dim=1, descending=True, stable=True)
    ranked = boxes.detach().gather(1, order[..., None].expand(-1, -1, 4))
    kept = keep_greedily(ranked, valid.gather(1, order), overlap, over)
    return torch.empty_like(kept).scatter_(1, order, kept)


def _centres_and_sizes(boxes: Tensor) -> tuple[Tensor, Tensor]:
    corners, opposites = boxes.split(2, -1)
    return corners.lerp(opposites, 0.5), opposites - corners


@dataclass(frozen=True)
class BoxCoder:
    """Says where a target is, seen from a box: `(dx, dy, dw, dh)`, in units of the box's sides.

    Args:
        log_sizes: `dw` and `dh` are logarithms of the sides' ratios, as in R-CNN. Otherwise they are
            differences, as in the online-regression paper.
    """

    log_sizes: bool = True

    def encode(self, boxes: Tensor, targets: Tensor) -> Tensor:
        """The `(..., 4)` deltas from each box to its target."""
        centre, size = _centres_and_sizes(boxes)
        target_centre, target_size = _centres_and_sizes(targets)
        ratio = target_size / size
        growth = ratio.log() if self.log_sizes else ratio - 1
        return torch.cat([(target_centre - centre) / size, growth], -1)

    def decode(self, boxes: Tensor, deltas: Tensor) -> Tensor:
        """The `(..., 4)` targets that `encode` would give these deltas for."""
        centre, size = _centres_and_sizes(boxes)
        shift, growth = deltas.split(2, -1)
        centre = centre.addcmul(shift, size)
        size = size * (growth.exp() if self.log_sizes else growth + 1)
        return torch.cat([centre.sub(size, alpha=0.5), centre.add(size, alpha=0.5)], -1)


def from_xywh(boxes: Tensor) -> Tensor:
    """Left, top, width and height to corners."""
    return torch.cat([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]], 1)


def to_xywh(boxes: Tensor) -> Tensor:
    """Corners to left, top, width and height."""
    return torch.cat([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]], 1)


def with_aspect(boxes: Tensor, aspect: float) -> Tensor:
    """Boxes with the same centres and heights, and `aspect` times as wide as they are high."""
    left, top, right, bottom = boxes.unbind(-1)
    centre = (left + right) / 2
    half_width = (bottom - top) * aspect / 2
    return torch.stack([centre - half_width, top, centre + half_width, bottom], -1)
