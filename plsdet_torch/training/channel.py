"""Training a channel detector: rounds of mining, selection and boosting, then calibration."""

import logging
import math
import time
from dataclasses import replace

import torch
from torch import Tensor

from ..data.labels import Dataset
from ..detectors.channel import ChannelDetector
from ..errors import InputError
from ..features.extractor import ChannelFeatures
from ..learn.boosting import boost
from ..learn.forest import Forest
from ..learn.sparse import SparseComponents
from ..tracking import Tracker
from .feature_maps import feature_maps
from .negatives import negative_crops
from .pool import Pool
from .positives import People
from .recipe import Recipe
from .split import split, validate

log = logging.getLogger(__name__)


class ChannelTrainer:
    """Holds a run's data split, learned features and pool of samples."""

    def __init__(self, recipe: Recipe, dataset: Dataset, device: torch.device, tracker: Tracker) -> None:
        """Split the data, learn the features' power laws and filters, and describe the people."""
        self.recipe, self.device, self.tracker = recipe, device, tracker
        self.generator = torch.Generator().manual_seed(recipe.seed)
        self.training, self.held_out = split(dataset, recipe.validation_share, self.generator)
        window, channels = recipe.detector.window, recipe.detector.channels
        people = People(self.training.clips, window, recipe.positives, device)
        # The nearest sliding window is up to half a stride from a person, in each direction.
        sliding = replace(recipe.positives, mirror=False, jitter=channels.stride // 2)
        unseen = People(self.held_out.clips, window, sliding, device)
        if not people.count or not unseen.count:
            raise InputError(
                f"too few people: {people.count} to train on and {unseen.count} held out; label more "
                "images, or change positives.min_height or validation_share"
            )
        log.info("%d people to train on, %d held out", people.count, unseen.count)
        self.features = ChannelFeatures.fit(people.centred(), window, channels)
        self.pool = Pool(people.count * people.views, recipe.negatives.pool, self.features.count, device)
        people.describe(self.features.of_crops, self.pool.positives)
        self._unseen = self.pool.positives.new_empty(unseen.count, unseen.views, self.features.count)
        unseen.describe(self.features.of_crops, self._unseen.flatten(0, 1))

    def _detector(self, forest: Forest, rejection: Tensor, threshold: float = -math.inf) -> ChannelDetector:
        return ChannelDetector(self.recipe.detector, self.features, forest, rejection, threshold).to(self.device)

    def _at_own_scale(self, detector: ChannelDetector) -> ChannelDetector:
        return detector.configure(min_height=self.recipe.detector.window.person_height)

    def mine(self, forest: Forest | None) -> int:
        """Add a forest's false positives to the pool, or random windows if there is none yet."""
        settings, detector = self.recipe.negatives, None
        if forest:
            rejection = -1 - settings.rejection_slope * torch.arange(1, len(forest) + 1)
            detector = self._at_own_scale(self._detector(forest, rejection))
        clips = self.training.backgrounds or self.training.clips
        crops = negative_crops(clips, self.recipe.detector.window, settings, detector, self.generator, self.device)
        added = self.pool.add_negatives(map(self.features.of_crops, crops), self.generator)
        if not len(self.pool.negatives):
            raise InputError("no background: add person-free images that are larger than the window")
        return added

    def fit(self, trees: int, chosen: SparseComponents | None, weigh: bool) -> tuple[Forest, list[float]]:
        """Boost on the pool, over the chosen features or over all."""
        return boost(
            self.pool.samples,
            self.pool.is_positive,
            trees,
            self.recipe.boosting,
            generator=self.generator,
            candidates=chosen.selected() if chosen else None,
            importance=chosen.importance() if chosen and weigh else None,
        )

    def run_round(self, number: int, previous: Forest | None) -> Forest:
        """Mine with the previous forest, select features, and train a fresh one."""
        recipe, started = self.recipe, time.perf_counter()
        added = self.mine(previous)
        mined = time.perf_counter()
        chosen = recipe.selection.fit(self.pool.samples, self.pool.is_positive)
        selected = time.perf_counter()
        forest, losses = self.fit(recipe.rounds[number], chosen, recipe.selection.weigh_trees)
        seconds = {"mining": mined - started, "selection": selected - mined, "boosting": time.perf_counter() - selected}
        self.tracker.scalars("seconds", seconds, number)
        self.tracker.scalars("rounds", {"new_negatives": added, "trees": len(forest)}, number)
        self.tracker.series(f"log10_loss/round_{number}", map(math.log10, losses))
        if chosen:
            self.tracker.image("selected_features", feature_maps(chosen.weights, self.features.shape), number)
            self.tracker.scalars("rounds", {"selected_features": len(chosen.selected())}, number)
            if not all(chosen.converged):
                log.info("round %d: %d components were still moving", number, chosen.converged.count(False))
        log.info(
            "round %d: %d new negatives, %d trees, loss %.1e (%s)",
            *(number, added, len(forest), losses[-1]),
            ", ".join(f"{name} {value:.0f} s" for name, value in seconds.items()),
        )
        return forest

    def finish(self, forest: Forest) -> tuple[ChannelDetector, dict[str, float]]:
        """Calibrate on the held-out images, and return the detector with its figures there."""
        calibration = self.recipe.calibration
        rejection = calibration.rejection(torch.stack([forest.running_scores(views) for views in self._unseen]))
        curve = validate(self._at_own_scale(self._detector(forest, rejection)), self.held_out)
        threshold = curve.threshold_at(calibration.fppi)
        metrics = {
            "log_average_miss_rate": curve.log_average_miss_rate,
            "recall_at_threshold": curve.recall_at(calibration.fppi),
            "people": curve.people,
            "trees": len(forest),
        }
        return self._detector(forest, rejection, threshold), metrics

    def train(self) -> tuple[ChannelDetector, dict[str, float]]:
        """Run every round, then `finish`."""
        forest = self.run_round(0, None)
        for number in range(1, len(self.recipe.rounds)):
            forest = self.run_round(number, forest)
        return self.finish(forest)
