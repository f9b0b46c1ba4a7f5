"""What training any detector involves: rounds that can be resumed, and their log."""

import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from hashlib import sha256
from typing import NamedTuple

import torch
from torch import Tensor

from ..data.drawing import contact_sheet
from ..data.labels import Clip
from ..errors import InputError
from ..evaluation import Curve
from ..logger import Logger
from ..runtime.detector import Detector
from .checkpoints import Checkpoint, Checkpoints, Searches
from .loading import FrameLoader
from .recipe import Recipe
from .split import Part, count_people
from .validation import Score, log_curve, validate

SHOWN_NEGATIVES = 48
_SHEET_COLUMNS = 12

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Workspace:
    """A run's data, and where it computes, logs and keeps its rounds."""

    training: Part
    held_out: Part
    device: torch.device
    logger: Logger = field(default_factory=Logger)
    checkpoints: Checkpoints = field(default_factory=Checkpoints)
    loader: FrameLoader = field(default_factory=FrameLoader)

    def under(self, name: str) -> Workspace:
        """That of one part of a run."""
        return replace(
            self, logger=self.logger.under(name), checkpoints=self.checkpoints.under(name)
        )


class Outcome(NamedTuple):
    """What a run hands over and its score, beside that of the model which it started from, if any.

    If training made that model worse, the base is handed over, and the other one is `rejected`.
    """

    detector: Detector
    score: Score
    base: Score | None = None
    rejected: Score | None = None


class Trainer(ABC):
    """Rounds, counted from 1, of sampling the last detector's mistakes and fitting the next."""

    rounds: int

    def __init__(self, recipe: Recipe, workspace: Workspace) -> None:
        """Checks what it can, and does no work yet."""
        self.recipe = recipe
        self.workspace = workspace
        self.device = workspace.device
        self.logger = workspace.logger
        self._seconds: dict[str, float] = {}

    def usable(self, min_height: float, min_visibility: float, group: str) -> tuple[Part, Part]:
        """Both parts with unfit people ignored. Too few are refused, naming the `group` of settings."""
        training = self.workspace.training.ignoring_under(min_height, min_visibility)
        held_out = self.workspace.held_out.ignoring_under(min_height, min_visibility)
        for name, part in ("training", training), ("held-out", held_out):
            if (count := count_people(part.clips)) < 2:
                raise InputError(
                    f"too few people: {count} in the {name} images; label more, or change "
                    f"{group}.min_height or validation_share"
                )
        return training, held_out

    def generator(self, *purpose: str | int) -> torch.Generator:
        """Draws that depend on the seed and their purpose alone, whatever was drawn or skipped before."""
        digest = sha256(repr((self.recipe.seed, *purpose)).encode()).digest()
        return torch.Generator().manual_seed(int.from_bytes(digest[:7]))

    @contextmanager
    def timing(self, step: str, number: int) -> Iterator[None]:
        """Log how long a step of a round takes."""
        started = time.perf_counter()
        yield
        self._seconds[step] = time.perf_counter() - started
        self.logger.scalars("seconds", {step: self._seconds[step]}, number)

    def show_negatives(self, count: int, some: Tensor, number: int) -> None:
        """Log how many negatives a round found, and a sheet of some of their crops."""
        self.logger.scalars("rounds", {"new_negatives": count}, number)
        if self.logger.is_on and len(some):
            step = len(some) // (SHOWN_NEGATIVES + 1) + 1
            self.logger.image(
                "mined_negatives", contact_sheet(some[::step], _SHEET_COLUMNS), number
            )

    def validate(self, detector: Detector) -> Curve:
        """A detector's curve on the held-out frames."""
        return validate(detector, self.workspace.held_out, self.workspace.loader)

    @abstractmethod
    def start(self) -> Detector | None:
        """Do what all rounds share. Gives the detector that comes before the first, if there is one."""

    @abstractmethod
    def clips_of(self, number: int) -> list[Clip]:
        """The frames that a round searches, in the order of its visit."""

    @abstractmethod
    def sample(self, number: int, previous: Detector | None, searches: Searches) -> None:
        """Draw a round's samples. `searches` gets whatever `replay` will need."""

    @abstractmethod
    def fit(self, number: int, previous: Detector | None) -> Detector:
        """Learn from those samples."""

    def replay(self, number: int, previous: Detector | None, searches: Searches) -> None:  # noqa: B027
        """Restore whatever a finished round left behind, apart from its detector."""

    def show_progress(self, detector: Detector, number: int) -> None:
        """Chart a round that is not the last. The last one's point is that of the finished model."""
        log_curve(self.logger, self.validate(detector), number)

    @abstractmethod
    def finish(self, detector: Detector) -> Outcome:
        """Set the last round's thresholds on the held-out frames, and score it there."""

    def run_round(self, number: int, previous: Detector | None) -> Detector:
        """Train a round's detector, or take it from a checkpoint."""
        checkpoints = self.workspace.checkpoints
        if earlier := checkpoints.read(number, self.device):
            self.replay(number, previous, earlier.searches)
            log.info("round %d of %d: resumed", number, self.rounds)
            return earlier.detector
        is_last = number == self.rounds
        searches: Searches = {}
        with self.timing("mining", number):
            self.sample(number, previous, searches)
        with self.workspace.loader.prefetching([] if is_last else self.clips_of(number + 1)):
            detector = self.fit(number, previous)
        if self.logger.is_on and not is_last:
            self.show_progress(detector, number)
        checkpoints.write(number, Checkpoint(detector, searches))
        times = ", ".join(f"{step} {seconds:.0f} s" for step, seconds in self._seconds.items())
        log.info("round %d of %d: %s", number, self.rounds, times)
        return detector

    def train(self) -> Outcome:
        """Start, run every round, and finish."""
        detector = self.run_round(1, self.start())
        for number in range(2, self.rounds + 1):
            detector = self.run_round(number, detector)
        outcome = self.finish(detector)
        log_curve(self.logger, outcome.score.curve, self.rounds)
        return outcome
