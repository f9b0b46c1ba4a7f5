"""Hue, saturation and value, each quantised to 16 levels."""

import math

import torch
from numpy.typing import NDArray
from torch import Tensor

from ..backend.dispatch import Op, cpu_kernel, triton_backend
from ..backend.memory import empty_like
from .lanes import LANES, load, store, where

LEVELS = 16
NUDGE = 2e-4  # Many colours lie exactly on a boundary; this puts them above it on every device.


def _levels_torch(image: Tensor) -> Tensor:
    """uint8 RGB `(3, H, W)` to uint8 levels of the same shape."""
    from kornia.color import rgb_to_hsv  # Slow to import.

    hue, saturation, value = rgb_to_hsv(image / 255).unbind()
    shares = torch.stack([hue / (2 * math.pi), saturation, value])
    return (shares * LEVELS + NUDGE).clamp_max(LEVELS - 1).to(torch.uint8)


@cpu_kernel
def _quantise(rgb: NDArray, out: NDArray) -> None:
    for at in range(0, rgb.shape[1], LANES):
        left = rgb.shape[1] - at
        r = load(rgb, (0, at), left)
        g = load(rgb, (1, at), left)
        b = load(rgb, (2, at), left)
        high = where(r > g, r, g)
        low = where(r > g, g, r)
        high = where(high > b, high, b)
        low = where(low < b, low, b)
        chroma = high - low
        sixths = where(r < high, where(g < high, r - g + 4 * chroma, b - r + 2 * chroma), g - b)
        hue = where(sixths < 0, sixths + 6 * chroma, sixths) / (6 * chroma + 1e-20)
        for band, share in enumerate((hue, chroma / (high + 1e-20), high * (1 / 255))):
            level = share * LEVELS + NUDGE
            store(out, (band, at), left, where(level < LEVELS - 1, level, LEVELS - 1))


def _levels_numba(image: Tensor) -> Tensor:
    out = empty_like(image, *image.shape, dtype=torch.uint8)
    _quantise(image.contiguous().numpy().reshape(3, -1), out.numpy().reshape(3, -1))
    return out


hsv_levels = Op(_levels_torch, cpu=_levels_numba, cuda=triton_backend("hsv", "hsv_levels"))
