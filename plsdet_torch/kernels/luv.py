"""RGB to the LUV of the channel detectors: no gamma removal, and scaled to about 0..1."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..backend.dispatch import Op, cpu_inline, cpu_kernel, triton_backend
from ..backend.memory import empty_like
from .lanes import LANES, load, look_up, store, to_integers
from .layout import planar

X = (0.430574, 0.341550, 0.178325)
Y = (0.222015, 0.706655, 0.071330)
Z = (0.020183, 0.129553, 0.939180)
WHITE_U = 0.197833
WHITE_V = 0.468331
RANGE = 270
LOWEST_U = -88
LOWEST_V = -134

# The method rounds luminance down to 1/1024. Weights that are multiples of 2**-14 make the sum
# exact in float32, so every device rounds a pixel the same way.
_STEPS = 1024
STEP = tuple(round(weight * _STEPS / 255 * 2**14) / 2**14 for weight in Y)


def _lightness_of(step: Tensor) -> Tensor:
    luminance = step / _STEPS
    dark = luminance <= (6 / 29) ** 3
    return torch.where(dark, (29 / 3) ** 3 * luminance, 116 * luminance ** (1 / 3) - 16) / RANGE


def _mix(weights: tuple[float, ...], red: Tensor, green: Tensor, blue: Tensor) -> Tensor:
    return weights[0] * red + weights[1] * green + weights[2] * blue


def _chroma(lightness: Tensor, x: Tensor, y: Tensor, z: Tensor) -> tuple[Tensor, Tensor]:
    inverse = 1 / (x + 15 * y + 3 * z + 1e-20)
    u = lightness * (52 * x * inverse - 13 * WHITE_U) - LOWEST_U / RANGE
    v = lightness * (117 * y * inverse - 13 * WHITE_V) - LOWEST_V / RANGE
    return u, v


def _luv_torch(images: Tensor) -> Tensor:
    """uint8 RGB `(B, 3, H, W)` to float32 LUV of the same shape."""
    rgb = images.float().unbind(1)
    lightness = _lightness_of(_mix(STEP, *rgb).floor())
    u, v = _chroma(lightness, _mix(X, *rgb), _mix(Y, *rgb), _mix(Z, *rgb))
    return torch.stack([lightness, u, v], 1)


LIGHTNESS = _lightness_of(torch.arange(_STEPS + 1.0, dtype=torch.float32)).numpy()
_mix_lanes = cpu_inline(_mix)
_chroma_lanes = cpu_inline(_chroma)


_RUN = 64 * LANES  # Pixels that each pass takes in turn.


@cpu_inline
def _bands(rgb: NDArray, at: int) -> tuple[Any, Any, Any]:
    left = rgb.shape[1] - at
    return load(rgb, (0, at), left), load(rgb, (1, at), left), load(rgb, (2, at), left)


@cpu_inline
def _convert(rgb: NDArray, table: NDArray, steps: NDArray, out: NDArray) -> None:
    """In two passes, as looking up is quicker with `steps` in memory than in a vector."""
    for first in range(0, rgb.shape[1], _RUN):
        places = range(first, min(first + _RUN, rgb.shape[1]), LANES)
        for at in places:
            step = _mix_lanes(STEP, *_bands(rgb, at))
            store(steps, at - first, LANES, to_integers(step))
        for at in places:
            r, g, b = _bands(rgb, at)
            lightness = look_up(table, steps, at - first, LANES)
            x = _mix_lanes(X, r, g, b)
            y = _mix_lanes(Y, r, g, b)
            z = _mix_lanes(Z, r, g, b)
            u, v = _chroma_lanes(lightness, x, y, z)
            left = rgb.shape[1] - at
            store(out, (0, at), left, lightness)
            store(out, (1, at), left, u)
            store(out, (2, at), left, v)


@cpu_kernel
def _convert_images(images: NDArray, table: NDArray, out: NDArray) -> None:
    steps = np.empty(_RUN, np.int32)
    for image in range(len(images)):
        _convert(images[image], table, steps, out[image])


def _luv_numba(images: Tensor) -> Tensor:
    out = empty_like(images, *images.shape)
    _convert_images(planar(images).flatten(2).numpy(), LIGHTNESS, out.flatten(2).numpy())
    return out


rgb_to_luv = Op(_luv_torch, cpu=_luv_numba, cuda=triton_backend("luv", "rgb_to_luv"))
