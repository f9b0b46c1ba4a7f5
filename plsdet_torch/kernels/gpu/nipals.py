"""The two steps of a PLS component on CUDA, each as one program.

An online refit has dozens of components of a few thousand features, so launches are all its cost.
"""

import triton
import triton.language as tl
from torch import Tensor

from ...backend.triton_jit import gpu_kernel

_ELEMENTS = 4096  # Of one tile.
_SQUARINGS = 24  # As in `learn.vectors.dominant_direction`.


@triton.jit
def _load_rows(matrix, row, rows, column, features):
    inside = (row[:, None] < rows) & (column[None, :] < features)
    return tl.load(matrix + row[:, None] * features + column[None, :], inside, 0.0)


@triton.jit
def _dominant_response(gram, RESPONSES: tl.constexpr, SQUARINGS: tl.constexpr):
    """The leading eigenvector of a small matrix, at any length, by repeated squaring."""
    row = tl.arange(0, RESPONSES)
    diagonal = row[:, None] == row[None, :]
    power = gram
    for _ in range(SQUARINGS):
        power /= tl.maximum(tl.sum(tl.where(diagonal, power, 0.0)), 1e-300)
        power = tl.sum(power[:, :, None] * power[None, :, :], 1)
    strongest = tl.argmax(tl.sum(tl.where(diagonal, power, 0.0), 1), 0)
    return tl.sum(tl.where(row[:, None] == strongest, power, 0.0), 0)


@gpu_kernel
def start(
    cross,
    weights,
    rotations,
    loadings,
    component,
    responses,
    features,
    RESPONSES: tl.constexpr,
    COMPONENTS: tl.constexpr,
    SQUARINGS: tl.constexpr,
    BLOCK: tl.constexpr,
):
    """Write a component's weight and rotation."""
    response = tl.arange(0, RESPONSES)
    earlier = tl.arange(0, COMPONENTS)
    gram = tl.zeros([RESPONSES, RESPONSES], tl.float64)
    for first in range(0, features, BLOCK):
        rows = _load_rows(cross, response, responses, first + tl.arange(0, BLOCK), features)
        rows = rows.to(tl.float64)
        gram += tl.sum(rows[:, None, :] * rows[None, :, :], 2)
    mix = tl.full([RESPONSES], 1, tl.float64)
    if RESPONSES > 1:
        mix = _dominant_response(gram, RESPONSES, SQUARINGS)
    square = tl.sum(mix[:, None] * gram * mix[None, :])
    mix = tl.where(square > 0, mix / tl.sqrt(square), 0.0)

    dtype: tl.constexpr = cross.dtype.element_ty
    overlaps = tl.zeros([COMPONENTS], dtype)
    for first in range(0, features, BLOCK):
        column = first + tl.arange(0, BLOCK)
        rows = _load_rows(cross, response, responses, column, features)
        weight = tl.sum(rows * mix[:, None], 0).to(dtype)
        tl.store(weights + component * features + column, weight, column < features)
        known = _load_rows(loadings, earlier, component, column, features)
        overlaps += tl.sum(known * weight[None, :], 1)
    tl.debug_barrier()  # Other threads wrote the weight.
    for first in range(0, features, BLOCK):
        column = first + tl.arange(0, BLOCK)
        at = component * features + column
        known = _load_rows(rotations, earlier, component, column, features)
        rotation = tl.load(weights + at, column < features) - tl.sum(known * overlaps[:, None], 0)
        tl.store(rotations + at, rotation, column < features)


@gpu_kernel
def finish(
    cross,
    product,
    floors,
    weights,
    rotations,
    loadings,
    y_loadings,
    score_squares,
    component,
    responses,
    features,
    RESPONSES: tl.constexpr,
    BLOCK: tl.constexpr,
):
    """Write a component's loadings, or zeros if it is spent, and deflate `cross`."""
    response = tl.arange(0, RESPONSES)
    dtype: tl.constexpr = cross.dtype.element_ty
    square = tl.zeros([], dtype)
    remaining = tl.zeros([], tl.float64)
    covariances = tl.zeros([RESPONSES], dtype)
    for first in range(0, features, BLOCK):
        column = first + tl.arange(0, BLOCK)
        rows = _load_rows(cross, response, responses, column, features)
        rotation = tl.load(rotations + component * features + column, column < features, 0.0)
        square += tl.sum(rotation * tl.load(product + column, column < features, 0.0))
        remaining += tl.sum(rows.to(tl.float64) * rows.to(tl.float64))
        covariances += tl.sum(rows * rotation[None, :], 1)
    least = tl.load(floors).to(tl.float64)
    alive = (remaining > least * least) & (square > tl.load(floors + 1))
    inverse = tl.where(alive, 1 / square, 0.0)
    y_loading = inverse * covariances
    tl.store(y_loadings + component * responses + response, y_loading, response < responses)
    tl.store(score_squares + component, tl.where(alive, square, 0.0))
    tl.debug_barrier()  # Other threads read what is now overwritten.
    for first in range(0, features, BLOCK):
        column = first + tl.arange(0, BLOCK)
        inside = column < features
        at = component * features + column
        part = tl.load(product + column, inside, 0.0)
        tl.store(loadings + at, inverse * part, inside)
        if not alive:
            tl.store(weights + at, 0.0, inside)
            tl.store(rotations + at, 0.0, inside)
        rows = _load_rows(cross, response, responses, column, features)
        tl.store(
            cross + response[:, None] * features + column[None, :],
            rows - y_loading[:, None] * part[None, :],
            (response[:, None] < responses) & inside[None, :],
        )


def start_component(cross: Tensor, factors: tuple[Tensor, ...], component: int) -> None:
    """See `learn.pls.start_component`."""
    responses = triton.next_power_of_2(len(cross))
    components = triton.next_power_of_2(len(factors[0]))
    block = _ELEMENTS // max(components, responses**2, 8)
    start[(1,)](
        cross,
        *factors[:3],
        component,
        *cross.shape,
        responses,
        components,
        _SQUARINGS,
        block,
        num_warps=8,
    )


def finish_component(
    cross: Tensor, factors: tuple[Tensor, ...], component: int, product: Tensor, floors: Tensor
) -> None:
    """See `learn.pls.finish_component`."""
    responses = triton.next_power_of_2(len(cross))
    block = _ELEMENTS // 4
    finish[(1,)](
        cross, product, floors, *factors, component, *cross.shape, responses, block, num_warps=8
    )
