"""What training any detector involves: a split, a pool of samples, and rounds of hard negatives."""

import copy
import logging
import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from itertools import chain

import torch
from torch import Tensor

from ..data.drawing import contact_sheet, draw
from ..data.labels import Dataset
from ..detectors.base import Detector
from ..errors import InputError
from ..evaluation import Curve
from ..evaluation.plots import curve_figure, figure_pixels
from ..evaluation.scoring import NobodyCountsError
from ..features.geometry import Window
from ..pixels import as_tensor
from ..tracking import Tracker
from .augmentation import Augmenter
from .checkpoints import Checkpoint, Checkpoints, Searches
from .crops import Cropper
from .negatives import negative_crops
from .pool import Pool
from .positives import People, Positives
from .recipe import Recipe
from .split import split, validate

_SHOWN, _SAMPLES = 48, 4  # Crops or images, and drawn frames, that go to the log.
_FEWEST = 0.25  # Of a round's quota: a pool with fewer negatives is topped up with random ones.
_BATCH = 64  # Crops described together.
_MOST_UNSEEN = 500  # Held-out people are enough to calibrate on, and bound its memory.

log = logging.getLogger(__name__)


def _in_batches(parts: Iterator[Tensor]) -> Iterator[Tensor]:
    waiting: list[Tensor] = []
    for part in parts:
        waiting.append(part)
        if sum(map(len, waiting)) >= _BATCH:
            yield torch.cat(waiting)
            waiting.clear()
    if waiting:
        yield torch.cat(waiting)


@dataclass(frozen=True)
class Workspace:
    """Where a run computes, logs and keeps its rounds."""

    device: torch.device
    tracker: Tracker = field(default_factory=Tracker)
    checkpoints: Checkpoints = field(default_factory=Checkpoints)

    def under(self, name: str) -> "Workspace":
        """That of one part of a run."""
        return Workspace(self.device, self.tracker.under(name), self.checkpoints.under(name))


class Trainer(ABC):
    """A run's state. A subclass calls `fill_pool`, and says how many `rounds` there are."""

    rounds: int

    def __init__(
        self, recipe: Recipe, dataset: Dataset, workspace: Workspace, window: Window, margin: int
    ) -> None:
        """Samples are cut as `window`s with `margin` pixels on every side."""
        self.recipe, self.device, self.tracker = recipe, workspace.device, workspace.tracker
        self.cropper, self._checkpoints = (
            Cropper(window, margin, self.device),
            workspace.checkpoints,
        )
        self.generator = torch.Generator().manual_seed(recipe.seed)
        self.training, self.held_out = split(dataset, recipe.validation_share, self.generator)
        self._seconds: dict[str, float] = {}

    def _people_of(self, part: Dataset, settings: Positives, name: str) -> People:
        people = People(part.clips, self.cropper, settings, self.generator)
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

    def fill_pool(self, people: People, extract: Callable[[Tensor], Tensor], features: int) -> None:
        """Describe the people. `extract` takes uint8 RGB crops to `features` numbers each."""
        augment = Augmenter(self.recipe.augmentation, self.cropper, people.centred, self.generator)
        self._extract, self._describe = extract, lambda crops: extract(augment(crops))
        self.pool = Pool(
            people.count * people.views, self.recipe.negatives.pool, features, self.device
        )
        people.describe(self._describe, self.pool.positives)

    def unseen(self, jitter: int) -> Tensor:
        """`(people, views, features)` of the held-out people, as they are, at each shift."""
        sliding = replace(
            self.recipe.positives,
            mirror=False,
            jitter=jitter,
            random_views=0,
            most_people=_MOST_UNSEEN,
        )
        people = self._people_of(self.held_out, sliding, "held-out")
        samples = self.pool.positives.new_empty(
            people.count, people.views, self.pool.positives.shape[1]
        )
        people.describe(self._extract, samples.flatten(0, 1))
        return samples

    @contextmanager
    def timing(self, step: str, number: int) -> Iterator[None]:
        """Log how long a step of a round takes."""
        started = time.perf_counter()
        yield
        self._seconds[step] = time.perf_counter() - started
        self.tracker.scalars("seconds", {step: self._seconds[step]}, number)

    def mine(self, number: int, detector: Detector | None, searches: Searches) -> int:
        """Add a detector's false positives to the pool, or random windows if there is none yet."""
        settings = self.recipe.negatives
        if detector:
            detector.configure(min_height=settings.min_height or self.cropper.window.person_height)
        shared, clips = (self.cropper, settings, detector, self.generator), self.training.clips
        crops = negative_crops(
            self.training.backgrounds or clips, *shared, searches.setdefault("background", [])
        )
        if detector and settings.misplaced:
            crops = chain(
                crops,
                negative_crops(
                    clips, *shared, searches.setdefault("misplaced", []), misplaced=True
                ),
            )
        shown: list[Tensor] = []

        def describe(batch: Tensor) -> Tensor:
            shown.append(batch[:1].clone())
            return self._describe(batch)

        added = self.pool.add_negatives(map(describe, _in_batches(crops)), self.generator)
        if shown:
            self.tracker.image(
                "mined_negatives",
                contact_sheet(torch.cat(shown[:: -(-len(shown) // _SHOWN)]), _SHOWN // 4),
                number,
            )
        if detector and len(self.pool.negatives) < settings.per_round * _FEWEST:
            return added + self.mine(number, None, {})
        if len(self.pool.negatives) < 2:
            raise InputError(
                "no background: add person-free images that are larger than the window"
            )
        return added

    def validate(self, detector: Detector) -> Curve:
        """A detector's whole curve on the held-out images, searched as it is by default."""
        searching = copy.copy(detector).configure(
            min_height=detector.settings.min_height, threshold=-math.inf
        )
        return validate(searching, self.held_out)

    def _show_progress(self, detector: Detector, number: int) -> None:
        """Log a quick look at some held-out images, in which nobody may be tall enough."""
        if self.tracker.is_on:
            few = replace(
                self.held_out,
                clips=self.held_out.clips[:_SHOWN],
                backgrounds=self.held_out.backgrounds[:_SHOWN],
            )
            searching = copy.copy(detector).configure(
                min_height=self.recipe.negatives.min_height or self.cropper.window.person_height,
                threshold=-math.inf,
            )
            with suppress(NobodyCountsError):
                self.tracker.scalars(
                    "rounds",
                    {"validation_miss_rate": validate(searching, few).log_average_miss_rate},
                    number,
                )

    def _show_result(self, detector: Detector, curve: Curve) -> None:
        if self.tracker.is_on:
            self.tracker.image(
                "validation/curve", figure_pixels(curve_figure({"validation": curve})), 0
            )
            for index, clip in enumerate(self.held_out.clips[:_SAMPLES]):
                frame, _ = next(clip.frames())
                self.tracker.image(
                    f"validation/detections_{index}",
                    as_tensor(draw(frame, detector(frame.pixels))),
                    0,
                )

    def first_miner(self) -> Detector | None:
        """What finds the first round's negatives; None for random windows."""
        return None

    @abstractmethod
    def fit_round(self, number: int) -> Detector:
        """Fit a fresh detector to the pool, set up to mine with."""

    @abstractmethod
    def finish(self, detector: Detector) -> tuple[Detector, Curve]:
        """Calibrate the last round's detector on the held-out images, and give its curve there."""

    def run_round(self, number: int, previous: Detector | None) -> Detector:
        """Mine with the previous round's detector and fit the next, or take both from a checkpoint."""
        if earlier := self._checkpoints.read(number, self.device):
            self.mine(number, previous, earlier.searches)
            self.generator.set_state(earlier.random_state)
            log.info("round %d of %d: resumed", number + 1, self.rounds)
            return earlier.detector
        searches: Searches = {}
        with self.timing("mining", number):
            added = self.mine(number, previous, searches)
        detector = self.fit_round(number)
        self._checkpoints.write(number, Checkpoint(detector, searches, self.generator.get_state()))
        self.tracker.scalars("rounds", {"new_negatives": added}, number)
        self._show_progress(detector, number)
        times = ", ".join(f"{step} {seconds:.0f} s" for step, seconds in self._seconds.items())
        log.info("round %d of %d: %d new negatives (%s)", number + 1, self.rounds, added, times)
        return detector

    def train(self) -> tuple[Detector, dict[str, float]]:
        """Run every round and `finish`; gives the detector and its figures on the held-out images."""
        detector = self.run_round(0, self.first_miner())
        for number in range(1, self.rounds):
            detector = self.run_round(number, detector)
        detector, curve = self.finish(detector)
        self._show_result(detector, curve)
        return detector, {
            "log_average_miss_rate": curve.log_average_miss_rate,
            "recall_at_fppi": curve.recall_at(self.recipe.fppi),
            "people": curve.people,
        }
