"""Cutting training windows out of images."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from ..features import axes
from ..features.geometry import Window
from ..kernels.resample import resample


@dataclass(frozen=True)
class Cropper:
    """Cuts a `window` with `margin` pixels on every side, from an image as `convert` gives it."""

    window: Window
    margin: int
    convert: Callable[[Tensor], Tensor]
    device: torch.device

    def cut(self, pixels: Tensor, boxes: Tensor, extra: int = 0) -> Tensor:
        """`(N, 3, h, w)` crops of a `(3, H, W)` image, scaled so that each box is the person.

        Only a box's centre and height matter, and past the image's edge its pixels are repeated.
        `extra` widens the margin.
        """
        image, crops = self.convert(pixels[None].to(self.device)), []
        size = [
            side + 2 * (self.margin + extra) for side in (self.window.height, self.window.width)
        ]
        for left, top, right, bottom in boxes.tolist():
            step, centre = (
                (bottom - top) / self.window.person_height,
                ((top + bottom) / 2, (left + right) / 2),
            )
            rows, columns = (
                axes.resizing(length, side, middle - side * step / 2, side * step)
                for length, side, middle in zip(image.shape[2:], size, centre, strict=True)
            )
            crops.append(resample(image, rows, columns))
        return torch.cat(crops)


def shifted(crops: Tensor, extra: int, shifts: list[tuple[int, int]]) -> Tensor:
    """`(N, shifts, 3, h, w)`: crops that were cut with `extra` pixels to spare, at each (y, x) shift."""
    height, width = crops.shape[2] - 2 * extra, crops.shape[3] - 2 * extra
    return torch.stack(
        [crops.narrow(2, extra + y, height).narrow(3, extra + x, width) for y, x in shifts], 1
    )
