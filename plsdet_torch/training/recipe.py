"""Recipes: all the settings of a training run, read from YAML."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Literal

import yaml

from ..data.text import read_text
from ..detectors.channel import ChannelDetectorSettings
from ..detectors.pls import PlsDetectorSettings
from ..detectors.stages import MAX_COMPONENTS
from ..detectors.verified import VerifiedSettings
from ..errors import InputError, reason
from ..features.blocks import CHEAP_FEATURES
from ..learn.boosting import Boosting
from ..settings import describe_settings, parse_settings, require
from .augmentation import Augmentation
from .calibration import Calibration
from .negatives import Negatives
from .positives import Positives
from .selection import Selection


@dataclass(frozen=True)
class Recipe:
    """Settings of any training run.

    Args:
        seed: Decides the validation split and every random choice.
        validation_share: Share of the images held out to calibrate and to validate.
        fppi: False positives an image that the model's default threshold allows there.
        positives: How people are sampled.
        negatives: How background is sampled.
        augmentation: How the samples are varied.
    """

    seed: int = 0
    validation_share: float = 0.1
    fppi: float = 0.1
    positives: Positives = field(default_factory=Positives)
    negatives: Negatives = field(default_factory=Negatives)
    augmentation: Augmentation = field(default_factory=Augmentation)

    def __post_init__(self) -> None:
        require(0 < self.validation_share < 1, "validation_share must lie between 0 and 1")
        require(self.fppi >= 0 and 0 <= self.seed < 2**63, "fppi and seed must not be negative")


@dataclass(frozen=True)
class BoostedRecipe(Recipe):
    """Settings of a run that trains boosted trees.

    Args:
        rounds: Trees in each round. Every round mines negatives, then trains a fresh ensemble.
        selection: Which features the trees may use.
        boosting: How the trees are grown.
    """

    rounds: tuple[int, ...] = (32, 128, 512, 2048)
    selection: Selection = field(default_factory=Selection)
    boosting: Boosting = field(default_factory=Boosting)

    def __post_init__(self) -> None:
        super().__post_init__()
        require(min(self.rounds, default=0) >= 1, "rounds must list at least one positive number")


@dataclass(frozen=True)
class ChannelRecipe(BoostedRecipe):
    """How to train a channel detector.

    Args:
        kind: Which detector the recipe is for.
        mining_slope: While mining, the cascade's threshold starts at -1 and falls by this a tree.
        calibration: How the cascade's thresholds are set.
        detector: What is stored in the model.
    """

    kind: Literal["channel"] = "channel"
    mining_slope: float = 0.015
    calibration: Calibration = field(default_factory=Calibration)
    detector: ChannelDetectorSettings = field(default_factory=ChannelDetectorSettings)


@dataclass(frozen=True)
class PartRecipe:
    """How a verified detector's proposer, or its judge, is trained.

    Args:
        rounds: Trees in each round.
        fppi: Wrong boxes an image that the proposer passes on, or that the judge is passed.
        augment: Vary the samples as the verifier's are varied.
        selection: Which features the trees may use.
        positives: How people are sampled.
        negatives: How background is sampled.
        boosting: How the trees are grown.
        calibration: How the cascade's thresholds are set.
    """

    rounds: tuple[int, ...] = (32, 128, 256)
    fppi: float = 20.0
    augment: bool = False
    selection: Selection = field(default_factory=Selection)
    positives: Positives = field(default_factory=Positives)
    negatives: Negatives = field(default_factory=Negatives)
    boosting: Boosting = field(default_factory=Boosting)
    calibration: Calibration = field(default_factory=Calibration)


@dataclass(frozen=True)
class VerifiedRecipe(BoostedRecipe):
    """How to train a verified detector. Settings at the top level are the verifier's.

    Args:
        kind: Which detector the recipe is for.
        location_components: Latent vectors of the location regression.
        mining_threshold: The score from which a wrong box is a hard negative; 0.5 is the trees' zero.
        proposer: How the proposer is trained.
        judge: How the judge is trained.
        detector: What is stored in the model.
    """

    kind: Literal["verified"] = "verified"
    location_components: int = 30
    mining_threshold: float = 0.4
    proposer: PartRecipe = field(default_factory=PartRecipe)
    judge: PartRecipe = field(default_factory=PartRecipe)
    detector: VerifiedSettings = field(default_factory=VerifiedSettings)

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.location_components >= 1, "location_components must be at least 1")
        require(
            self.positives.random_views > 0, "the location regression needs positives.random_views"
        )
        self.of_part("proposer")  # Each checks its own settings.
        self.of_part("judge")

    def of_part(self, name: Literal["proposer", "judge"]) -> ChannelRecipe:
        """A part's whole recipe, which splits the data in the same way."""
        own = dict(vars(getattr(self, name)))
        augmentation = self.augmentation if own.pop("augment") else Augmentation()
        return ChannelRecipe(
            self.seed,
            self.validation_share,
            augmentation=augmentation,
            detector=getattr(self.detector, name),
            **own,
        )


@dataclass(frozen=True)
class PlsRecipe(Recipe):
    """How to train a PLS detector.

    Args:
        kind: Which detector the recipe is for.
        rounds: Times that both stages are fitted; all but the first follow a search for negatives.
        mining_threshold: The score from which a window on background is a hard negative.
        components: Latent vectors of each stage.
        first_features: The size of the first stage's feature set, F2.
        first_recall: Share of the held-out people that the first stage keeps.
        gate_fppi: The second stage's gate is set for a curve that goes as far as this.
        gate_margin: How far below the score there it is set, to allow for errors of prediction.
        detector: What is stored in the model.
    """

    kind: Literal["pls"] = "pls"
    rounds: int = 4
    mining_threshold: float = 0.0
    components: int = 20
    first_features: int = 2210
    first_recall: float = 0.99
    gate_fppi: float = 1.5
    gate_margin: float = 4.0
    detector: PlsDetectorSettings = field(default_factory=PlsDetectorSettings)

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.rounds >= 1, "rounds must be at least 1")
        require(
            1 <= self.components <= MAX_COMPONENTS, f"components must be from 1 to {MAX_COMPONENTS}"
        )
        require(
            CHEAP_FEATURES <= self.first_features <= 50_000,
            f"first_features must be from {CHEAP_FEATURES} to 50,000",
        )
        require(0 < self.first_recall <= 1, "first_recall must be above 0 and at most 1")


_KINDS: dict[str, type[Recipe]] = {
    "channel": ChannelRecipe,
    "pls": PlsRecipe,
    "verified": VerifiedRecipe,
}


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
    if (kind := str(values.get("kind", "channel"))) not in _KINDS:
        raise InputError(f"{path}: kind must be one of {', '.join(_KINDS)}, not {kind!r}")
    return parse_settings(_KINDS[kind], values, overrides, origin=path)


def settings_help() -> str:
    """An explanation of every setting that a recipe can hold."""
    return "\n".join(
        f"Recipes of kind {name}\n\n{describe_settings(kind)}" for name, kind in _KINDS.items()
    )
