"""Sparse weight vectors for feature selection: SPLS, DWSPLS and sparse PCA.

Equation numbers are the DWSPLS paper's. All three standardise the features, and deflate by keeping
each latent vector orthogonal to the earlier ones, so the data is never copied or changed.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from ..errors import require
from .drwls import drwls_step, sample_weights
from .pls import centred_responses
from .standardised import Standardised
from .vectors import unit, without

ITERATIONS = 50
TOLERANCE = 1e-4
_DAMPING = 0.5  # Share of the old direction that an iteration keeps; undamped, some oscillate.
_VANISHED = 100  # Roundings within which a vector counts as zero.


@dataclass(frozen=True)
class Sparsity:
    """How far a weight vector is thinned: give either of the two.

    Args:
        level: The share of weights that stay non-zero (Eq. 21).
        eta: The threshold, as a share of the largest weight (Eq. 16).
    """

    level: float | None = None
    eta: float | None = None

    def __post_init__(self) -> None:
        require(
            (self.level is None) != (self.eta is None), "give one of the sparsity level and eta"
        )
        require(self.level is None or 0 < self.level <= 1, "level must be above 0 and at most 1")
        require(self.eta is None or 0 <= self.eta < 1, "eta must be from 0 to below 1")

    def apply(self, direction: Tensor) -> Tensor:
        """Eq. 16–17 on absolute values: soft-threshold, then scale to length one."""
        size = direction.abs()
        if self.level is None:
            threshold = (self.eta or 0) * size.max()
        else:
            dropped = len(size) - math.ceil(round(self.level * len(size), 9))
            threshold = size.kthvalue(dropped).values if dropped else size.new_zeros(())
        shrunk = (size - threshold).clamp_min(0)
        # If copies of the strongest column straddle the cut, keep them all rather than none.
        shrunk = torch.where(shrunk.any(), shrunk, size * (size == threshold))
        return unit(direction.sign() * shrunk)


@dataclass(frozen=True, eq=False)
class SparseComponents:
    """Up to the number of components asked for: fewer if the data runs out of directions."""

    weights: Tensor  # (K, F): unit vectors over the standardised features
    scores: Tensor  # (K, N): orthonormal latent vectors
    converged: tuple[bool, ...]

    def importance(self) -> Tensor:
        """`(F,)` in 0..1: a feature's greatest weight relative to its component's largest."""
        size = self.weights.abs()
        return (size / size.amax(1, keepdim=True)).amax(0)

    def selected(self) -> Tensor:
        """The indices of the features that any component uses."""
        return self.weights.any(0).nonzero()[:, 0]


# Each takes the earlier latent vectors `(K, N)`; a refinement also takes the current one.
_Start = Callable[[Tensor], Tensor]
_Refinement = Callable[[Tensor, Tensor], Tensor]


def _extract(
    data: Standardised,
    components: int,
    sparsity: Sparsity,
    start: _Start,
    refine: _Refinement | None,
    iterations: int,
    damping: float = 0.0,
) -> SparseComponents:
    """Alternate between a target in sample space and the sparse weights that best covary with it."""
    require(components >= 1, f"at least one component is needed, not {components}")
    samples, features = data.data.shape
    weights = data.mean.new_empty(0, features)
    scores = data.mean.new_empty(0, samples)
    converged: list[bool] = []
    noise = _VANISHED * torch.finfo(scores.dtype).eps * math.sqrt(samples)
    for _ in range(components):
        direction = data.transposed_times(start(scores))
        if direction.norm() <= noise:
            break
        direction = unit(direction)
        weight = sparsity.apply(direction)
        settled = refine is None
        score = without(scores, data.times(weight))
        for _ in range(iterations):
            if refine is None or settled or score.norm() <= noise:
                break
            target = without(scores, refine(scores, score))
            direction = torch.lerp(unit(data.transposed_times(target)), direction, damping)
            before = weight
            weight = sparsity.apply(direction)
            score = without(scores, data.times(weight))
            settled = bool((weight - before).norm() < TOLERANCE)
        if score.norm() <= noise:
            break
        weights = torch.cat([weights, weight[None]])
        scores = torch.cat([scores, unit(without(scores, score))[None]])
        converged.append(settled)
    require(bool(converged), "no feature varies with the target, so none can be selected")
    return SparseComponents(weights, scores, tuple(converged))


def _unit_response(y: Tensor, x: Tensor) -> Tensor:
    rows, _ = centred_responses(y, x)
    require(len(rows) == 1, f"expected one response, got {len(rows)}")
    require(bool(rows.any()), "the response is constant: there is only one class")
    return unit(rows[0])


def spls(x: Tensor, y: Tensor, components: int, sparsity: Sparsity) -> SparseComponents:
    """Sparse PLS (Eq. 16) of `x` `(N, F)` against one response `(N,)`."""
    data = Standardised(x)
    response = _unit_response(y, x)
    return _extract(data, components, sparsity, lambda earlier: without(earlier, response), None, 0)


def dwspls(
    x: Tensor, y: Tensor, components: int, sparsity: Sparsity, iterations: int = ITERATIONS
) -> SparseComponents:
    """Algorithm 2, for `x` `(N, F)` and two-class labels `(N,)`.

    The printed algorithm never recomputes the latent vector from the weights, and collapses onto
    the labels. Here each sparsity step is followed by that projection, and is damped.
    """
    data = Standardised(x)
    response = _unit_response(y, x)
    require(len(y.unique()) == 2, "DWSPLS needs labels of exactly two classes")
    positive = response > 0
    labels = response * math.sqrt(len(x) - 1)

    def refine(earlier: Tensor, score: Tensor) -> Tensor:
        residual = without(earlier, labels)
        loading = score @ residual / (score @ score)
        weights = sample_weights(labels, labels - residual + loading * score)
        return loading * drwls_step(score, residual, loading, weights, positive)

    return _extract(
        data,
        components,
        sparsity,
        lambda earlier: without(earlier, response),
        refine,
        iterations,
        _DAMPING,
    )


def spca(
    x: Tensor, components: int, sparsity: Sparsity, iterations: int = ITERATIONS
) -> SparseComponents:
    """Sparse PCA of `x` `(N, F)` by thresholded power iteration: Zou et al.'s form for wide data."""
    data = Standardised(x)
    # Any start will do that is not orthogonal to the answer; a fixed one makes fits repeatable.
    noise = torch.randn(len(x), generator=torch.Generator().manual_seed(0)).to(x)
    return _extract(
        data,
        components,
        sparsity,
        lambda earlier: unit(without(earlier, noise)),
        lambda _, score: score,
        iterations,
    )
