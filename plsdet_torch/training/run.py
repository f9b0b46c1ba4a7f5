"""A training run and the folder that it leaves."""

import json
import logging
import time
from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from hashlib import sha256
from itertools import islice
from os import PathLike
from os.path import commonpath
from pathlib import Path
from typing import Any

import torch
import yaml

from ..data.drawing import draw
from ..data.labels import Dataset, read_dataset
from ..data.text import read_text
from ..errors import InputError, reason
from ..evaluation.plots import curve_figure, figure_pixels
from ..files import replacing
from ..logger import Logger
from ..pixels import as_image, as_tensor
from ..runtime.detector import Detector
from ..runtime.loading import choose_device, identity, save
from .channel import ChannelTrainer
from .checkpoints import Checkpoints
from .checks import check_dataset
from .finetuning import FineTuner
from .pls import PlsTrainer
from .recipe import ChannelRecipe, PlsRecipe, Recipe, VerifiedRecipe
from .split import count_frames, count_people, split
from .teacher import model_labelled, unlabelled_images
from .trainer import Outcome, Trainer, Workspace
from .validation import Score
from .verified import VerifiedTrainer

MODEL_FILE = "model.safetensors"
RECIPE_FILE = "recipe.yaml"
METRICS_FILE = "metrics.json"
CURVE_FILE = "curve.png"
CHECKPOINTS = "checkpoints"
_HEADER = "# Every setting of this run. Its data's digest: "
_DRAWN_FRAMES = 4

Data = str | PathLike[str] | Dataset

log = logging.getLogger(__name__)


def _trainer(recipe: Recipe, workspace: Workspace) -> Trainer:
    if isinstance(recipe, ChannelRecipe):
        return ChannelTrainer(recipe, workspace)
    if isinstance(recipe, PlsRecipe):
        return PlsTrainer(recipe, workspace)
    assert isinstance(recipe, VerifiedRecipe)
    return (VerifiedTrainer if recipe.base is None else FineTuner)(recipe, workspace)


def _digest(parts: Iterable[object]) -> str:
    digest = sha256()
    for part in parts:
        digest.update(ascii(part).encode())
    return digest.hexdigest()[:16]


def _contents(datasets: Sequence[Dataset]) -> Iterable[object]:
    """The files' names and sizes, and the labels as they were read. Where the files lie is left out."""
    for dataset in datasets:
        for clip in dataset.clips + dataset.backgrounds:
            yield (
                clip.source.name,
                [path.stat().st_size for path in clip.source.files if path.exists()],
            )
            for number, labels in clip.labels.items():
                yield (
                    number,
                    labels.boxes.tolist(),
                    labels.ignore.tolist(),
                    labels.visibility.tolist(),
                )


def _about(datasets: Sequence[Dataset], workspace: Workspace) -> dict[str, Any]:
    """What tells one run's data from another's."""
    paths = [
        [clip.source.path.absolute() for clip in dataset.clips + dataset.backgrounds]
        for dataset in datasets
    ]
    training = workspace.training
    held_out = workspace.held_out
    return {
        "folders": ", ".join(commonpath(some) for some in paths if some),
        "digest": _digest(_contents(datasets)),
        "frames": count_frames(training.clips + training.backgrounds),
        "people": count_people(training.clips),
        "held_out_frames": count_frames(held_out.clips + held_out.backgrounds),
    }


def _outcome(trainer: Trainer) -> Outcome:
    try:
        return trainer.train()
    except InputError:
        raise
    except ValueError as error:  # The learners refuse samples from which nothing can be learned.
        raise InputError(f"cannot learn from this data: {reason(error)}") from error
    except torch.OutOfMemoryError as error:
        raise InputError(
            "the GPU's memory ran out; the same command resumes the run, on it or with --device cpu"
        ) from error


def _refuse_finished(out: Path) -> None:
    if (out / MODEL_FILE).exists():
        raise InputError(
            f"{out}: already holds a trained model; choose another folder, or remove it"
        )


def _claim(out: Path, description: str) -> None:
    """Start a run in a folder, or recognise the same run, interrupted. Nothing else is replaced."""
    earlier = read_text(out / RECIPE_FILE) if (out / RECIPE_FILE).exists() else None
    if earlier == description:
        return
    is_foreign = earlier is not None and not earlier.startswith(_HEADER)
    if is_foreign or (out / CHECKPOINTS).exists() or (out / METRICS_FILE).exists():
        raise InputError(
            f"{out}: holds a run with other settings or data; choose another folder, or remove it"
        )
    with replacing(out / RECIPE_FILE, keep=True) as draft:
        draft.write_text(description)


def _scores(outcome: Outcome) -> dict[str, Score]:
    """By their names in `metrics.json`."""
    scores = {"base": outcome.base, "rejected": outcome.rejected, "validation": outcome.score}
    return {name: score for name, score in scores.items() if score}


def _show(outcome: Outcome, workspace: Workspace, out: Path) -> None:
    """The held-out curves, and the model's boxes in a few frames."""
    new = outcome.rejected or outcome.score
    curves = {"new model": new.curve} | ({"base": outcome.base.curve} if outcome.base else {})
    pixels = figure_pixels(curve_figure(curves))
    workspace.logger.image("validation/curve", pixels, 0)
    with replacing(out / CURVE_FILE, keep=True) as draft:
        as_image(pixels).save(draft)
    frames = islice(workspace.loader.frames(workspace.held_out.clips), _DRAWN_FRAMES)
    for index, (frame, _, _) in enumerate(frames):
        drawn = draw(frame, outcome.detector(frame.pixels).to("cpu"))
        workspace.logger.image(f"validation/detections_{index}", as_tensor(drawn), 0)


def _final_figures(metrics: dict[str, Any]) -> dict[str, float]:
    """Those by which runs are compared."""
    names = "log_average_miss_rate", "f1"
    figures = {name: metrics["validation"][name] for name in (*names, "ap50")}
    return figures | {f"base_{name}": metrics["base"][name] for name in names if "base" in metrics}


def train(
    recipe: Recipe,
    data: Data | Sequence[Data],
    out: str | PathLike[str],
    device: str | torch.device | None = None,
    unlabelled: Sequence[str | PathLike[str]] = (),
) -> Detector:
    """Train, leaving the recipe, checkpoints, a log, the metrics and the model in `out`.

    `data` is one or more labelled folders, or what `read_dataset` has made of them. `unlabelled`
    are folders of images for the recipe's teacher to label. The same call resumes a run that was
    interrupted.
    """
    started = time.perf_counter()
    out = Path(out)
    _refuse_finished(out)
    given = [data] if isinstance(data, str | PathLike | Dataset) else data
    datasets = [one if isinstance(one, Dataset) else read_dataset(one, "train") for one in given]
    datasets += map(unlabelled_images, unlabelled)
    for dataset in datasets:
        check_dataset(dataset)
    device = choose_device(device)
    datasets = model_labelled(datasets, recipe.teacher, device)
    training, held_out = split(datasets, recipe.validation_share, recipe.seed)
    workspace = Workspace(training, held_out, device)
    checked = _trainer(recipe, workspace)  # Whatever it refuses leaves no folder behind.

    about_data = _about(datasets, workspace)
    description = f"{_HEADER}{about_data['digest']}\n"
    if isinstance(checked, FineTuner):
        description += f"# Its base's digest: {_digest(identity(checked.base))}\n"
    description += yaml.safe_dump(asdict(recipe), sort_keys=False)
    _claim(out, description)
    log.info("training on %(people)d people in %(frames)d frames", about_data)

    with Logger(out) as logger:
        checkpoints = Checkpoints(out / CHECKPOINTS, description)
        workspace = replace(workspace, logger=logger, checkpoints=checkpoints)
        outcome = _outcome(_trainer(recipe, workspace))
        metrics: dict[str, Any] = {
            name: score.figures(recipe.fppi) for name, score in _scores(outcome).items()
        }
        _show(outcome, workspace, out)
        logger.hyperparameters({"data": about_data} | asdict(recipe), _final_figures(metrics))
    metrics |= {"data": about_data, "seconds": round(time.perf_counter() - started, 1)}
    with replacing(out / METRICS_FILE, keep=True) as draft:
        draft.write_text(json.dumps(metrics, indent=2) + "\n")
    with replacing(out / MODEL_FILE, keep=True) as draft:
        save(outcome.detector, draft)
    return outcome.detector
