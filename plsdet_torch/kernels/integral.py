"""The integral histogram of gradient orientations and of colour frequency.

Votes are summed over 2×2 pixels, rounded to 1/65536 and accumulated in int32 that is left to wrap
around. A box's sum is a difference modulo 2³², so it is exact however large the image is.
"""

from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from ..backend.dispatch import Op, cpu_inline, cpu_kernel, triton_backend
from ..backend.memory import empty_like
from .lanes import (
    LANES,
    aligned_zeros,
    four_columns,
    load,
    maximum,
    repeat,
    sqrt,
    store,
    to_integers,
    unzip,
    where,
)
from .orientation import angle_in_bins, bin_share, orientation_shares, unsigned_cosine

BINS = 9
BANDS = 3
VOTES = BINS + BANDS
STEP = 2  # Pixels between the integral's points.
UNIT = 1 << 16
TIE = 1 - 1e-5  # Bands this close to the strongest tie with it, however a device rounds.


def _integral_torch(image: Tensor) -> Tensor:
    """int32 `(H/2 + 1, W/2 + 1, 12)` sums over all above and to the left, of uint8 RGB `(3, H, W)`.

    Gradients are centred differences of the square root of each band, the edge being repeated. The
    strongest band votes with its magnitude for orientations, and with 1 for itself; ties share that.
    """
    roots = functional.pad((image / 255).sqrt(), (1, 1, 1, 1), "replicate")
    dx = roots[:, 1:-1, 2:] - roots[:, 1:-1, :-2]
    dy = roots[:, 2:, 1:-1] - roots[:, :-2, 1:-1]
    squared = dx * dx + dy * dy
    best = squared.amax(0, keepdim=True)
    wins = (squared >= best * TIE).float()
    first = wins.argmax(0, keepdim=True)
    orientations = best.sqrt() * orientation_shares(dx.gather(0, first), dy.gather(0, first), BINS)
    votes = functional.avg_pool2d(
        torch.cat([orientations, wins / wins.sum(0)]), STEP, divisor_override=1
    )
    sums = functional.pad((votes * UNIT + 0.5).int(), (1, 0, 1, 0)).permute(1, 2, 0)
    return sums.cumsum(0, dtype=torch.int32).cumsum(1, dtype=torch.int32).contiguous()


@cpu_inline
def _root_row(image: NDArray, y: int, roots: NDArray) -> None:
    """Into a ring of four rows, with the edge repeated."""
    width = image.shape[2]
    for band in range(BANDS):
        for x in range(0, width, LANES):
            root = sqrt(load(image, (band, y, x), width - x) * (1 / 255))
            store(roots, (y % 4, band, x + 1), LANES, root)
        roots[y % 4, band, 0] = roots[y % 4, band, 1]
        roots[y % 4, band, width + 1] = roots[y % 4, band, width]


@cpu_inline
def _gradient(roots: NDArray, rows: tuple[int, int, int], band: int, x: int) -> tuple[Any, ...]:
    above, here, below = rows
    dx = load(roots, (here, band, x + 2), LANES) - load(roots, (here, band, x), LANES)
    dy = load(roots, (below, band, x + 1), LANES) - load(roots, (above, band, x + 1), LANES)
    return dx, dy, dx * dx + dy * dy


@cpu_inline
def _gradient_row(roots: NDArray, y: int, height: int, width: int, out: NDArray) -> None:
    """`out`'s rows become the angles in bins, the magnitudes, and each band's share of its pixel."""
    rows = max(y - 1, 0) % 4, y % 4, min(y + 1, height - 1) % 4
    for x in range(0, width, LANES):
        dx0, dy0, s0 = _gradient(roots, rows, 0, x)
        dx1, dy1, s1 = _gradient(roots, rows, 1, x)
        dx2, dy2, s2 = _gradient(roots, rows, 2, x)
        tie = maximum(maximum(s0, s1), s2) * TIE
        store(out, (0, x), LANES, where(s0 < tie, where(s1 < tie, dx2, dx1), dx0))
        store(out, (1, x), LANES, where(s0 < tie, where(s1 < tie, dy2, dy1), dy0))
        wins = where(s0 < tie, 0, 1), where(s1 < tie, 0, 1), where(s2 < tie, 0, 1)
        share = 1 / (wins[0] + wins[1] + wins[2])
        for band in range(BANDS):
            store(out, (2 + band, x), LANES, wins[band] * share)
    for x in range(0, width, LANES):
        dx, dy = load(out, (0, x), LANES), load(out, (1, x), LANES)
        magnitude = sqrt(dx * dx + dy * dy)
        store(out, (0, x), LANES, unsigned_cosine(dx, dy, magnitude))
        store(out, (1, x), LANES, magnitude)
    for x in range(0, width, LANES):
        store(out, (0, x), LANES, angle_in_bins(load(out, (0, x), LANES), BINS))


@cpu_inline
def _vote(gradients: NDArray, row: int, vote: int, x: int) -> Any:
    if vote >= BINS:
        return load(gradients, (row, 2 + vote - BINS, x), LANES)
    share = bin_share(load(gradients, (row, 0, x), LANES), vote, BINS)
    return load(gradients, (row, 1, x), LANES) * share


@cpu_inline
def _integrate_row(gradients: NDArray, square: NDArray, out: NDArray, row: int) -> None:
    """Add two rows of gradients to the integral."""
    points = out.shape[1] - 1
    running = to_integers(repeat(0))
    out[row, 0] = 0
    for first in range(0, points, LANES):
        x = STEP * first
        for vote in range(VOTES):
            even, odd = unzip(
                _vote(gradients, 0, vote, x) + _vote(gradients, 1, vote, x),
                _vote(gradients, 0, vote, x + LANES) + _vote(gradients, 1, vote, x + LANES),
            )
            store(square, (vote, 0), LANES, (even + odd) * UNIT + 0.5)
        for lane in range(0, LANES, 4):
            for point, cell in enumerate(four_columns(square, lane), first + lane + 1):
                if point <= points:
                    running += to_integers(cell)
                    # A whole vector spills into the next point, which is written next; the last cannot.
                    count = LANES if point < points else VOTES
                    above = load(out, (row - 1, point, 0), LANES)
                    store(out, (row, point, 0), count, running + above)


@cpu_kernel
def _integrate(image: NDArray, out: NDArray) -> None:
    height, width = image.shape[1:]
    stride = (width // LANES + 3) * LANES
    roots = aligned_zeros((4, BANDS, stride))
    gradients = aligned_zeros((STEP, 2 + BANDS, stride))
    square = aligned_zeros((LANES, LANES))
    out[0] = 0
    for ahead in range(height + 1):
        if ahead < height:
            _root_row(image, ahead, roots)
        if ahead:
            _gradient_row(roots, ahead - 1, height, width, gradients[(ahead - 1) % STEP])
            if ahead % STEP == 0:
                _integrate_row(gradients, square, out, ahead // STEP)


def _integral_numba(image: Tensor) -> Tensor:
    bands, height, width = image.shape
    if bands != BANDS or height % STEP or width % STEP:
        raise ValueError(f"expected an RGB image with even sides, got shape {tuple(image.shape)}")
    out = empty_like(image, height // STEP + 1, width // STEP + 1, VOTES, dtype=torch.int32)
    _integrate(image.contiguous().numpy(), out.numpy())
    return out


integral_histogram = Op(
    _integral_torch, cpu=_integral_numba, cuda=triton_backend("integral", "integral_histogram")
)
