"""Cutting training windows out of images."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ..features.geometry import Window
from ..kernels.crop import crop_regions
from ..kernels.layout import planar


@dataclass(frozen=True)
class Cropper:
    """Cuts a `window` with `margin` pixels on every side."""

    window: Window
    margin: int
    device: torch.device

    def cut(
        self, pixels: Tensor, boxes: Tensor, extra: int = 0, stretch: Tensor | float = 1.0
    ) -> Tensor:
        """uint8 `(N, 3, h, w)` crops of a `(3, H, W)` image, scaled so that each box is the person.

        Past the image's edge its pixels are repeated. `extra` widens the margin, and `stretch`
        `(N,)` the region that is squeezed into the crop's width.
        """
        margin = self.margin + extra
        regions = self.window.around(boxes.float(), margin, stretch).to(self.device)
        size = self.window.height + 2 * margin, self.window.width + 2 * margin
        return crop_regions(planar(pixels[None].to(self.device)), regions[None], size)[0]
