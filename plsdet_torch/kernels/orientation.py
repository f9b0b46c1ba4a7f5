"""Sharing a gradient between the two nearest of some unsigned orientation bins.

Bin 0 is centred on a gradient along x, and the angle grows towards +y.
"""

import math
from typing import Any

import torch
from torch import Tensor

from ..backend.dispatch import cpu_inline
from .lanes import absolute, maximum, sqrt, where

# Abramowitz and Stegun's series 4.4.45, good to 7e-5.
ARCCOSINE = 1.5707288, -0.2121144, 0.0742610, -0.0187293


def orientation_shares(dx: Tensor, dy: Tensor, bins: int) -> Tensor:
    """`(..., bins, H, W)` shares that sum to one, of gradients `(..., 1, H, W)`."""
    centres = torch.arange(bins, device=dx.device)[:, None, None]
    distance = (torch.atan2(dy, dx) % math.pi * (bins / math.pi) - centres).abs()
    return (1 - torch.minimum(distance, bins - distance)).clamp_min(0)


@cpu_inline
def unsigned_cosine(dx: Any, dy: Any, magnitude: Any) -> Any:
    """Of a vector of gradients, turned to point towards +y; any will do for a zero gradient."""
    return where(dy < 0, 0 - dx, dx) / (magnitude + 1e-20)


@cpu_inline
def angle_in_bins(cosine: Any, bins: int) -> Any:
    """From 0 to `bins`. Kernels give it a loop of its own, so that the roots' long waits overlap."""
    a = absolute(cosine)
    series = ARCCOSINE[0] + a * (ARCCOSINE[1] + a * (ARCCOSINE[2] + a * ARCCOSINE[3]))
    angle = sqrt(absolute(1 - a)) * series
    return where(cosine < 0, math.pi - angle, angle) * (bins / math.pi)


@cpu_inline
def bin_share(angle: Any, centre: int, bins: int) -> Any:
    """The share of a vector of such angles that one bin takes."""
    distance = where(angle > bins / 2, angle - bins, angle) if centre == 0 else angle - centre
    return maximum(1 - absolute(distance), 0)
