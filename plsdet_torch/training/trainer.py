"""What training any detector involves: a split, a pool of samples, and rounds of hard negatives."""

import logging
import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

import torch
from torch import Tensor

from ..data.labels import Dataset
from ..detectors.base import Detector
from ..errors import InputError
from ..evaluation import Curve
from ..tracking import Tracker
from .crops import Cropper
from .negatives import negative_crops
from .pool import Pool
from .positives import People, Positives
from .recipe import Recipe
from .split import split, validate

log = logging.getLogger(__name__)


def metrics_of(curve: Curve, fppi: float) -> dict[str, float]:
    """The figures that a run reports of its validation."""
    return {
        "log_average_miss_rate": curve.log_average_miss_rate,
        "recall_at_threshold": curve.recall_at(fppi),
        "people": curve.people,
    }


class Trainer(ABC):
    """A run's state. A subclass calls `fill_pool`, and says how many `rounds` there are."""

    rounds: int

    def __init__(
        self, recipe: Recipe, dataset: Dataset, cropper: Cropper, tracker: Tracker
    ) -> None:
        self.recipe, self.cropper, self.device, self.tracker = (
            recipe,
            cropper,
            cropper.device,
            tracker,
        )
        self.generator = torch.Generator().manual_seed(recipe.seed)
        self.training, self.held_out = split(dataset, recipe.validation_share, self.generator)
        self._seconds: dict[str, float] = {}

    def _people_of(self, part: Dataset, settings: Positives, name: str) -> People:
        people = People(part.clips, self.cropper, settings)
        if people.count < 2:
            raise InputError(
                f"too few people: {people.count} in the {name} images; label more, or change "
                "positives.min_height or validation_share"
            )
        log.info("%d people in the %s images", people.count, name)
        return people

    def people(self) -> People:
        """The people to train on."""
        return self._people_of(self.training, self.recipe.positives, "training")

    def fill_pool(
        self,
        people: People,
        extract: Callable[[Tensor], Tensor],
        features: int,
        held_out_jitter: int,
    ) -> None:
        """Describe the people, and the held-out ones as `unseen` `(people, views, features)`."""
        self._extract = extract
        self.pool = Pool(
            people.count * people.views, self.recipe.negatives.pool, features, self.device
        )
        people.describe(extract, self.pool.positives)
        sliding = replace(self.recipe.positives, mirror=False, jitter=held_out_jitter)
        unseen = self._people_of(self.held_out, sliding, "held-out")
        self.unseen = self.pool.positives.new_empty(unseen.count, unseen.views, features)
        unseen.describe(extract, self.unseen.flatten(0, 1))

    @contextmanager
    def timing(self, step: str, number: int) -> Iterator[None]:
        """Log how long a step of a round takes."""
        started = time.perf_counter()
        yield
        self._seconds[step] = time.perf_counter() - started
        self.tracker.scalars("seconds", {step: self._seconds[step]}, number)

    def mine(self, detector: Detector | None) -> int:
        """Add a detector's false positives to the pool, or random windows if there is none yet."""
        settings = self.recipe.negatives
        if detector:
            detector.configure(min_height=settings.min_height or self.cropper.window.person_height)
        clips = self.training.backgrounds or self.training.clips
        crops = negative_crops(clips, self.cropper, settings, detector, self.generator)
        added = self.pool.add_negatives(map(self._extract, crops), self.generator)
        if len(self.pool.negatives) < 2:
            raise InputError(
                "no background: add person-free images that are larger than the window"
            )
        return added

    def validate(self, detector: Detector) -> Curve:
        """A detector's whole curve on the held-out images, searched from the window's own scale."""
        detector.configure(min_height=self.cropper.window.person_height, threshold=-math.inf)
        return validate(detector, self.held_out)

    @abstractmethod
    def fit_round(self, number: int) -> Detector:
        """Fit a fresh detector to the pool, set up to mine with."""

    @abstractmethod
    def finish(self, detector: Detector) -> tuple[Detector, dict[str, float]]:
        """Calibrate the last round's detector on the held-out images, and give its figures there."""

    def run_round(self, number: int, previous: Detector | None) -> Detector:
        """Mine with the previous round's detector, and fit the next."""
        with self.timing("mining", number):
            added = self.mine(previous)
        detector = self.fit_round(number)
        self.tracker.scalars("rounds", {"new_negatives": added}, number)
        times = ", ".join(f"{step} {seconds:.0f} s" for step, seconds in self._seconds.items())
        log.info("round %d of %d: %d new negatives (%s)", number + 1, self.rounds, added, times)
        return detector

    def train(self) -> tuple[Detector, dict[str, float]]:
        """Run every round, then `finish`."""
        detector = self.run_round(0, None)
        for number in range(1, self.rounds):
            detector = self.run_round(number, detector)
        return self.finish(detector)
