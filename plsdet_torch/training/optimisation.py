"""Fitting a verifier to a round's samples, by gradient descent."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..backend.threads import parallel_map
from ..errors import require
from ..models.verifier import Prediction, Verifier
from ..settings import require_within
from .loading import prepared
from .memory import batch_size, has_bfloat16
from .samples import Samples, iou_of

# Each rises from 0 to 1 between two IoUs: the targets of objectness and of quality, and the deltas' weight.
_OBJECTNESS = 0.3, 0.5
_QUALITY = 0.45, 0.85
_CORRECTABLE = 0.25, 0.4
_WARM_UP = 40  # Steps in which a round's fresh optimiser learns the size of the gradients.
_CPU_CHUNK = 256  # Samples that are augmented together.
_GPU_CHUNK = 8192
_CPU_BATCH = 64  # Samples that are scored together.
_BYTES_PER_PIXEL = 60  # Of a crop, while it is augmented or scored.

Penalty = Callable[[Verifier, Tensor], Tensor]


@dataclass(frozen=True)
class OptimiserSettings:
    """How the verifiers are fitted, by AdamW. The learning rate falls to 0 over all of the rounds.

    Args:
        epochs: Passes over each round's samples.
        batch_size: Samples in a step.
        learning_rate: At the start.
        weight_decay: Of the filters and the dense weights.
        muon: Take orthogonalised steps for the inner layers, which learn faster so from nothing.
    """

    epochs: int = 2
    batch_size: int = 128
    learning_rate: float = 0.004
    weight_decay: float = 0.1
    muon: bool = False

    def __post_init__(self) -> None:
        require_within(self, epochs=(1, 1000), batch_size=(2, 8192), weight_decay=(0, 1))
        require(0 < self.learning_rate < 1, "learning_rate must lie between 0 and 1")


class History(NamedTuple):
    """`(steps,)` each."""

    losses: Tensor
    learning_rates: Tensor


def _ramp(iou: Tensor, ends: tuple[float, float]) -> Tensor:
    return ((iou - ends[0]) / (ends[1] - ends[0])).clamp(0, 1)


def _losses(verifier: Verifier, seen: Prediction, deltas: Tensor) -> Tensor:
    """`(N,)`: of objectness, of quality, and of the correction if the box is near enough for one."""
    iou = iou_of(deltas)
    errors = (seen.deltas - deltas) / verifier.delta_std
    distance = functional.smooth_l1_loss(
        errors, torch.zeros_like(errors), reduction="none", beta=0.1
    )
    across, down, width, height = distance.unbind(1)
    distance = across + down + height + (width if verifier.settings.widths else 0)
    corrected_iou = iou_of(deltas, seen.deltas.detach())
    cross_entropy = functional.binary_cross_entropy_with_logits
    return (
        cross_entropy(seen.objectness, _ramp(iou, _OBJECTNESS), reduction="none")
        + cross_entropy(seen.quality, _ramp(corrected_iou, _QUALITY), reduction="none")
        + distance * _ramp(iou, _CORRECTABLE)
    )


def _halved(device: torch.device) -> torch.autocast:
    """Half the bits are enough to learn with, and far faster where the processor has them."""
    return torch.autocast("cpu", enabled=has_bfloat16(device))


def _bytes_each(samples: Samples) -> int:
    return _BYTES_PER_PIXEL * samples.crops.shape[2] * samples.crops.shape[3]


@torch.no_grad()
def predict(verifier: Verifier, samples: Samples) -> Prediction:
    """What a verifier sees in samples as they are, on the CPU."""
    device = verifier.delta_std.device
    size = batch_size(device, _bytes_each(samples), _CPU_BATCH, _GPU_CHUNK)

    def look(crops: Tensor) -> Prediction:
        with _halved(device):
            return verifier.predict(crops.to(device))

    parts = parallel_map(look, samples.crops.split(size), device)
    return Prediction(*(torch.cat(values).cpu() for values in zip(*parts, strict=True)))


def objectness_errors(seen: Prediction, samples: Samples) -> Tensor:
    """`(N,)` from 0 to 1: how wrong a verifier was about whether each sample is a person."""
    return (seen.objectness.sigmoid() - _ramp(iou_of(samples.deltas), _OBJECTNESS)).abs()


def mean_loss(verifier: Verifier, samples: Samples) -> float:
    """Of a verifier in evaluation mode, on samples as they are."""
    device = verifier.delta_std.device
    seen = Prediction(*(values.to(device) for values in predict(verifier, samples)))
    return float(_losses(verifier, seen, samples.deltas.to(device)).mean())


def shuffled_batches(
    samples: Samples,
    settings: OptimiserSettings,
    augment: Callable[[Samples, int], Samples],
    generator: torch.Generator,
    device: torch.device,
) -> tuple[int, Iterator[Samples]]:
    """The number of batches in all epochs, and the batches: augmented, half mirrored, and on the device.

    They are prepared in chunks of many, beside the steps that use them. `augment` is given a chunk
    and its number.
    """
    epochs = [torch.randperm(samples.size, generator=generator) for _ in range(settings.epochs)]
    size = min(settings.batch_size, samples.size)
    order = torch.cat(epochs).unfold(0, size, size)
    together = max(batch_size(device, _bytes_each(samples), _CPU_CHUNK, _GPU_CHUNK) // size, 1)

    def gather(job: tuple[int, Tensor]) -> tuple[int, Samples]:
        return job[0], samples.take(job[1].flatten())

    def change(job: tuple[int, Samples]) -> Samples:
        return augment(job[1].to(device), job[0]).mirror_(slice(None, None, 2))

    chunks = prepared(enumerate(order.split(together)), gather, change, device)
    return len(order), (
        chunk.take(slice(first, first + size))
        for chunk in chunks
        for first in range(0, chunk.size, size)
    )


class _Stepper:
    """Takes a step down a verifier's gradients, and clears them."""

    def __init__(self, verifier: Verifier, settings: OptimiserSettings) -> None:
        self._verifier = verifier
        network = verifier.network
        inner = chain(network.features.parameters(), network.hidden.parameters())
        # Muon takes only matrices, so it gets views with a row for each filter.
        self._matrices = {
            weights: weights.detach().movedim(1, -1).view(len(weights), -1)
            for weights in inner
            if settings.muon and weights.ndim > 1
        }
        others = [tensor for tensor in verifier.parameters() if tensor not in self._matrices]
        groups: list[dict[str, Any]] = [
            {"params": [tensor for tensor in others if tensor.ndim > 1]},
            {"params": [tensor for tensor in others if tensor.ndim == 1], "weight_decay": 0},
        ]
        decay = settings.weight_decay
        self._optimisers: list[torch.optim.Optimizer] = [
            torch.optim.AdamW(groups, weight_decay=decay, fused=True)
        ]
        if settings.muon:
            matrices = list(self._matrices.values())
            self._optimisers.append(
                torch.optim.Muon(matrices, weight_decay=decay, adjust_lr_fn="match_rms_adamw")
            )

    def __call__(self, learning_rate: float) -> None:
        for weights, matrix in self._matrices.items():
            assert weights.grad is not None
            matrix.grad = weights.grad.movedim(1, -1).flatten(1)
        for optimiser in self._optimisers:
            for group in optimiser.param_groups:
                group["lr"] = learning_rate
            optimiser.step()
        self._verifier.zero_grad()


def fit_verifier(
    verifier: Verifier,
    batches: tuple[int, Iterator[Samples]],
    settings: OptimiserSettings,
    progress: tuple[float, float],
    penalty: Penalty | None = None,
) -> History:
    """Take a round's steps. `progress` is its span within the run's 0 to 1.

    A verifier that must stay near an earlier one has a `penalty` on each batch's crops. Its batch
    norms keep their statistics.
    """
    verifier.train()
    for module in verifier.modules():
        if penalty and isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d):
            module.eval()
    step = _Stepper(verifier, settings)
    count, samples = batches
    steps = torch.arange(count)
    done = progress[0] + (progress[1] - progress[0]) * steps / count
    rates = settings.learning_rate * (1 - done) * ((steps + 1) / _WARM_UP).clamp_max(1)
    losses = []
    for rate, (crops, deltas) in zip(rates.tolist(), samples, strict=True):
        with torch.enable_grad():
            with _halved(crops.device):
                seen = verifier.predict(crops)
                drift = penalty(verifier, crops) if penalty else 0
            loss = _losses(verifier, seen, deltas).mean()
            (loss + drift).backward()
        step(rate)
        losses.append(loss.detach())
    verifier.eval()
    return History(torch.stack(losses).cpu(), rates)
