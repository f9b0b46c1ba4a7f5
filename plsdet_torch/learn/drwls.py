"""Discriminative regularised weighted least squares: Eq. 5–12 of the DWSPLS paper."""

import torch
from torch import Tensor

_MARGIN_LIMIT = 10  # Keeps one badly fitted sample from overflowing the weights.


def sample_weights(labels: Tensor, fitted: Tensor) -> Tensor:
    """`v = exp(−y ŷ)`, where ŷ sums all components so far and not just the current one."""
    return (-labels * fitted).clamp(-_MARGIN_LIMIT, _MARGIN_LIMIT).exp()


def drwls_step(
    scores: Tensor, target: Tensor, loading: Tensor, weights: Tensor, positive: Tensor
) -> Tensor:
    """The `t` that minimises `Σ v (r − q t)² + Σ (t − μ)² / 2D` (Eq. 7), found through the dual.

    All arguments are `(N,)` but the scalar `loading` q. μ is the mean of `scores` in a sample's
    class and D the squared gap between the two means. The dual (Eq. 8) is a sum of one parabola a
    sample, so a single Newton step from α = 0, on all samples at once, solves it exactly.
    """
    high, low = ((scores * member).sum() / member.sum() for member in (positive, ~positive))
    means = torch.where(positive, high, low)
    gap = (high - low).square()
    slope = loading * means - target  # Eq. 9
    curvature = loading.square() * gap + 1 / (2 * weights)  # Eq. 10
    dual = -slope / curvature  # Eq. 11
    return means + dual * loading * gap  # Eq. 12
