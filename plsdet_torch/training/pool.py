"""The training samples' features, in one matrix that is allocated once."""

from collections.abc import Iterable

import torch
from torch import Tensor


class Pool:
    """Rows of features: the positives first, then up to `capacity` negatives."""

    def __init__(self, positives: int, capacity: int, features: int, device: torch.device) -> None:
        self.device = device
        self._rows = torch.empty(positives + capacity, features, dtype=torch.float32, device=device)
        self.positives = self._rows[:positives]
        self.negatives = self._rows[positives:positives]

    @property
    def samples(self) -> Tensor:
        """`(N, F)`, a view of the rows in use."""
        return self._rows[: len(self.positives) + len(self.negatives)]

    @property
    def is_positive(self) -> Tensor:
        """`(N,)` booleans."""
        return torch.arange(len(self.samples), device=self.device) < len(self.positives)

    def set_positives(self, batches: Iterable[Tensor]) -> None:
        """Fill all of their rows."""
        filled = 0
        for batch in batches:
            self.positives[filled : filled + len(batch)].copy_(batch)
            filled += len(batch)
        assert filled == len(self.positives)

    def add_negatives(self, batches: Iterable[Tensor], generator: torch.Generator) -> int:
        """Fill the free rows, then overwrite old negatives at random. Returns how many were added."""
        space = self._rows[len(self.positives) :]
        old = len(self.negatives)
        slots = torch.cat([torch.arange(old, len(space)), torch.randperm(old, generator=generator)])
        slots = slots.to(self.device)
        added = 0
        for batch in batches:
            space[slots[added : added + len(batch)]] = batch.to(self.device)
            added += len(batch)
        self.negatives = space[: old + added]
        return added
