"""Partial least squares for one or several responses, and variable importance (VIP).

NIPALS deflates X after each component. Here X is left alone and only `YᵀX` is deflated (Dayal and
MacGregor's improved kernel algorithm), which gives NIPALS's weights, loadings and scores from two
passes over X a component, or from running moments with no X at all.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from ..backend.dispatch import Op, triton_backend
from ..errors import require
from .standardised import Standardised
from .vectors import dominant_direction

# A component is noise once what it explains is within this many roundings of nothing.
_ROUNDINGS = 8
# The most that the fused steps hold in their registers.
_FUSED_RESPONSES = 4
_FUSED_COMPONENTS = 32


@dataclass(frozen=True, eq=False)
class PLS:
    """A fit of `K` components to `F` features and `R` responses. Spent components are zeros."""

    x_mean: Tensor  # (F,)
    x_inverse_scale: Tensor  # (F,); zero for a constant column
    y_mean: Tensor  # (R,)
    weights: Tensor  # (K, F): unit vectors, which apply to the deflated X
    rotations: Tensor  # (K, F): the same directions, as they apply to X itself
    loadings: Tensor  # (K, F)
    y_loadings: Tensor  # (K, R)
    score_squares: Tensor  # (K,): each latent vector's tᵀt

    @property
    def projection(self) -> Tensor:
        """`(F, K)`: takes raw features, less their mean, to scores."""
        return (self.rotations * self.x_inverse_scale).T

    def coefficients(self, components: int | None = None) -> Tensor:
        """`(F, R)` for raw features less their mean, from the first `components` or from all.

        This is the online-regression paper's Eq. 2, with the factor (TᵀT)⁻¹ that it omits.
        """
        return self.projection[:, :components] @ self.y_loadings[:components]

    def intercept(self) -> Tensor:
        """`(R,)`: what to add to raw features times `coefficients()`."""
        return self.y_mean - self.x_mean @ self.coefficients()

    def transform(self, x: Tensor) -> Tensor:
        """`(N, K)` scores of `(N, F)` samples."""
        return (x - self.x_mean) @ self.projection

    def predict(self, x: Tensor, components: int | None = None) -> Tensor:
        """`(N, R)` responses: the online-regression paper's Eq. 3, with the samples centred."""
        return (x - self.x_mean) @ self.coefficients(components) + self.y_mean

    def vip(self) -> Tensor:
        """`(F,)` variable importance on projection; its squares average one."""
        explained = self.y_loadings.square().sum(1) * self.score_squares
        share = explained / explained.sum().clamp_min(torch.finfo(explained.dtype).tiny)
        return (len(self.x_mean) * share @ self.weights.square()).sqrt()


class Factors(NamedTuple):
    """The last five fields of `PLS`, which are filled in a component at a time."""

    weights: Tensor
    rotations: Tensor
    loadings: Tensor
    y_loadings: Tensor
    score_squares: Tensor


def _start_component(cross: Tensor, factors: Factors, component: int) -> None:
    """The weight of greatest covariance with the responses, and the rotation that applies it to X."""
    weight = dominant_direction(cross)
    factors.weights[component] = weight
    factors.rotations[component] = weight - (factors.loadings @ weight) @ factors.rotations


def _finish_component(
    cross: Tensor, factors: Factors, component: int, product: Tensor, floors: Tensor
) -> None:
    """Given `XᵀX` times the rotation: the loadings, and `YᵀX` deflated in place.

    A component is zeroed unless `YᵀX`'s norm and its own tᵀt are above the two `floors`.
    """
    rotation = factors.rotations[component]
    square = rotation @ product
    # Without the second test, duplicate rows give components of pure rounding error.
    alive = (cross.norm() > floors[0]) & (square > floors[1])
    inverse = torch.where(alive, 1 / square, 0)
    y_loading = inverse * (cross @ rotation)
    cross -= torch.outer(y_loading, product)
    factors.weights[component] *= alive
    factors.rotations[component] *= alive
    factors.loadings[component] = inverse * product
    factors.y_loadings[component] = y_loading
    factors.score_squares[component] = square * alive


start_component = Op(_start_component, cuda=triton_backend("nipals", "start_component"))
finish_component = Op(_finish_component, cuda=triton_backend("nipals", "finish_component"))


def _components(
    cross: Tensor, gram_times: Callable[[Tensor], Tensor], trace: Tensor, count: int
) -> Factors:
    """From `YᵀX`, products with `XᵀX`, and that matrix's trace.

    Guards are masks and counts are fixed, so no value is read on the host.
    """
    require(count >= 1, f"at least one component is needed, not {count}")
    cross = cross.clone(memory_format=torch.contiguous_format)
    responses, features = cross.shape
    weights, rotations, loadings = cross.new_zeros(3, count, features)
    factors = Factors(
        weights, rotations, loadings, cross.new_empty(count, responses), cross.new_empty(count)
    )
    floors = torch.stack([_ROUNDINGS * cross.norm(), trace]) * torch.finfo(cross.dtype).eps
    start = start_component.plain
    finish = finish_component.plain
    if responses <= _FUSED_RESPONSES and count <= _FUSED_COMPONENTS:
        start = start_component
        finish = finish_component
    for component in range(count):
        start(cross, factors, component)
        finish(cross, factors, component, gram_times(rotations[component]), floors)
    return factors


def centred_responses(y: Tensor, x: Tensor) -> tuple[Tensor, Tensor]:
    """`(N,)` or `(N, R)` responses as centred rows `(R, N)` like `x`, and their means."""
    require(
        y.ndim in (1, 2) and len(y) == len(x),
        f"expected responses ({len(x)},) or ({len(x)}, R), got {tuple(y.shape)}",
    )
    rows = y.detach().to(x).reshape(len(x), -1).T
    require(bool(rows.isfinite().all()), "the responses hold NaN or infinite values")
    shifted = rows - rows[:, :1]  # Makes a constant response exactly zero.
    offset = shifted.mean(1)
    return shifted - offset[:, None], rows[:, 0] + offset


def fit_pls(x: Tensor, y: Tensor, components: int, *, scale: bool = False) -> PLS:
    """NIPALS's solution for `x` `(N, F)` and `y` `(N,)` or `(N, R)`; `x` is not copied or changed.

    Features are centred, and with `scale` also standardised. Responses are only centred.
    """
    data = Standardised(x, scale=scale)
    responses, y_mean = centred_responses(y, x)
    parts = _components(
        data.transposed_times(responses), data.gram_times, data.sum_of_squares, components
    )
    return PLS(data.mean, data.inverse_scale, y_mean, *parts)


class Moments:
    """Running sums of `[x, y]` and of their products, to which rows can be added and removed.

    They are float64: in float32, adding and removing for long would corrupt a fit.
    """

    def __init__(
        self, features: int, responses: int, device: torch.device | str | None = None
    ) -> None:
        self.features = features
        # A leading 1 in each row makes one matrix hold the count, the sums and the products.
        side = 1 + features + responses
        self.sums = torch.zeros(side, side, dtype=torch.float64, device=device)
        self._origin = self.sums.new_zeros(side)

    def add(self, x: Tensor, y: Tensor, weight: Tensor | float = 1.0) -> None:
        """Add `(N, F)` and `(N,)` or `(N, R)` rows; a `weight`, single or `(N,)`, of -1 removes them."""
        if not len(x):
            return
        rows = torch.column_stack([x.new_ones(len(x)), x, y]).double()
        # Counting from the first row keeps far-off means from swamping the variances.
        self._origin[1:] = torch.where(self.sums[0, 0] == 0, rows[0, 1:], self._origin[1:])
        rows = rows - self._origin
        self.sums.addmm_(rows.T * weight, rows)

    def fit(self, components: int) -> PLS:
        """The same model as `fit_pls` gives for the rows now held, in float64."""
        x = slice(0, self.features)
        y = slice(self.features, None)
        offset = self.sums[0, 1:] / self.sums[0, 0].clamp_min(1)
        centred = self.sums[1:, 1:] - torch.outer(self.sums[0, 1:], offset)
        gram = centred[x, x]
        mean = offset + self._origin[1:]
        # Rounding is relative to the sums before centring, so the guard is too.
        trace = _ROUNDINGS * self.sums[1:, 1:].diagonal()[x].sum()
        parts = _components(centred[y, x], gram.mv, trace, components)
        return PLS(mean[x], torch.ones_like(mean[x]), mean[y], *parts)


def fit_present_rows(x: Tensor, y: Tensor, present: Tensor, components: int) -> PLS:
    """`fit_pls` on the rows of a small buffer that `present` `(N,)` marks, of which row 0 is one.

    It checks nothing and reads no value on the host, and centres a copy of `x`.
    """
    share = present.to(x.dtype) / present.sum().clamp_min(1)
    means = []
    centred = []
    for rows in x, y:
        shifted = rows - rows[0]  # Makes identical rows, as from a still camera, exactly zero.
        offset = share @ shifted
        means.append(rows[0] + offset)
        centred.append(shifted.sub_(offset).mul_(present[:, None]))
    data, responses = centred
    trace = _ROUNDINGS * (data.flatten() @ data.flatten())
    parts = _components(
        responses.T @ data, lambda weights: data.T.mv(data.mv(weights)), trace, components
    )
    return PLS(means[0], torch.ones_like(means[0]), means[1], *parts)
