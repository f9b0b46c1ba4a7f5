"""A training run and the folder that it leaves."""

import json
import logging
import time
from collections.abc import Callable
from dataclasses import asdict
from hashlib import sha256
from os import PathLike
from pathlib import Path

import torch
import yaml

from ..data.labels import Dataset, read_dataset
from ..data.text import read_text
from ..errors import InputError
from ..files import replacing
from ..logger import Logger
from ..runtime.detector import Detector
from ..runtime.loading import choose_device, save
from .channel import ChannelTrainer
from .checkpoints import Checkpoints
from .checks import check_dataset
from .pls import PlsTrainer
from .recipe import ChannelRecipe, PlsRecipe, Recipe, VerifiedRecipe
from .trainer import Trainer, Workspace
from .verified import VerifiedTrainer

MODEL_FILE, RECIPE_FILE, METRICS_FILE, CHECKPOINTS = (
    "model.safetensors",
    "recipe.yaml",
    "metrics.json",
    "checkpoints",
)
_HEADER = "# Every setting of this run. Its data's digest: "
_TRAINERS: dict[type[Recipe], Callable[..., Trainer]] = {
    ChannelRecipe: ChannelTrainer,
    PlsRecipe: PlsTrainer,
    VerifiedRecipe: VerifiedTrainer,
}

log = logging.getLogger(__name__)


def _digest(dataset: Dataset) -> str:
    digest = sha256()
    for clip in dataset.clips + dataset.backgrounds:
        sizes = [path.stat().st_size for path in clip.source.files if path.exists()]
        digest.update(ascii((clip.source.name, sizes, list(clip.labels))).encode())
        for labels in clip.labels.values():
            digest.update(
                ascii(
                    (labels.boxes.tolist(), labels.ignore.tolist(), labels.visibility.tolist())
                ).encode()
            )
    return digest.hexdigest()[:16]


def _claim(out: Path, recipe: Recipe, dataset: Dataset) -> None:
    """Start a run in a folder, or recognise the same run, interrupted. Nothing else is replaced."""
    text = f"{_HEADER}{_digest(dataset)}\n{yaml.safe_dump(asdict(recipe), sort_keys=False)}"
    earlier = read_text(out / RECIPE_FILE) if (out / RECIPE_FILE).exists() else None
    if (out / MODEL_FILE).exists():
        raise InputError(
            f"{out}: already holds a trained model; choose another folder, or remove it"
        )
    if earlier != text:
        foreign = earlier is not None and not earlier.startswith(_HEADER)
        if foreign or (out / CHECKPOINTS).exists() or (out / METRICS_FILE).exists():
            raise InputError(
                f"{out}: holds a run with other settings or data; choose another folder, or remove it"
            )
        with replacing(out / RECIPE_FILE) as draft:
            draft.write_text(text)


def train(
    recipe: Recipe,
    data: str | PathLike[str],
    out: str | PathLike[str],
    device: str | torch.device | None = None,
) -> Detector:
    """Train on a labelled folder, leaving the recipe, checkpoints, a log, the metrics and the model in `out`.

    The same call resumes a run that was interrupted.
    """
    started, out = time.perf_counter(), Path(out)
    dataset, chosen = read_dataset(data, "train"), choose_device(device)
    check_dataset(dataset)
    _claim(out, recipe, dataset)
    with Logger(out) as logger:
        trainer = _TRAINERS[type(recipe)](
            recipe, dataset, Workspace(chosen, logger, Checkpoints(out / CHECKPOINTS))
        )
        detector, metrics = trainer.train()
        logger.hyperparameters(asdict(recipe), metrics)
    summary = {"validation": metrics, "seconds": round(time.perf_counter() - started, 1)}
    (out / METRICS_FILE).write_text(json.dumps(summary, indent=2) + "\n")
    save(detector, out / MODEL_FILE)
    log.info(
        "validation miss rate %.1f%%; wrote %s",
        100 * metrics["log_average_miss_rate"],
        out / MODEL_FILE,
    )
    return detector
