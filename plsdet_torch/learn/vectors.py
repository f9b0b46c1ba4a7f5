"""Small vector operations that the PLS family shares. None reads a value on the host."""

import torch
from torch import Tensor

_SQUARINGS = 24  # Raises eigenvalues to the power 2**24, which separates all but ties.
_UNSCALED = 3  # Squarings in a row that cannot underflow, for up to hundreds of responses.


def unit(vector: Tensor) -> Tensor:
    """The vector scaled to length one; zeros stay zeros."""
    return vector / vector.norm().clamp_min(torch.finfo(vector.dtype).tiny)


def without(basis: Tensor, vector: Tensor) -> Tensor:
    """The part of a vector that is orthogonal to the orthonormal (or zero) rows of `basis`."""
    return vector - (basis @ vector) @ basis


def dominant_direction(cross: Tensor) -> Tensor:
    """The unit `w` `(F,)` of greatest covariance with the responses, given `YᵀX` `(R, F)`.

    This is the limit of NIPALS's inner loop, a power iteration, reached by repeated squaring of an
    R×R matrix so that the number of steps is fixed.
    """
    if len(cross) == 1:
        return unit(cross[0])
    cross = unit(cross)
    power = cross @ cross.T
    for _ in range(_SQUARINGS // _UNSCALED):
        power = unit(power.matrix_power(2**_UNSCALED))
    return unit(power.index_select(0, power.diagonal().argmax()[None])[0] @ cross)
