"""Recipes: all the settings of a training run, read from YAML."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Literal

import yaml

from ..data.text import read_text
from ..errors import InputError, reason, require
from ..features.blocks import CHEAP_FEATURES
from ..learn.boosting import Boosting
from ..models.channel import ChannelModelSettings
from ..models.pls import PlsModelSettings
from ..models.stages import MAX_COMPONENTS
from ..models.verified import VerifiedModelSettings
from ..settings import describe_settings, parse_settings
from .augmentation import Augmentation
from .calibration import Calibration
from .fitting import Fitting
from .negatives import Negatives
from .positives import Positives
from .sampling import Sampling
from .selection import Selection


@dataclass(frozen=True)
class Recipe:
    """Settings of any training run.

    Args:
        seed: Decides the validation split and every random choice.
        validation_share: Share of the images held out to calibrate and to validate.
        fppi: False positives an image that the model's default threshold allows there.
    """

    seed: int = 0
    validation_share: float = 0.1
    fppi: float = 0.1

    def __post_init__(self) -> None:
        require(0 < self.validation_share < 1, "validation_share must lie between 0 and 1")
        require(self.fppi >= 0 and 0 <= self.seed < 2**63, "fppi and seed must not be negative")


@dataclass(frozen=True)
class PooledRecipe(Recipe):
    """Settings of a run that trains on a pool of windows.

    Args:
        positives: How people are sampled.
        negatives: How background is sampled.
        augmentation: How the samples are varied.
    """

    positives: Positives = field(default_factory=Positives)
    negatives: Negatives = field(default_factory=Negatives)
    augmentation: Augmentation = field(default_factory=Augmentation)


@dataclass(frozen=True)
class Trees:
    """How a cascade of boosted trees is trained.

    Args:
        rounds: Trees in each round. Every round mines negatives, then trains a fresh ensemble.
        selection: Which features the trees may use.
        boosting: How the trees are grown.
        mining_slope: While mining, the cascade's threshold starts at -1 and falls by this a tree.
        calibration: How the cascade's thresholds are set.
    """

    rounds: tuple[int, ...] = (32, 128, 512, 2048)
    selection: Selection = field(default_factory=Selection)
    boosting: Boosting = field(default_factory=Boosting)
    mining_slope: float = 0.015
    calibration: Calibration = field(default_factory=Calibration)


@dataclass(frozen=True)
class ChannelRecipe(Trees, PooledRecipe):
    """How to train a channel detector.

    Args:
        kind: Which detector the recipe is for.
        detector: What is stored in the model.
    """

    kind: Literal["channel"] = "channel"
    detector: ChannelModelSettings = field(default_factory=ChannelModelSettings)

    def __post_init__(self) -> None:
        super().__post_init__()
        require(min(self.rounds, default=0) >= 1, "rounds must list at least one positive number")


@dataclass(frozen=True)
class ProposerRecipe(Trees):
    """How a verified detector's proposer is trained.

    Args:
        fppi: Wrong boxes an image that it passes on. Fewer are faster, and lose more people.
        positives: How people are sampled.
        negatives: How background is sampled.
    """

    fppi: float = 25.0
    positives: Positives = field(default_factory=Positives)
    negatives: Negatives = field(default_factory=Negatives)


@dataclass(frozen=True)
class VerifiedRecipe(Recipe):
    """How to train a verified detector.

    Args:
        kind: Which detector the recipe is for.
        base: A model, by name or file, to train further. Its proposer is kept if it suits the data.
        proposer: How the proposer is trained.
        rounds: Times that the verifiers' views are drawn.
        sampling: What each round draws.
        fitting: How the verifiers are fitted.
        augmentation: How the samples are varied, for the proposer and for the verifiers.
        detector: What is stored in the model.
    """

    kind: Literal["verified"] = "verified"
    base: str | None = None
    proposer: ProposerRecipe = field(default_factory=ProposerRecipe)
    rounds: int = 12
    sampling: Sampling = field(default_factory=Sampling)
    fitting: Fitting = field(default_factory=Fitting)
    augmentation: Augmentation = field(default_factory=Augmentation)
    detector: VerifiedModelSettings = field(default_factory=VerifiedModelSettings)

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.rounds >= 1, "rounds must be at least 1")
        self.of_proposer()  # It checks its own settings.

    def of_proposer(self) -> ChannelRecipe:
        """The proposer's whole recipe, which splits the data in the same way."""
        return ChannelRecipe(
            self.seed,
            self.validation_share,
            augmentation=self.augmentation,
            detector=self.detector.proposer,
            **vars(self.proposer),
        )


@dataclass(frozen=True)
class PlsRecipe(PooledRecipe):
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
    detector: PlsModelSettings = field(default_factory=PlsModelSettings)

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
