"""Setting a soft cascade's thresholds from people that the trees were not trained on."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from ..errors import require


@dataclass(frozen=True)
class CascadeThresholds:
    """How the cascade's thresholds are set on the held-out images.

    Args:
        recall: Share of the held-out people, the best scored, that the cascade must keep.
        slack: Standard deviations by which each threshold then lies below the lowest of those.
    """

    recall: float = 0.95
    slack: float = 0.5

    def __post_init__(self) -> None:
        require(0 < self.recall <= 1, "recall must be above 0 and at most 1")
        require(self.slack >= 0, "slack must not be negative")

    def rejection(self, running: Tensor) -> Tensor:
        """`(T,)` thresholds from the running scores `(people, shifts, T)`.

        A person is found if any window on them survives, so only their best one has to (Zhang and
        Viola's multiple-instance pruning). The slack allows for people unlike the few held out.
        """
        finals, best_shift = running[..., -1].max(1)
        traces = running[torch.arange(len(running)), best_shift]
        kept = traces[finals.topk(math.ceil(self.recall * len(traces))).indices]
        floor = kept.amin(0) - self.slack * traces.std(0, correction=0)
        return floor - 1e-4 * (1 + floor.abs())  # Sums equal to a threshold are rejected.
