"""A training run and the folder that it leaves."""

import json
import logging
import time
from collections.abc import Callable
from dataclasses import asdict
from os import PathLike
from pathlib import Path

import torch
import yaml

from ..data.labels import read_dataset
from ..detectors.base import Detector
from ..detectors.model_file import choose_device, save
from ..errors import InputError
from ..tracking import Tracker
from .channel import ChannelTrainer
from .pls import PlsTrainer
from .recipe import ChannelRecipe, PlsRecipe, Recipe
from .trainer import Trainer

MODEL_FILE = "model.safetensors"
_TRAINERS: dict[type[Recipe], Callable[..., Trainer]] = {
    ChannelRecipe: ChannelTrainer,
    PlsRecipe: PlsTrainer,
}

log = logging.getLogger(__name__)


def train(
    recipe: Recipe,
    data: str | PathLike[str],
    out: str | PathLike[str],
    device: str | torch.device | None = None,
) -> Detector:
    """Train on a labelled folder, leaving the recipe, the model, its metrics and a log in `out`."""
    started, out = time.perf_counter(), Path(out)
    if (out / MODEL_FILE).exists():
        raise InputError(
            f"{out}: already holds a trained model; choose another folder, or remove it"
        )
    dataset, chosen = read_dataset(data, "train"), choose_device(device)
    out.mkdir(parents=True, exist_ok=True)
    (out / "recipe.yaml").write_text(yaml.safe_dump(asdict(recipe), sort_keys=False))
    with Tracker(out) as tracker:
        tracker.settings(asdict(recipe))
        detector, metrics = _TRAINERS[type(recipe)](recipe, dataset, chosen, tracker).train()
        tracker.scalars("validation", metrics, 0)
    save(detector, out / MODEL_FILE)
    summary = {"validation": metrics, "seconds": round(time.perf_counter() - started, 1)}
    (out / "metrics.json").write_text(json.dumps(summary, indent=2) + "\n")
    log.info(
        "validation miss rate %.1f%%; wrote %s",
        100 * metrics["log_average_miss_rate"],
        out / MODEL_FILE,
    )
    return detector
