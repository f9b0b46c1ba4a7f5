"""Fitting a verifier to a round's samples, by gradient descent."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..backend.threads import parallel_map
from ..errors import require
from ..models.verifier import Prediction, Verifier
from ..settings import require_within
from .loading import prepared
from .memory import batch_size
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
    """

    epochs: int = 2
    batch_size: int = 128
    learning_rate: float = 0.004
    weight_decay: float = 0.1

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
    errors = ((seen.deltas - deltas) / verifier.delta_std)[:, :3]  # dw and dh are one output.
    distance = functional.smooth_l1_loss(
        errors, torch.zeros_like(errors), reduction="none", beta=0.1
    )
    cross_entropy = functional.binary_cross_entropy_with_logits
    return (
        cross_entropy(seen.objectness, _ramp(iou, _OBJECTNESS), reduction="none")
        + cross_entropy(seen.quality, _ramp(iou, _QUALITY), reduction="none")
        + distance.sum(1) * _ramp(iou, _CORRECTABLE)
    )


def _bytes_each(samples: Samples) -> int:
    return _BYTES_PER_PIXEL * samples.crops.shape[2] * samples.crops.shape[3]


@torch.no_grad()
def _predict(verifier: Verifier, samples: Samples) -> Prediction:
    device = verifier.delta_std.device
    size = batch_size(device, _bytes_each(samples), _CPU_BATCH, _GPU_CHUNK)
    parts = parallel_map(
        lambda crops: verifier.predict(crops.to(device)), samples.crops.split(size), device
    )
    return Prediction(*map(torch.cat, zip(*parts, strict=True)))


def objectness_errors(verifier: Verifier, samples: Samples) -> Tensor:
    """`(N,)` on the CPU, from 0 to 1: how wrong a verifier is about whether each sample is a person."""
    objectness = _predict(verifier, samples).objectness.cpu().sigmoid()
    return (objectness - _ramp(iou_of(samples.deltas), _OBJECTNESS)).abs()


def mean_loss(verifier: Verifier, samples: Samples) -> float:
    """Of a verifier in evaluation mode, on samples as they are."""
    seen = _predict(verifier, samples)
    return float(_losses(verifier, seen, samples.deltas.to(seen.deltas.device)).mean())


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
    parameters = list(verifier.parameters())
    groups: list[dict[str, Any]] = [
        {"params": [tensor for tensor in parameters if tensor.ndim > 1]},
        {"params": [tensor for tensor in parameters if tensor.ndim == 1], "weight_decay": 0},
    ]
    optimiser = torch.optim.AdamW(groups, weight_decay=settings.weight_decay, fused=True)
    count, samples = batches
    steps = torch.arange(count)
    done = progress[0] + (progress[1] - progress[0]) * steps / count
    rates = settings.learning_rate * (1 - done) * ((steps + 1) / _WARM_UP).clamp_max(1)
    # Half the bits are enough to learn with, and far faster where the processor has them.
    halved = parameters[0].is_cpu and torch.cpu.get_capabilities().get("avx512_bf16", False)
    losses = []
    for rate, (crops, deltas) in zip(rates.tolist(), samples, strict=True):
        for group in optimiser.param_groups:
            group["lr"] = rate
        with torch.enable_grad():
            with torch.autocast("cpu", enabled=halved):
                seen = verifier.predict(crops)
                drift = penalty(verifier, crops) if penalty else 0
            loss = _losses(verifier, seen, deltas).mean()
            optimiser.zero_grad()
            (loss + drift).backward()
        optimiser.step()
        losses.append(loss.detach())
    optimiser.zero_grad()
    verifier.eval()
    return History(torch.stack(losses).cpu(), rates)
