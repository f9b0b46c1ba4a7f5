"""Recipes: all the settings of a training run, read from YAML."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path

import yaml

from ..data.text import read_text
from ..detectors.channel import ChannelDetectorSettings
from ..errors import InputError, reason
from ..learn.boosting import Boosting
from ..settings import describe_settings, parse_settings, require
from .calibration import Calibration
from .negatives import Negatives
from .positives import Positives
from .selection import Selection


@dataclass(frozen=True)
class Recipe:
    """How to train a channel detector.

    Args:
        seed: Decides the validation split, the sampling of negatives and the trees' features.
        validation_share: Share of the images held out to calibrate and to validate.
        rounds: Trees in each round. Every round mines negatives, then trains a fresh ensemble.
        detector: What is stored in the model.
        positives: How people are sampled.
        negatives: How background is sampled.
        selection: Which features the trees may use.
        boosting: How the trees are grown.
        calibration: How the cascade's and the output's thresholds are set.
    """

    seed: int = 0
    validation_share: float = 0.1
    rounds: tuple[int, ...] = (32, 128, 512, 2048)
    detector: ChannelDetectorSettings = field(default_factory=ChannelDetectorSettings)
    positives: Positives = field(default_factory=Positives)
    negatives: Negatives = field(default_factory=Negatives)
    selection: Selection = field(default_factory=Selection)
    boosting: Boosting = field(default_factory=Boosting)
    calibration: Calibration = field(default_factory=Calibration)

    def __post_init__(self) -> None:
        require(0 < self.validation_share < 1, "validation_share must lie between 0 and 1")
        require(min(self.rounds, default=0) >= 1, "rounds must list at least one positive number")


def shipped_recipes() -> dict[str, Path]:
    """The recipes in `configs/`, which a wheel holds inside the package and a checkout beside it."""
    package = Path(__file__).parents[1]
    folder = package / "configs" if (package / "configs").is_dir() else package.parent / "configs"
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def load_recipe(config: str | PathLike[str], overrides: Sequence[str] = ()) -> Recipe:
    """Read a shipped recipe by name, or a YAML file; `overrides` are as on the command line."""
    shipped = shipped_recipes()
    path = shipped[config] if isinstance(config, str) and config in shipped else Path(config)
    if not path.is_file():
        raise InputError(f"{path}: no such recipe; the shipped recipes are {', '.join(shipped)}")
    try:
        values = yaml.safe_load(read_text(path))
    except yaml.YAMLError as error:
        raise InputError(f"{path}: not valid YAML: {reason(error)}") from error
    if not isinstance(values, dict):
        raise InputError(f"{path}: a recipe must be a mapping of settings")
    return parse_settings(Recipe, values, overrides, origin=path)


def settings_help() -> str:
    """An explanation of every setting that a recipe can hold."""
    return describe_settings(Recipe)
