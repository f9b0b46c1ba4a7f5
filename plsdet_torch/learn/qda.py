"""Quadratic discriminant analysis."""

from typing import NamedTuple

import torch
from torch import Tensor

from ..errors import require

_RIDGE = 1e-4  # Of each dimension's variance over both classes.
_CPU_SAMPLES = 2048  # Scored at a time: few enough to stay in the cache.


class QDA(NamedTuple):
    """A Gaussian for each class, the negative first."""

    means: Tensor  # (2, K)
    whiteners: Tensor  # (2, K, K): take a class's deviations to unit variance
    offset: Tensor  # (): half the difference of the covariances' log determinants

    def log_odds(self, samples: Tensor) -> Tensor:
        """`log N(t; m₊, Σ₊) − log N(t; m₋, Σ₋)` for `(N, K)` samples, the priors being equal."""
        if samples.is_cpu and len(samples) > _CPU_SAMPLES:
            return torch.cat([self.log_odds(some) for some in samples.split(_CPU_SAMPLES)])
        distances = ((samples - self.means[:, None]) @ self.whiteners).square().sum(2)
        return (distances[0] - distances[1]) / 2 + self.offset


def fit_qda(samples: Tensor, positive: Tensor) -> QDA:
    """Fit to `(N, K)` samples and `(N,)` booleans."""
    require(2 <= int(positive.sum()) <= len(positive) - 2, "QDA needs two samples of each class")
    data = samples.double()
    variance = data.var(0)
    ridge = torch.where(variance > 0, _RIDGE * variance, 1).diag()
    classes = data[~positive], data[positive]
    roots = torch.linalg.cholesky(torch.stack([members.T.cov() + ridge for members in classes]))
    halves = roots.diagonal(dim1=1, dim2=2).log().sum(1)
    means = torch.stack([members.mean(0) for members in classes])
    parts = means, roots.inverse().mT, halves[0] - halves[1]
    return QDA(*(part.to(samples) for part in parts))
