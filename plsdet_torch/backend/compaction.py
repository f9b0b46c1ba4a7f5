"""Picking out survivors: exactly, or into buffers of fixed capacity that keep every shape static."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

FIRST_CAPACITY = 1024


class Subset(NamedTuple):
    """Positions in rising order. Slots that are not `valid` come last, and hold position 0."""

    positions: Tensor
    valid: Tensor


class Compactor:
    """Keeps just what is marked, so that no work is wasted. It reads sizes on the host."""

    def select(self, name: str, marked: Tensor, guess: int = FIRST_CAPACITY) -> Subset:
        """The marked positions along the last axis of `(..., N)`.

        `name` says which buffer this is, and `guess` how large it should be at first.
        """
        # NumPy is faster, and starts no threads.
        if marked.is_cpu and marked.shape[:-1].numel() == 1:
            positions = torch.from_numpy(np.flatnonzero(marked.numpy())).reshape(
                *marked.shape[:-1], -1
            )
            return Subset(positions, torch.ones_like(positions, dtype=torch.bool))
        return _compact(marked, int(marked.sum(-1).max()))[0]

    def complete(self, device: torch.device) -> Tensor:
        """A scalar: whether everything marked so far was kept."""
        return torch.ones((), dtype=torch.bool, device=device)


EXACT = Compactor()


def _compact(marked: Tensor, capacity: int) -> tuple[Subset, Tensor]:
    """The first `capacity` marked positions, and the most that any row has."""
    if not marked.shape[-1]:
        return Subset(marked.long(), marked), marked.sum()
    counted = marked.cumsum(-1, dtype=torch.int32)
    ranks = torch.arange(1, capacity + 1, dtype=torch.int32, device=marked.device)
    positions = torch.searchsorted(counted, ranks.expand(*marked.shape[:-1], -1).contiguous())
    valid = positions < marked.shape[-1]
    return Subset(positions * valid, valid), counted[..., -1].max()


class FixedCompactor(Compactor):
    """Gives each named buffer a fixed capacity, and notes on the device how much it needed."""

    def __init__(self, capacities: Mapping[str, int]) -> None:
        self._capacities = dict(capacities)
        self.needed: dict[str, Tensor] = {}

    def capacity(self, name: str) -> int:
        """A buffer's slots."""
        return self._capacities[name]

    def select(self, name: str, marked: Tensor, guess: int = FIRST_CAPACITY) -> Subset:
        """See `Compactor.select`. What does not fit is left out, and `needed` shows it."""
        self._capacities.setdefault(name, guess)
        subset, self.needed[name] = _compact(marked, min(self.capacity(name), marked.shape[-1]))
        return subset

    def complete(self, device: torch.device) -> Tensor:
        """See `Compactor.complete`."""
        fitted = [needed <= self.capacity(name) for name, needed in self.needed.items()]
        return torch.stack([super().complete(device), *fitted]).all()
