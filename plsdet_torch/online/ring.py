"""A PLS regression on the latest samples, in buffers that are allocated once.

No method reads a value on the host or makes a shape that depends on the data.
"""

import torch
from torch import Tensor

from ..learn.pls import Moments, fit_present_rows


class RingRegression:
    """`responses ≈ features @ coefficients + intercept`, over the last `capacity` samples."""

    def __init__(
        self, capacity: int, features: int, responses: int, components: int, device: torch.device
    ) -> None:
        self.capacity = capacity
        self.components = components
        # One row more than the ring holds takes the writes that are masked out.
        self._x = torch.zeros(capacity + 1, features, dtype=torch.float32, device=device)
        self._y = self._x.new_zeros(capacity + 1, responses)
        self._added = self._x.new_zeros((), dtype=torch.int64)
        # A tall buffer is fitted from running sums, and a wide one from its rows.
        self._moments = Moments(features, responses, device) if capacity > features else None
        self.coefficients = self._x.new_zeros(features, responses)
        self.intercept = self._x.new_zeros(responses)
        self.informative = self._x.new_zeros((), dtype=torch.bool)

    @property
    def count(self) -> Tensor:
        """A scalar: the samples held."""
        return self._added.clamp_max(self.capacity)

    def contents(self) -> tuple[Tensor, Tensor, Tensor]:
        """The buffer's features and responses, and which of its rows hold a sample."""
        present = torch.arange(self.capacity, device=self._x.device) < self._added
        return self._x[:-1], self._y[:-1], present

    def add(self, x: Tensor, y: Tensor, valid: Tensor) -> None:
        """Overwrite the oldest samples with the `valid` rows of `(N, F)` and `(N, R)`; N ≤ capacity."""
        order = self._added + valid.cumsum(0) - 1
        slots = torch.where(valid, order % self.capacity, self.capacity)
        x = torch.where(valid[:, None], x, 0)
        y = torch.where(valid[:, None], y, 0)
        if self._moments:
            signs = torch.cat([valid.double(), -(valid & (order >= self.capacity)).double()])
            self._moments.add(torch.cat([x, self._x[slots]]), torch.cat([y, self._y[slots]]), signs)
        self._x.index_copy_(0, slots, x)
        self._y.index_copy_(0, slots, y)
        self._added += valid.sum()

    def refit(self) -> None:
        """Fit to the samples now held. `informative` is false if their responses are all alike."""
        x, y, present = self.contents()
        if self._moments:
            model = self._moments.fit(self.components)
        else:
            model = fit_present_rows(x, y, present, self.components)
        coefficients = model.coefficients()
        self.coefficients.copy_(coefficients)
        self.intercept.copy_(model.intercept())
        self.informative.copy_(((y != y[0]) & present[:, None]).any() & coefficients.any())

    def predict(self, x: Tensor) -> Tensor:
        """`(N, R)` responses, by the last fit."""
        return torch.addmm(self.intercept, x, self.coefficients)
