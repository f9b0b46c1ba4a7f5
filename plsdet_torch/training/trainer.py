"""What training any detector involves: a split, rounds that can be resumed, and their log."""

import copy
import logging
import math
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from ..data.drawing import contact_sheet, draw
from ..data.labels import Dataset
from ..errors import InputError
from ..evaluation import Curve
from ..evaluation.plots import curve_figure, figure_pixels
from ..evaluation.scoring import NobodyCountsError
from ..logger import Logger
from ..pixels import as_tensor
from ..runtime.detector import Detector
from .checkpoints import Checkpoint, Checkpoints, Searches
from .recipe import Recipe
from .split import split, validate

_SHOWN, _SAMPLES = 48, 4  # Crops or images, and drawn frames, that go to the log.

log = logging.getLogger(__name__)


def require_people(count: int, part: str, group: str) -> None:
    """Refuse a part of the data with too few people, naming the group of settings that decides."""
    if count < 2:
        raise InputError(
            f"too few people: {count} in the {part} images; label more, or change "
            f"{group}.min_height or validation_share"
        )
    log.info("%d people in the %s images", count, part)


@dataclass(frozen=True)
class Workspace:
    """Where a run computes, logs and keeps its rounds."""

    device: torch.device
    logger: Logger = field(default_factory=Logger)
    checkpoints: Checkpoints = field(default_factory=Checkpoints)

    def under(self, name: str) -> "Workspace":
        """That of one part of a run."""
        return Workspace(self.device, self.logger.under(name), self.checkpoints.under(name))


class Trainer(ABC):
    """A run's state, and its rounds."""

    rounds: int
    search_height: float  # The smallest person that is searched for between rounds.
    start: Detector | None = None  # What comes before the first round.

    def __init__(self, recipe: Recipe, dataset: Dataset, workspace: Workspace) -> None:
        self.recipe, self.device, self.logger = recipe, workspace.device, workspace.logger
        self._checkpoints = workspace.checkpoints
        self.generator = torch.Generator().manual_seed(recipe.seed)
        self.training, self.held_out = split(dataset, recipe.validation_share, self.generator)
        self._seconds: dict[str, float] = {}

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
        if len(some):
            sheet = contact_sheet(some[:: -(-len(some) // _SHOWN)], _SHOWN // 4)
            self.logger.image("mined_negatives", sheet, number)

    def validate(self, detector: Detector) -> Curve:
        """A detector's whole curve on the held-out images, searched as it is by default."""
        searching = copy.copy(detector).configure(
            min_height=detector.settings.min_height, threshold=-math.inf
        )
        return validate(searching, self.held_out)

    def _show_progress(self, detector: Detector, number: int) -> None:
        """Log a quick look at some held-out images, in which nobody may be tall enough."""
        if self.logger.is_on:
            few = replace(
                self.held_out,
                clips=self.held_out.clips[:_SHOWN],
                backgrounds=self.held_out.backgrounds[:_SHOWN],
            )
            searching = copy.copy(detector).configure(
                min_height=self.search_height,
                threshold=-math.inf,
            )
            with suppress(NobodyCountsError):
                self.logger.scalars(
                    "rounds",
                    {"validation_miss_rate": validate(searching, few).log_average_miss_rate},
                    number,
                )

    def _show_result(self, detector: Detector, curve: Curve) -> None:
        if self.logger.is_on:
            self.logger.image(
                "validation/curve", figure_pixels(curve_figure({"validation": curve})), 0
            )
            for index, clip in enumerate(self.held_out.clips[:_SAMPLES]):
                frame, _ = next(clip.frames())
                self.logger.image(
                    f"validation/detections_{index}",
                    as_tensor(draw(frame, detector(frame.pixels))),
                    0,
                )

    @abstractmethod
    def new_round(self, number: int, previous: Detector | None, searches: Searches) -> Detector:
        """Learn from the previous detector's mistakes. `searches` gets what `replay` will need."""

    def replay(self, number: int, previous: Detector | None, searches: Searches) -> None:  # noqa: B027
        """Restore whatever a finished round left behind, apart from its detector."""

    @abstractmethod
    def finish(self, detector: Detector) -> tuple[Detector, Curve]:
        """Calibrate the last round's detector on the held-out images, and give its curve there."""

    def run_round(self, number: int, previous: Detector | None) -> Detector:
        """Train a round's detector, or take it from a checkpoint."""
        if earlier := self._checkpoints.read(number, self.device):
            self.replay(number, previous, earlier.searches)
            self.generator.set_state(earlier.random_state)
            log.info("round %d of %d: resumed", number + 1, self.rounds)
            return earlier.detector
        searches: Searches = {}
        detector = self.new_round(number, previous, searches)
        self._checkpoints.write(number, Checkpoint(detector, searches, self.generator.get_state()))
        self._show_progress(detector, number)
        times = ", ".join(f"{step} {seconds:.0f} s" for step, seconds in self._seconds.items())
        log.info("round %d of %d: %s", number + 1, self.rounds, times)
        return detector

    def train(self) -> tuple[Detector, dict[str, float]]:
        """Run every round and `finish`; gives the detector and its figures on the held-out images."""
        detector = self.run_round(0, self.start)
        for number in range(1, self.rounds):
            detector = self.run_round(number, detector)
        detector, curve = self.finish(detector)
        self._show_result(detector, curve)
        return detector, {
            "log_average_miss_rate": curve.log_average_miss_rate,
            "recall_at_fppi": curve.recall_at(self.recipe.fppi),
            "people": curve.people,
        }
