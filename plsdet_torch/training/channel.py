"""Training a channel detector: feature selection and boosting in each round, then the cascade."""

import logging
import math

import torch
from torch import Tensor

from ..features.extractor import CROP_MARGIN, ChannelFeatures
from ..kernels.luv import rgb_to_luv
from ..learn.boosting import boost
from ..learn.forest import Forest
from ..learn.sparse import SparseComponents
from ..models.channel import ChannelModel
from ..runtime.detector import Detector
from .feature_maps import feature_maps
from .memory import CPU
from .pooled import PooledTrainer
from .recipe import ChannelRecipe
from .samples import Cropper
from .split import may_be_one_recording
from .trainer import Outcome, Workspace
from .validation import Score, choose_threshold

log = logging.getLogger(__name__)


def _moved(forest: Forest, device: torch.device) -> Forest:
    return Forest(
        forest.features.to(device), forest.thresholds.to(device), forest.leaves.to(device)
    )


class ChannelTrainer(PooledTrainer):
    """Holds a run's learned features and its pool of samples."""

    recipe: ChannelRecipe
    features: ChannelFeatures

    def __init__(self, recipe: ChannelRecipe, workspace: Workspace) -> None:
        window = recipe.detector.window
        channels = recipe.detector.channels
        count = channels.planes * window.height * window.width // channels.stride**2
        super().__init__(recipe, workspace, Cropper.with_margin(window, CROP_MARGIN), count)
        self.rounds = len(recipe.rounds)

    def learn_features(self, people: Tensor) -> None:
        """See `PooledTrainer.learn_features`."""
        settings = self.recipe.detector
        self.features = ChannelFeatures.fit(rgb_to_luv(people), settings.window, settings.channels)
        self.features.to(self.device)

    def describe(self, crops: Tensor) -> Tensor:
        """See `PooledTrainer.describe`."""
        return self.features.of_crops(rgb_to_luv(crops))

    def boost(
        self, trees: int, chosen: SparseComponents | None, weigh: bool, generator: torch.Generator
    ) -> tuple[Forest, list[float]]:
        """Boost on the pool, over the chosen features or over all."""
        return boost(
            self.pool.samples,
            self.pool.is_positive,
            trees,
            self.recipe.boosting,
            generator=generator,
            candidates=chosen.selected() if chosen else None,
            importance=chosen.importance() if chosen and weigh else None,
            first_trees=self.recipe.selection.first_trees(chosen) if chosen else None,
        )

    def _detector(
        self, forest: Forest, rejection: Tensor, threshold: float = -math.inf
    ) -> Detector:
        forest = _moved(forest, self.device)
        rejection = rejection.to(self.device)
        model = ChannelModel(self.recipe.detector, self.features, forest, rejection, threshold)
        return Detector(model).to(self.device).eval()

    def _lenient(self, forest: Forest) -> Tensor:
        return -1 - self.recipe.mining_slope * torch.arange(1, len(forest) + 1)

    def miner(self, forest: Forest) -> Detector:
        """A detector whose cascade needs no held-out people."""
        return self._detector(forest, self._lenient(forest))

    def fit(self, number: int, previous: Detector | None) -> Detector:
        """See `Trainer.fit`."""
        selection = self.recipe.selection
        with self.timing("selection", number):
            chosen = selection.fit(self.pool.samples, self.pool.is_positive)
        with self.timing("boosting", number):
            trees = self.recipe.rounds[number - 1]
            generator = self.generator("boosting", number)
            forest, losses = self.boost(trees, chosen, selection.weigh_trees, generator)
        self.logger.series(f"log10_loss/round_{number}", map(math.log10, losses))
        if chosen:
            maps = feature_maps(chosen.weights, self.features.shape)
            self.logger.image("selected_features", maps, number)
            self.logger.scalars("rounds", {"selected_features": len(chosen.selected())}, number)
            if not all(chosen.converged):
                log.info("%d components had not converged", chosen.converged.count(False))
        return self.miner(forest)

    def finish(self, detector: Detector) -> Outcome:
        """See `Trainer.finish`."""
        assert isinstance(detector.model, ChannelModel)
        forest = _moved(detector.model.forest, CPU)
        # The nearest sliding window is up to half a stride from a person, in each direction.
        people = self.unseen(jitter=self.recipe.detector.channels.stride // 2)
        running = torch.stack([forest.running_scores(shifts) for shifts in people])
        rejection = self.recipe.cascade.rejection(running)
        clips = self.workspace.held_out.clips
        if may_be_one_recording(clips) or not all(clip.source.is_still for clip in clips):
            # Held-out video shows a few people many times, often ones who were trained on. They
            # score far above strangers, whom thresholds set by them would reject.
            rejection = torch.minimum(rejection, self._lenient(forest))
        curve = self.validate(self._detector(forest, rejection))
        final = self._detector(forest, rejection, choose_threshold(curve, self.recipe.fppi))
        return Outcome(final, Score(curve, final.threshold))
