"""Logistic regression of a few features, for turning scores into probabilities."""

import torch
from torch import Tensor

_RIDGE = 1.0  # On standardised features; keeps the weights finite when the classes are separable.
_STEPS = 30


def fit_logistic(samples: Tensor, positive: Tensor) -> Tensor:
    """`(F + 1,)`: the weights for `(N, F)` samples and then the intercept, by Newton's method."""
    data = samples.double()
    mean = data.mean(0)
    scale = data.std(0, correction=0).clamp_min(1e-12)
    data = torch.cat([(data - mean) / scale, data.new_ones(len(data), 1)], 1)
    weights = data.new_zeros(data.shape[1])
    ridge = _RIDGE * torch.eye(data.shape[1]).to(data)
    ridge[-1, -1] *= 1e-3
    for _ in range(_STEPS):
        chance = (data @ weights).sigmoid()
        slope = data.T @ (chance - positive.double()) + ridge @ weights
        weights -= torch.linalg.solve(data.T * (chance * (1 - chance)) @ data + ridge, slope)
    slopes = weights[:-1] / scale
    return torch.cat([slopes, weights[-1:] - slopes @ mean]).to(samples)
