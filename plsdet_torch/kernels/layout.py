"""Putting decoded images into the layout that the kernels read."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..backend.dispatch import Op, cpu_kernel
from ..backend.memory import empty_like


@cpu_kernel
def _separate(interleaved: NDArray, out: NDArray) -> None:
    for at in range(out.shape[1]):
        for band in range(3):
            out[band, at] = interleaved[3 * at + band]


def _planar_numba(images: Tensor) -> Tensor:
    # Decoders interleave the bands, which torch and NumPy are slow to undo.
    if images.is_contiguous():
        return images
    out = empty_like(images, *images.shape, dtype=torch.uint8)
    for image, target in zip(images.numpy(), out.numpy(), strict=True):
        _separate(np.ascontiguousarray(image.transpose(1, 2, 0)).reshape(-1), target.reshape(3, -1))
    return out


def _planar_torch(images: Tensor) -> Tensor:
    """uint8 `(B, 3, H, W)` images, dense in that order."""
    return images.contiguous()


planar = Op(_planar_torch, cpu=_planar_numba)
