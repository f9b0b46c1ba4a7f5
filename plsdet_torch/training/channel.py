"""Training a channel detector: selection and boosting in each round, then calibration."""

import logging
import math

import torch
from torch import Tensor

from ..data.labels import Dataset
from ..detectors.base import Detector
from ..detectors.channel import ChannelDetector
from ..features.extractor import CROP_MARGIN, ChannelFeatures
from ..kernels.luv import rgb_to_luv
from ..learn.boosting import boost
from ..learn.forest import Forest
from ..learn.sparse import SparseComponents
from ..tracking import Tracker
from .crops import Cropper
from .feature_maps import feature_maps
from .recipe import ChannelRecipe
from .trainer import Trainer, metrics_of

log = logging.getLogger(__name__)


class ChannelTrainer(Trainer):
    """Holds a run's data split, learned features and pool of samples."""

    recipe: ChannelRecipe

    def __init__(
        self, recipe: ChannelRecipe, dataset: Dataset, device: torch.device, tracker: Tracker
    ) -> None:
        window, channels = recipe.detector.window, recipe.detector.channels
        super().__init__(recipe, dataset, Cropper(window, CROP_MARGIN, rgb_to_luv, device), tracker)
        people = self.people()
        self.features = ChannelFeatures.fit(people.centred(), window, channels)
        # The nearest sliding window is up to half a stride from a person, in each direction.
        self.fill_pool(people, self.features.of_crops, self.features.count, channels.stride // 2)
        self.rounds = len(recipe.rounds)

    def _detector(
        self, forest: Forest, rejection: Tensor, threshold: float = -math.inf
    ) -> ChannelDetector:
        return ChannelDetector(
            self.recipe.detector, self.features, forest, rejection, threshold
        ).to(self.device)

    def fit_trees(
        self, trees: int, chosen: SparseComponents | None, weigh: bool
    ) -> tuple[ChannelDetector, list[float]]:
        """Boost on the pool, over the chosen features or over all; gives the loss after each tree too."""
        forest, losses = boost(
            self.pool.samples,
            self.pool.is_positive,
            trees,
            self.recipe.boosting,
            generator=self.generator,
            candidates=chosen.selected() if chosen else None,
            importance=chosen.importance() if chosen and weigh else None,
        )
        return self._detector(
            forest, -1 - self.recipe.mining_slope * torch.arange(1, len(forest) + 1)
        ), losses

    def fit_round(self, number: int) -> ChannelDetector:
        """See `Trainer.fit_round`."""
        recipe = self.recipe
        with self.timing("selection", number):
            chosen = recipe.selection.fit(self.pool.samples, self.pool.is_positive)
        with self.timing("boosting", number):
            detector, losses = self.fit_trees(
                recipe.rounds[number], chosen, recipe.selection.weigh_trees
            )
        self.tracker.series(f"log10_loss/round_{number}", map(math.log10, losses))
        if chosen:
            self.tracker.image(
                "selected_features", feature_maps(chosen.weights, self.features.shape), number
            )
            self.tracker.scalars("rounds", {"selected_features": len(chosen.selected())}, number)
            if not all(chosen.converged):
                log.info("%d components had not converged", chosen.converged.count(False))
        return detector

    def finish(self, detector: Detector) -> tuple[ChannelDetector, dict[str, float]]:
        """See `Trainer.finish`."""
        assert isinstance(detector, ChannelDetector)
        forest, fppi = detector.forest, self.recipe.fppi
        rejection = self.recipe.calibration.rejection(
            torch.stack([forest.running_scores(views) for views in self.unseen])
        )
        curve = self.validate(self._detector(forest, rejection))
        metrics = metrics_of(curve, fppi) | {"trees": len(forest)}
        return self._detector(forest, rejection, curve.threshold_at(fppi)), metrics
