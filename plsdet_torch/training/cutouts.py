"""People who are cut out of their pictures, to be pasted into others."""

from collections.abc import Iterable

import torch
from torch import Tensor
from torch.nn import functional

from ..boxes import box_iou
from ..data.labels import Labels
from ..kernels.crop import crop_regions
from .augmentation import silhouette
from .loading import LabelledFrame
from .matching import share_in_view

_HEIGHT = 128  # Rows that are kept of a person.
_MIN_HEIGHT = 70  # Smaller people would be blurred beside most others.
_MAX_COVERED = 0.15  # Of a box, by another. More would bring a part of that person along.
_FILL = 0.3, 0.8  # The share of a box that a believable outline takes up.
_SHARPNESS = 4.0


def outlines_of(labels: Labels) -> Tensor:
    """`(N, h, w)` from 0 to 1: each person's shape within their box, or else the usual shape."""
    if labels.outlines is not None:
        return labels.outlines / 255
    y = torch.linspace(-0.5, 0.5, 48)[:, None]
    return silhouette(torch.linspace(-0.2, 0.2, 20), y).expand(len(labels.boxes), -1, -1)


def opacity(outline: Tensor, size: tuple[int, int]) -> Tensor:
    """`(1, *size)`: an outline enlarged, with a crisp edge."""
    enlarged = functional.interpolate(outline[None, None], size, mode="bilinear")[0]
    return enlarged.sub_(0.5).mul_(_SHARPNESS).add_(0.5).clamp_(0, 1)


def cut_out(frames: Iterable[LabelledFrame]) -> list[Tensor]:
    """uint8 RGBA `(4, h, w)` of each large person who stands clear of all others, filling their box."""
    cutouts = []
    for frame, labels, _ in frames:
        boxes = labels.boxes
        outlines = outlines_of(labels)
        fill = outlines.mean((1, 2))
        is_person = ~labels.ignore | labels.is_truncated
        covered = (box_iou(boxes, boxes, "first") * is_person).fill_diagonal_(0).amax(1)
        in_view = share_in_view(boxes, frame.pixels)
        is_fit = ~labels.ignore & (labels.heights >= _MIN_HEIGHT) & (covered < _MAX_COVERED)
        is_fit &= (fill > _FILL[0]) & (fill < _FILL[1]) & (in_view * labels.visibility > 0.95)
        for box, outline in zip(boxes[is_fit], outlines[is_fit], strict=True):
            across, down = (box[2:] - box[:2]).tolist()
            size = _HEIGHT, max(round(_HEIGHT * across / down), 2)
            colours = crop_regions(frame.pixels[None], box[None, None], size)[0, 0]
            cutouts.append(torch.cat([colours, (255 * opacity(outline, size)).byte()]))
    return cutouts
