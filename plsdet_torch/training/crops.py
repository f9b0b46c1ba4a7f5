"""Cutting training windows out of images."""

import torch
from torch import Tensor

from ..features import axes
from ..features.extractor import CROP_MARGIN
from ..features.geometry import Window
from ..kernels.resample import resample


def cut_crops(luv: Tensor, boxes: Tensor, window: Window, extra: int = 0) -> Tensor:
    """`(N, 3, h, w)` crops of a LUV image `(1, 3, H, W)`, scaled so that each box is the person.

    A crop is the window with `CROP_MARGIN + extra` pixels on every side. Only a box's centre and
    height matter, and past the image's edge its pixels are repeated.
    """
    size = [side + 2 * (CROP_MARGIN + extra) for side in (window.height, window.width)]
    crops = [luv.new_empty(0, 3, *size)]
    for left, top, right, bottom in boxes.tolist():
        step, centre = (bottom - top) / window.person_height, ((top + bottom) / 2, (left + right) / 2)
        rows, columns = (
            axes.resizing(length, side, middle - side * step / 2, side * step)
            for length, side, middle in zip(luv.shape[2:], size, centre, strict=True)
        )
        crops.append(resample(luv, rows, columns))
    return torch.cat(crops)


def shifted(crops: Tensor, extra: int, shifts: list[tuple[int, int]]) -> Tensor:
    """`(N, shifts, 3, h, w)`: crops that were cut with `extra` pixels to spare, at each (y, x) shift."""
    height, width = crops.shape[2] - 2 * extra, crops.shape[3] - 2 * extra
    return torch.stack([crops.narrow(2, extra + y, height).narrow(3, extra + x, width) for y, x in shifts], 1)
