"""Training a channel detector: selection and boosting in each round, then calibration."""

import logging
import math

import torch
from torch import Tensor

from ..data.labels import Dataset
from ..evaluation import Curve
from ..features.extractor import CROP_MARGIN, ChannelFeatures
from ..kernels.luv import rgb_to_luv
from ..learn.boosting import Boosting, boost
from ..learn.forest import Forest
from ..learn.sparse import SparseComponents
from ..models.channel import ChannelModel
from ..runtime.detector import Detector
from .feature_maps import feature_maps
from .pooled import PooledTrainer
from .recipe import ChannelRecipe
from .trainer import Workspace

log = logging.getLogger(__name__)


def boost_pool(
    trainer: PooledTrainer,
    settings: Boosting,
    trees: int,
    chosen: SparseComponents | None,
    weigh: bool,
) -> tuple[Forest, list[float]]:
    """Boost on a trainer's pool, over the chosen features or over all."""
    return boost(
        trainer.pool.samples,
        trainer.pool.is_positive,
        trees,
        settings,
        generator=trainer.generator,
        candidates=chosen.selected() if chosen else None,
        importance=chosen.importance() if chosen and weigh else None,
    )


class ChannelTrainer(PooledTrainer):
    """Holds a run's data split, learned features and pool of samples."""

    recipe: ChannelRecipe

    def __init__(self, recipe: ChannelRecipe, dataset: Dataset, workspace: Workspace) -> None:
        window, channels = recipe.detector.window, recipe.detector.channels
        super().__init__(recipe, dataset, workspace, recipe.detector.window, CROP_MARGIN)
        people = self.people()
        self.features = ChannelFeatures.fit(rgb_to_luv(people.centred), window, channels)
        self.fill_pool(
            people, lambda crops: self.features.of_crops(rgb_to_luv(crops)), self.features.count
        )
        # The nearest sliding window is up to half a stride from a person, in each direction.
        self._unseen = self.unseen(jitter=channels.stride // 2)
        self.rounds = len(recipe.rounds)

    def _detector(
        self, forest: Forest, rejection: Tensor, threshold: float = -math.inf
    ) -> Detector:
        model = ChannelModel(self.recipe.detector, self.features, forest, rejection, threshold)
        return Detector(model).to(self.device).eval()

    def _lenient(self, forest: Forest) -> Tensor:
        return -1 - self.recipe.mining_slope * torch.arange(1, len(forest) + 1, device=self.device)

    def miner(self, forest: Forest) -> Detector:
        """A detector whose cascade needs no calibration."""
        return self._detector(forest, self._lenient(forest))

    def fit_round(self, number: int) -> Detector:
        """See `PooledTrainer.fit_round`."""
        recipe, pool, logger = self.recipe, self.pool, self.logger
        with self.timing("selection", number):
            chosen = recipe.selection.fit(pool.samples, pool.is_positive)
        with self.timing("boosting", number):
            forest, losses = boost_pool(
                self, recipe.boosting, recipe.rounds[number], chosen, recipe.selection.weigh_trees
            )
        logger.series(f"log10_loss/round_{number}", map(math.log10, losses))
        if chosen:
            logger.image(
                "selected_features", feature_maps(chosen.weights, self.features.shape), number
            )
            logger.scalars("rounds", {"selected_features": len(chosen.selected())}, number)
            if not all(chosen.converged):
                log.info("%d components had not converged", chosen.converged.count(False))
        return self.miner(forest)

    def finish(self, detector: Detector) -> tuple[Detector, Curve]:
        """See `Trainer.finish`."""
        assert isinstance(detector.model, ChannelModel)
        forest, fppi = detector.model.forest, self.recipe.fppi
        rejection = self.recipe.calibration.rejection(
            torch.stack([forest.running_scores(views) for views in self._unseen])
        )
        if not all(clip.source.is_still for clip in self.held_out.clips):
            # Held-out video shows a few people many times, often ones who were trained on. They
            # score far above strangers, whom thresholds set by them would reject.
            rejection = torch.minimum(rejection, self._lenient(forest))
        curve = self.validate(self._detector(forest, rejection))
        return self._detector(forest, rejection, curve.threshold_at(fppi)), curve
