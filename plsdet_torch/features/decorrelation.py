"""Locally decorrelated channel features (Nam, Dollár and Han, 2014)."""

import torch
from torch import Tensor
from torch.nn import functional

PATCH = 5
_FAINT = 1 / 50  # A window with a lower mean in a channel says nothing about that channel.


def learn_filters(channels: Tensor, count: int) -> Tensor:
    """The `count` leading eigenvectors of each channel's patch covariance: `(C, count, 5, 5)`.

    `channels` is `(N, C, h, w)`. The covariance is taken to depend on the offset alone, and is read
    from the windows' mean circular autocorrelation.
    """
    side = torch.arange(PATCH, device=channels.device)
    row, column = torch.cartesian_prod(side, side).T
    banks = []
    for planes in channels.unbind(1):
        bright = planes.mean((1, 2)) > _FAINT
        centred = (planes[bright] if bright.any() else planes).double() - planes.mean()
        power = torch.fft.fft2(centred).abs().square().mean(0)
        covariance = torch.fft.ifft2(power).real[row[:, None] - row, column[:, None] - column]
        vectors = torch.linalg.eigh((covariance + covariance.T) / 2).eigenvectors
        banks.append(vectors.flip(1)[:, :count].T.reshape(count, PATCH, PATCH))
    return torch.stack(banks).to(channels)


def with_halving(filters: Tensor) -> Tensor:
    """`(N, 6, 6)` filters that, at stride 2, equal `(N, 5, 5)` ones followed by 2×2 averaging."""
    return functional.avg_pool2d(functional.pad(filters, (1, 1, 1, 1)), 2, stride=1)
