"""Orientation bins, for the kernels that vote in them."""

import math

import triton
import triton.language as tl

from ..orientation import ARCCOSINE

_ARCCOSINE = tl.constexpr(ARCCOSINE)
_PI = tl.constexpr(math.pi)


@triton.jit
def angle_in_bins(dx, dy, BINS: tl.constexpr):
    """Gradients' unsigned angles, from 0 to `BINS`."""
    cosine = tl.where(dy < 0, -dx, dx) / (tl.sqrt_rn(dx * dx + dy * dy) + 1e-20)
    a = tl.abs(cosine)
    series = _ARCCOSINE[0] + a * (_ARCCOSINE[1] + a * (_ARCCOSINE[2] + a * _ARCCOSINE[3]))
    angle = tl.sqrt(tl.abs(1 - a)) * series
    return tl.where(cosine < 0, -angle + _PI, angle) * (BINS / _PI)


@triton.jit
def bin_share(angle, centre, BINS: tl.constexpr):
    """The share of such angles that one bin takes."""
    distance = tl.abs(angle - centre)
    return tl.maximum(1 - tl.minimum(distance, -distance + BINS), 0.0)
