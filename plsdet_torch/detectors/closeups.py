"""Looking at single boxes, each in a crop of its own."""

from collections.abc import Callable

import torch
from torch import Tensor

from ..features.geometry import Window
from ..kernels.crop import crop_regions
from ..kernels.dispatch import takes_cuda_path
from ..kernels.luv import rgb_to_luv
from ..kernels.threads import parallel_map

OFFSETS = 3  # A box's error in x, in y and in log height.
_CPU_BOXES = 24  # Described at a time: few enough to stay in the cache.


def box_offsets(boxes: Tensor, people: Tensor) -> Tensor:
    """`(N, 3)`: from each box's centre to its person's, in box heights, and the log ratio of heights."""
    height = boxes[:, 3:] - boxes[:, 1:2]
    shift = (people[:, :2] + people[:, 2:] - boxes[:, :2] - boxes[:, 2:]) / 2
    return torch.cat([shift / height, ((people[:, 3:] - people[:, 1:2]) / height).log()], 1)


def moved(boxes: Tensor, offsets: Tensor) -> Tensor:
    """`(..., 4)` boxes after `box_offsets`."""
    size = boxes[..., 2:] - boxes[..., :2]
    centre = boxes[..., :2] + size / 2 + offsets[..., :2] * size[..., 1:]
    half = size / 2 * offsets[..., 2:].exp()
    return torch.cat([centre - half, centre + half], -1)


def inspect(
    images: Tensor, boxes: Tensor, window: Window, margin: int, examine: Callable[[Tensor], Tensor]
) -> tuple[Tensor, Tensor]:
    """For boxes `(B, K, 4)` in images `(B, 3, H, W)`: the corrected boxes, and scores `(B, K)`.

    `examine` takes LUV crops of the window with `margin` pixels on every side, and gives `(N, 4)`: a
    score and the offsets.
    """
    size = window.height + 2 * margin, window.width + 2 * margin

    def look(regions: Tensor) -> Tensor:
        crops = crop_regions(images, regions, size).flatten(0, 1)
        return examine(rgb_to_luv(crops)).unflatten(0, regions.shape[:2])

    if not boxes.numel():
        return boxes, boxes[..., 0]
    regions = window.around(boxes, margin)
    steps = [regions] if takes_cuda_path(images.device) else regions.split(_CPU_BOXES, 1)
    outputs = torch.cat(parallel_map(look, steps, images.device), 1)
    return moved(boxes, outputs[..., 1:]), outputs[..., 0]
