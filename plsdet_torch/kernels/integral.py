"""The integral histogram of gradient orientations and of colour frequency.

Votes are summed over 2×2 pixels, rounded to 1/65536 and accumulated in int32 that is left to wrap
around. A box's sum is a difference modulo 2³², so it is exact however large the image is.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from ..backend.dispatch import Op, cpu_kernel, triton_backend
from ..backend.memory import empty_like
from .lanes import (
    LANES,
    aligned_zeros,
    load,
    repeat,
    sqrt,
    store,
    to_integers,
    transposed,
    unzip,
    where,
)
from .orientation import angle_in_bins, bin_share, orientation_shares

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


@cpu_kernel
def _integrate(image: NDArray, out: NDArray) -> None:
    height, width = image.shape[1:]
    stride = (width // LANES + 3) * LANES
    roots = np.zeros((4, BANDS, stride), np.float32)
    votes = aligned_zeros((VOTES, stride))
    square = aligned_zeros((LANES, LANES))
    out[0] = 0
    for ahead in range(height + 1):
        for band in range(BANDS if ahead < height else 0):
            for x in range(0, width, LANES):
                root = sqrt(load(image, (band, ahead, x), width - x) * (1 / 255))
                store(roots, (ahead % 4, band, x + 1), LANES, root)
            line = roots[ahead % 4, band]
            line[0] = line[1]
            line[width + 1] = line[width]
        y = ahead - 1
        if y < 0:
            continue
        above = max(y - 1, 0) % 4
        here = y % 4
        below = min(y + 1, height - 1) % 4
        for x in range(0, width, LANES):
            dx0 = load(roots, (here, 0, x + 2), LANES) - load(roots, (here, 0, x), LANES)
            dx1 = load(roots, (here, 1, x + 2), LANES) - load(roots, (here, 1, x), LANES)
            dx2 = load(roots, (here, 2, x + 2), LANES) - load(roots, (here, 2, x), LANES)
            dy0 = load(roots, (below, 0, x + 1), LANES) - load(roots, (above, 0, x + 1), LANES)
            dy1 = load(roots, (below, 1, x + 1), LANES) - load(roots, (above, 1, x + 1), LANES)
            dy2 = load(roots, (below, 2, x + 1), LANES) - load(roots, (above, 2, x + 1), LANES)
            s0 = dx0 * dx0 + dy0 * dy0
            s1 = dx1 * dx1 + dy1 * dy1
            s2 = dx2 * dx2 + dy2 * dy2
            best = where(s0 > s1, s0, s1)
            best = where(best > s2, best, s2)
            lost0 = s0 < best * TIE
            lost1 = s1 < best * TIE
            lost2 = s2 < best * TIE
            dx = where(lost0, where(lost1, dx2, dx1), dx0)
            dy = where(lost0, where(lost1, dy2, dy1), dy0)
            angle = angle_in_bins(dx, dy, sqrt(dx * dx + dy * dy), BINS)
            magnitude = sqrt(best)
            wins = (where(lost0, 0, 1), where(lost1, 0, 1), where(lost2, 0, 1))
            share = 1 / (wins[0] + wins[1] + wins[2])
            for vote in range(VOTES):
                cast = (
                    magnitude * bin_share(angle, vote, BINS)
                    if vote < BINS
                    else wins[vote - BINS] * share
                )
                store(
                    votes, (vote, x), LANES, cast + load(votes, (vote, x), LANES) if y % 2 else cast
                )
        if y % 2 == 0:
            continue
        row = y // 2 + 1
        running = to_integers(repeat(0))
        out[row, 0] = 0
        for x in range(0, width, 2 * LANES):
            for vote in range(VOTES):
                even, odd = unzip(
                    load(votes, (vote, x), LANES), load(votes, (vote, x + LANES), LANES)
                )
                store(square, (vote, 0), LANES, (even + odd) * UNIT + 0.5)
            for point, cell in enumerate(transposed(square), x // 2 + 1):
                if point <= width // 2:
                    running += to_integers(cell)
                    # A whole vector spills into the next point, which is written next; the last cannot.
                    count = LANES if point < width // 2 else VOTES
                    store(
                        out, (row, point, 0), count, running + load(out, (row - 1, point, 0), LANES)
                    )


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
