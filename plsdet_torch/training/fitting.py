"""Fitting the verifiers to a round's views, by gradient descent."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..errors import require
from ..models.verifier import Verifier
from .augmentation import Views
from .offsets import overlap_of

# Each rises from 0 to 1 between two IoUs: the targets of presence and of fit, and the offsets' weight.
_PRESENT, _FITTING, _MOVABLE = (0.3, 0.5), (0.45, 0.85), (0.25, 0.4)
_WARM_UP = 40  # Steps in which a round's fresh optimiser learns the size of the gradients.


@dataclass(frozen=True)
class Fitting:
    """How the verifiers are fitted, by AdamW. The learning rate falls to 0 over all of the rounds.

    Args:
        passes: Over each round's views.
        batch: Views in a step.
        learning_rate: At the start.
        weight_decay: Of the filters and the dense weights.
    """

    passes: int = 2
    batch: int = 128
    learning_rate: float = 0.004
    weight_decay: float = 0.1

    def __post_init__(self) -> None:
        require(self.passes >= 1 and self.batch >= 2, "passes must be at least 1, and batch 2")
        require(
            0 < self.learning_rate < 1 and 0 <= self.weight_decay <= 1,
            "learning_rate and weight_decay must lie between 0 and 1",
        )


def _ramp(overlap: Tensor, ends: tuple[float, float]) -> Tensor:
    return ((overlap - ends[0]) / (ends[1] - ends[0])).clamp(0, 1)


@torch.no_grad()
def presence_errors(verifiers: list[Verifier], views: Views) -> Tensor:
    """`(N,)`, from 0 to 1: how wrong either frozen verifier is about whether each view is a person."""
    target = _ramp(overlap_of(views.offsets, verifiers[0].window.aspect), _PRESENT)
    presence = [
        torch.stack([verifier.predict(crops).objectness for verifier in verifiers])
        for crops in views.crops.split(64)
    ]
    return (torch.cat(presence, 1).sigmoid() - target).abs().amax(0)


def _loss(verifier: Verifier, views: Views) -> Tensor:
    # Half the bits are enough to learn with, and far faster where the processor has them.
    halved = views.crops.is_cpu and torch.cpu.get_capabilities().get("avx512_bf16", False)
    with torch.autocast("cpu", enabled=halved):
        seen = verifier.predict(views.crops)
    overlap = overlap_of(views.offsets, verifier.window.aspect)
    errors = (
        seen.deltas[:, [0, 1, 3]]
        - views.offsets / overlap.new_tensor([verifier.window.aspect, 1, 1])
    ) / verifier.delta_std[[0, 1, 3]]
    distance = functional.smooth_l1_loss(
        errors, torch.zeros_like(errors), reduction="none", beta=0.1
    )
    return (
        functional.binary_cross_entropy_with_logits(seen.objectness, _ramp(overlap, _PRESENT))
        + functional.binary_cross_entropy_with_logits(seen.quality, _ramp(overlap, _FITTING))
        + (distance.sum(1) * _ramp(overlap, _MOVABLE)).mean()
    )


def _half_mirrored(views: Views) -> Views:
    half = len(views.crops) // 2
    views.crops[:half] = views.crops[:half].flip(3)
    views.offsets[:half, 0].neg_()
    return views


def fit_verifiers(
    verifiers: nn.ModuleList,
    views: Views,
    augment: Callable[[Views], Views],
    settings: Fitting,
    progress: tuple[float, float],
    generator: torch.Generator,
) -> Iterator[Tensor]:
    """Take a round's steps, giving both losses at each. `progress` is its span within the run's 0 to 1."""
    weights = list(verifiers.train().parameters())
    groups: list[dict[str, Any]] = [
        {"params": [own for own in weights if own.ndim > 1]},
        {"params": [own for own in weights if own.ndim == 1], "weight_decay": 0},
    ]
    optimiser = torch.optim.AdamW(groups, weight_decay=settings.weight_decay, fused=True)
    count = len(views.crops)
    order = torch.cat([torch.randperm(count, generator=generator) for _ in range(settings.passes)])
    size = min(settings.batch, count)
    batches = order.unfold(0, size, size)
    for step, batch in enumerate(batches):
        done = progress[0] + (progress[1] - progress[0]) * step / len(batches)
        for group in optimiser.param_groups:
            group["lr"] = settings.learning_rate * (1 - done) * min((step + 1) / _WARM_UP, 1)
        changed = _half_mirrored(augment(views.take(batch)))
        with torch.enable_grad():
            losses = torch.stack([_loss(verifier, changed) for verifier in verifiers])  # type: ignore[arg-type]
            optimiser.zero_grad()
            losses.sum().backward()
        optimiser.step()
        yield losses.detach()
