"""Recipes: all the settings of a training run."""

from dataclasses import dataclass, field, replace
from typing import Literal

from ..errors import require
from ..features.blocks import CHEAP_FEATURES
from ..learn.boosting import Boosting
from ..models.channel import ChannelModelSettings
from ..models.pls import PlsModelSettings
from ..models.stages import MAX_COMPONENTS
from ..models.verified import VerifiedModelSettings
from ..settings import require_within
from .augmentation import Augmentation
from .cascade_thresholds import CascadeThresholds
from .feature_selection import FeatureSelection
from .optimisation import OptimiserSettings
from .scenes import SceneSettings
from .teacher import TeacherSettings

# Limits far above real use, which turn a slip of the keyboard into a message.
_SAMPLES = 1, 10_000_000
_PER_PERSON = 10_000
_ROUNDS = 1, 1000
_TREES = 1, 100_000
_HEIGHTS = 1, 100_000
_SCORES = -1_000_000, 1_000_000
_FPPI = 0, 1_000_000


@dataclass(frozen=True)
class Positives:
    """How people are sampled for a pool.

    Args:
        mirror: Also use each person flipped left to right.
        jitter: Also use the eight shifts by this many window pixels; 0 for none.
        random_samples: If above 0, use this many randomly placed windows on a person instead of shifts.
        shift: Such a window is off centre by about this share of the person's height (one deviation).
        scale: Its size is off by about this share.
        stretch: Its width is off by about this share more.
        min_height: Smaller people, in source pixels, are not trained on.
        min_visibility: Nor are people of whom a smaller share is visible.
        most_people: Of more people than this, a random sample is used, which bounds memory.
    """

    mirror: bool = True
    jitter: int = 0
    random_samples: int = 0
    shift: float = 0.025
    scale: float = 0.06
    stretch: float = 0.08
    min_height: float = 20.0
    min_visibility: float = 0.0
    most_people: int = 1500

    def __post_init__(self) -> None:
        require_within(self, shift=(0, 0.25), scale=(0, 0.25), stretch=(0, 0.25), jitter=(0, 16))
        require_within(self, random_samples=(0, _PER_PERSON), most_people=(2, _SAMPLES[1]))
        require_within(self, min_height=_HEIGHTS, min_visibility=(0, 1))

    @property
    def per_person(self) -> int:
        """The windows that each person gives."""
        return self.random_samples or (9 if self.jitter else 1) * (1 + self.mirror)


@dataclass(frozen=True)
class Negatives:
    """How background is sampled for a pool.

    Args:
        per_round: New negatives sought in each round.
        per_image: The most that one image may give in a round.
        pool: The most that are kept. New ones replace old ones at random.
        max_overlap: A negative overlaps every labelled box by less than this.
        min_height: The smallest person that mining searches for; by default the window's own.
        misplaced: New negatives sought in each round among badly placed boxes on labelled people.
        vary: Mirror and stretch each image at random, so that it gives new mistakes.
    """

    per_round: int = 5000
    per_image: int = 25
    pool: int = 10000
    max_overlap: float = 0.1
    min_height: float | None = None
    misplaced: int = 0
    vary: bool = False

    def __post_init__(self) -> None:
        require_within(self, per_round=_SAMPLES, per_image=(1, 100_000), pool=_SAMPLES)
        require_within(self, max_overlap=(0, 1), min_height=_HEIGHTS)
        require(
            0 <= self.misplaced <= self.pool - self.per_round,
            "per_round and misplaced together must be at most the pool's size",
        )


@dataclass(frozen=True)
class Sampling:
    """What each round of the verifiers' training draws, afresh.

    Args:
        per_person: Boxes scattered around each person.
        most_samples: The most such boxes in all.
        copies: Nudged copies of each proposal.
        proposals: The most proposals; those that the verifiers get most wrong are kept.
        frames: The most frames with people, and the most without, that are searched, if there are no scenes.
        min_height: The smallest person searched for. Those under half of it are ignored.
        min_visibility: People of whom a smaller share is visible are ignored.
        lenience: The judge also learns from boxes that the sifter drops by up to these log odds.
        plain_rounds: In so many first rounds, boxes are proposed without `detector.edge_bonus`.
    """

    per_person: int = 40
    most_samples: int = 50_000
    copies: int = 2
    proposals: int = 40_000
    frames: int = 1500
    min_height: float = 45.0
    min_visibility: float = 0.2
    lenience: float = 1.5
    plain_rounds: int = 0

    def __post_init__(self) -> None:
        require_within(self, most_samples=_SAMPLES, proposals=_SAMPLES, frames=_SAMPLES)
        require_within(
            self,
            per_person=(1, _PER_PERSON),
            copies=(1, 100),
            lenience=(0, 100),
            plain_rounds=(0, _ROUNDS[1]),
            min_height=_HEIGHTS,
            min_visibility=(0, 1),
        )


@dataclass(frozen=True)
class Recipe:
    """Settings of any training run.

    Args:
        seed: Decides the validation split and every random choice.
        validation_share: Share of the images held out to calibrate and to validate.
        fppi: False positives an image that the model's default threshold allows there. With
            null, the threshold is the one that gives the best F1.
        teacher: How large pretrained networks complete the labels.
    """

    seed: int = 0
    validation_share: float = 0.1
    fppi: float | None = 0.1
    teacher: TeacherSettings = field(default_factory=TeacherSettings)

    def __post_init__(self) -> None:
        require(0 < self.validation_share < 1, "validation_share must lie between 0 and 1")
        require_within(self, seed=(0, 2**63 - 1), fppi=_FPPI)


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
        cascade: How the cascade's thresholds are set.
    """

    rounds: tuple[int, ...] = (32, 128, 512, 2048)
    selection: FeatureSelection = field(default_factory=FeatureSelection)
    boosting: Boosting = field(default_factory=Boosting)
    mining_slope: float = 0.015
    cascade: CascadeThresholds = field(default_factory=CascadeThresholds)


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
        require(bool(self.rounds), "rounds must list at least one number of trees")
        require_within(self, rounds=_TREES, mining_slope=(-1, 1))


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
        rehearsal: How firmly the verifiers are held to what the base does in other scenes; 0 lets
            them forget.
        blend: How far the result's weights lie from the base's towards the trained ones. Other
            shares are tried if that model is worse than the base on the held-out frames.
        proposer: How the proposer is trained.
        rounds: Times that the verifiers' samples are drawn.
        scenes: How the frames are made to look like video, for the proposer and for the verifiers.
        sampling: What each round draws.
        optimiser: How the verifiers are fitted.
        augmentation: How the samples are varied, for the proposer and for the verifiers.
        detector: What is stored in the model.
    """

    kind: Literal["verified"] = "verified"
    base: str | None = None
    rehearsal: float = 0.06
    blend: float = 0.6
    proposer: ProposerRecipe = field(default_factory=ProposerRecipe)
    rounds: int = 12
    scenes: SceneSettings = field(default_factory=SceneSettings)
    sampling: Sampling = field(default_factory=Sampling)
    optimiser: OptimiserSettings = field(default_factory=OptimiserSettings)
    augmentation: Augmentation = field(default_factory=Augmentation)
    detector: VerifiedModelSettings = field(default_factory=VerifiedModelSettings)

    def __post_init__(self) -> None:
        super().__post_init__()
        require_within(self, rounds=_ROUNDS, rehearsal=(0, 1000), blend=(0.01, 1))
        self.of_proposer()  # It checks its own settings.

    def of_proposer(self) -> ChannelRecipe:
        """The proposer's whole recipe, which splits the data in the same way."""
        return ChannelRecipe(
            self.seed,
            self.validation_share,
            augmentation=self.augmentation,
            detector=replace(self.detector.proposer, edge_bonus=0.0),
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
        require_within(self, rounds=_ROUNDS, components=(1, MAX_COMPONENTS))
        require_within(self, first_features=(CHEAP_FEATURES, 50_000), gate_fppi=_FPPI)
        require_within(self, mining_threshold=_SCORES, gate_margin=_SCORES)
        require(0 < self.first_recall <= 1, "first_recall must be above 0 and at most 1")


KINDS: dict[str, type[Recipe]] = {
    "channel": ChannelRecipe,
    "pls": PlsRecipe,
    "verified": VerifiedRecipe,
}
