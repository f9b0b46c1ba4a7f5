"""What a stream has learned of its scene, and how it chooses the samples to learn from."""

import copy
import math
from collections.abc import Callable

import torch
from torch import Tensor

from ..errors import require
from .ring import RingRegression

_HIGHEST_SHARE = 4  # One in this many of a crowded frame's samples are its strongest responses.
_MIXERS = 0x2C1B3C6D, 0x297A2D39  # Odd constants that scatter bits well.


class Regressions:
    """A gate's regression for each gated stage, and the location regression if the set-up has it."""

    def __init__(
        self,
        gates: list[RingRegression],
        location: RingRegression | None,
        intake: int,
        keep_last: bool,
        device: torch.device,
    ) -> None:
        """One frame adds at most `intake` samples to a regression: with `keep_last`, its last ones."""
        self.gates = gates
        self.location = location
        self._intake = intake
        self._keep_last = keep_last
        self._updates = torch.zeros((), dtype=torch.int64, device=device)

    @property
    def later(self) -> list[RingRegression]:
        """Those that see F2: all but the first gate's."""
        return self.gates[1:] + ([self.location] if self.location else [])

    def later_coefficients(self) -> Tensor:
        """`(F2, C)`: theirs, side by side, so that one pass over the features serves them all."""
        return torch.cat([regression.coefficients for regression in self.later], 1)

    def predict(self, regression: RingRegression, responses: Tensor) -> Tensor:
        """One of `later`'s predictions, from features times `later_coefficients`."""
        parts = responses.split([len(other.intercept) for other in self.later], 1)
        return parts[self.later.index(regression)] + regression.intercept

    def adopt(self, other: Regressions) -> None:
        """Take copies of another stream's regressions, which must include all that these need."""
        require(
            len(other.gates) >= len(self.gates)
            and (other.location is not None or self.location is None),
            "the frozen regressions were learned with a set-up that has fewer of them",
        )
        device = self._updates.device
        require(other._updates.device == device, f"the frozen regressions are not on {device}")
        self.gates = copy.deepcopy(other.gates[: len(self.gates)])
        self.location = self.location and copy.deepcopy(other.location)

    def _shuffle_keys(self, windows: Tensor) -> Tensor:
        """Distinct numbers from 0 to 1, by window and update, alike on every device."""
        keys = windows.add(self._updates % 1000, alpha=1_000_003)
        for mixer in _MIXERS:
            keys = keys * mixer % 2**31
            keys = keys ^ (keys >> 15)
        return keys.double() / 2**31

    def learn(
        self,
        regression: RingRegression,
        windows: Tensor,
        valid: Tensor,
        strength: Tensor | None,
        samples: Callable[[Tensor], tuple[Tensor, Tensor]],
    ) -> None:
        """Add some of the `valid` windows and refit; `samples` gives chosen positions' x and y.

        Of more windows than a frame may add, a quarter are the strongest and the rest random, in
        random order. The last ones would all come from the same scale.
        """
        if not len(windows):
            return
        intake = min(self._intake, regression.capacity)
        keys = windows.double() if self._keep_last else self._shuffle_keys(windows)
        priority = keys
        if strength is not None and not self._keep_last:
            strongest = (
                strength.masked_fill(~valid, -math.inf)
                .topk(min(intake // _HIGHEST_SHARE, len(keys)))
                .indices
            )
            priority = keys + torch.zeros_like(keys).index_fill_(0, strongest, 1)
        chosen = priority.masked_fill(~valid, -1).topk(min(intake, len(keys))).indices
        chosen = chosen[keys[chosen].argsort()]
        regression.add(*samples(chosen), valid[chosen])
        regression.refit()

    def count_update(self, happened: Tensor) -> None:
        """Move on to the next frame's random choices."""
        self._updates += happened
