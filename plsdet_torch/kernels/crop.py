"""Cutting regions of any size and place out of images, at one output size."""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..backend.dispatch import Op, cpu_inline, cpu_kernel, triton_backend
from ..backend.memory import empty_like
from .lanes import LANES
from .resample import ROUNDING, Band, box_filter, map_planes, resample


def _crop_torch(images: Tensor, regions: Tensor, size: tuple[int, int]) -> Tensor:
    """`(B, K, 3, *size)` from uint8 `(B, 3, H, W)` and `xyxy` regions `(B, K, 4)`."""
    out = images.new_empty(*regions.shape[:2], images.shape[1], *size)
    for image, own, targets in zip(images, regions.tolist(), out, strict=True):
        for (left, top, right, bottom), target in zip(own, targets, strict=True):
            rows = box_filter(image.shape[1], size[0], top, bottom - top)
            target.copy_(
                resample(
                    image[None], rows, box_filter(image.shape[2], size[1], left, right - left)
                )[0]
            )
    return out


@cpu_inline
def _box_band(length: int, size: int, start: float, extent: float, group: int) -> Band:
    """`box_filter`, straight into the banded form that `map_planes` reads."""
    step = extent / size
    support = max(step, 1.0)
    run, groups = min(math.ceil(step * (group - 1) + support) + 1, length), -(-size // group)
    starts, weights = np.empty(groups, np.int64), np.zeros((groups, run, group), np.float32)
    for output in range(size):
        block, lane = divmod(output, group)
        low = start + (output + 0.5) * step - support / 2
        if lane == 0:
            starts[block] = min(max(math.floor(low), 0), length - run)
        for index in range(math.floor(low), math.ceil(low + support)):
            tap = min(max(index - starts[block], 0), run - 1)
            weights[block, tap, lane] += (min(index + 1, low + support) - max(index, low)) / support
    return starts, weights


@cpu_kernel
def _crop_image(image: NDArray, regions: NDArray, out: NDArray) -> None:
    for index in range(len(regions)):
        left, top, right, bottom = regions[index]
        rows = _box_band(image.shape[1], out.shape[2], top, bottom - top, 1)
        columns = _box_band(image.shape[2], out.shape[3], left, right - left, LANES)
        map_planes(image, rows, columns, 1.0, ROUNDING, out[index])


def _crop_numba(images: Tensor, regions: Tensor, size: tuple[int, int]) -> Tensor:
    places = regions.numpy().astype(np.float64)
    if not (np.isfinite(places).all() and (places[..., 2:] > places[..., :2]).all()):
        raise ValueError("a region to crop is empty or not finite")
    out = empty_like(images, *regions.shape[:2], images.shape[1], *size, dtype=torch.uint8)
    for image, own, target in zip(images.contiguous().numpy(), places, out.numpy(), strict=True):
        _crop_image(image, own, target)
    return out


crop_regions = Op(_crop_torch, cpu=_crop_numba, cuda=triton_backend("crop", "crop_regions"))
