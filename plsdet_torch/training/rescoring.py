"""Fitting the rescorer to what trained verifiers find in whole frames."""

from collections.abc import Iterable

import torch
from torch import Tensor
from torch.nn import functional

from ..boxes import with_aspect
from ..data.labels import Labels
from ..evaluation.matching import HIT, match
from ..models.base import Limits
from ..models.rescorer import NEIGHBOURS, Rescorer, neighbourhoods
from ..models.verified import VerifiedModel
from .loading import LabelledFrame, map_ahead
from .matching import is_known, people_of
from .split import Part

_EPOCHS = 20
_BATCH = 256
_LEARNING_RATE = 0.01
_WEIGHT_DECAY = 0.05
_MATCH = 0.5


def examples(
    model: VerifiedModel, frames: Iterable[LabelledFrame], part: Part, min_height: float
) -> list[Tensor]:
    """For each box of which the labels tell: whether it is a hit, its score, and the rescorer's inputs."""
    aspect = model.settings.crop.aspect

    @torch.no_grad()
    def of_frame(labelled: LabelledFrame) -> list[Tensor]:
        frame, labels, clip = labelled
        images = frame.pixels[None].to(model.calibration.device)
        found, cues = model.evidence(images, Limits(min_height))
        if not found.scores.numel():
            return []
        order = found.scores[0].argsort(descending=True)
        # Unused slots give every box as many neighbours, so that all frames' rows can be joined.
        slots = torch.arange(max(len(order), NEIGHBOURS), device=order.device)
        found = found.take(slots[None] % len(order)).where(slots < len(order))
        boxes, *inputs = (part[0, order].cpu() for part in (*found, cues, *neighbourhoods(found)))
        boxes = with_aspect(boxes, aspect)
        people = Labels.of(people_of(labels, aspect))
        is_hit = torch.from_numpy(match(boxes.double(), people, _MATCH) == HIT)
        known = is_known(boxes, labels, aspect, clip.source not in part.incomplete)
        return [values[known] for values in (is_hit.float(), *inputs)]

    return list(map(torch.cat, zip(*filter(None, map_ahead(of_frame, frames)), strict=True)))


def fit_rescorer(rescorer: Rescorer, rows: list[Tensor], generator: torch.Generator) -> None:
    """Learn from `examples`, so that a box's score and its correction add up to the log odds of a hit."""
    device = next(rescorer.parameters()).device
    rows = [values.to(device) for values in rows]
    epochs = [torch.randperm(len(rows[0]), generator=generator) for _ in range(_EPOCHS)]
    batches = torch.cat(epochs).to(device).split(_BATCH)
    optimiser = torch.optim.AdamW(rescorer.parameters(), _LEARNING_RATE, weight_decay=_WEIGHT_DECAY)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, len(batches))
    for batch in batches:
        is_hit, scores, *inputs = (values[batch] for values in rows)
        with torch.enable_grad():
            loss = functional.binary_cross_entropy_with_logits(scores + rescorer(*inputs), is_hit)
            optimiser.zero_grad()
            loss.backward()
        optimiser.step()
        schedule.step()
    optimiser.zero_grad()
