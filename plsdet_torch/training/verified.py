"""Training the verified detector: the proposer, the judge, and a verifier on the proposer's mistakes."""

import logging
import math
from typing import Literal, cast

import torch
from torch import Tensor

from ..data.labels import Dataset
from ..detectors.base import Detector
from ..detectors.channel import ChannelDetector
from ..detectors.verified import VerifiedDetector
from ..detectors.verifier import Verifier
from ..errors import InputError
from ..evaluation import Curve, Protocol
from ..evaluation.matching import HIT, IGNORED, match
from ..features.extractor import ChannelFeatures
from ..kernels.luv import rgb_to_luv
from ..learn.logistic import fit_logistic
from ..learn.pls import fit_pls
from .channel import ChannelTrainer, select_and_boost
from .recipe import VerifiedRecipe
from .split import scorable
from .trainer import Trainer, Workspace

log = logging.getLogger(__name__)


def _train_part(
    recipe: VerifiedRecipe,
    name: Literal["proposer", "judge"],
    dataset: Dataset,
    workspace: Workspace,
) -> ChannelDetector:
    log.info("training the %s", name)
    return cast(
        ChannelDetector,
        ChannelTrainer(recipe.of_part(name), dataset, workspace.under(name)).train()[0],
    )


class VerifiedTrainer(Trainer):
    """Holds a run's data split, the trained proposer and judge, and the verifier's pool of samples."""

    recipe: VerifiedRecipe

    def __init__(self, recipe: VerifiedRecipe, dataset: Dataset, workspace: Workspace) -> None:
        window = recipe.detector.window
        super().__init__(recipe, dataset, workspace.under("verifier"), recipe.detector.window, 0)
        self.proposer, self.judge = (
            _train_part(recipe, name, dataset, workspace) for name in ("proposer", "judge")
        )
        log.info("training the verifier")
        people = self.people()
        self.features = ChannelFeatures.fit(
            rgb_to_luv(people.centred), window, recipe.detector.channels, margin=0
        )
        self.fill_pool(
            people,
            lambda crops: self.features.of_crops(rgb_to_luv(crops), margin=0),
            self.features.count,
        )
        location = fit_pls(
            self.pool.positives, people.offsets, recipe.location_components, scale=True
        )
        self._location = location.coefficients().T, location.intercept()
        self.rounds = len(recipe.rounds)

    def first_miner(self) -> Detector:
        """See `Trainer.first_miner`."""
        return self.proposer.configure(threshold=-math.inf)

    def _detector(
        self,
        verifier: Verifier,
        judge: ChannelDetector | None,
        calibration: Tensor,
        threshold: float = -math.inf,
    ) -> VerifiedDetector:
        return VerifiedDetector(
            self.recipe.detector, self.proposer, verifier, judge, calibration, threshold
        ).to(self.device)

    def fit_round(self, number: int) -> VerifiedDetector:
        """See `Trainer.fit_round`."""
        recipe = self.recipe
        forest = select_and_boost(self, recipe, number, self.features.shape)
        verifier = Verifier(self.features, forest, *self._location)
        # Mining ranks by the trees alone, scaled so that the scores do not saturate.
        calibration = torch.tensor([1 / len(forest) ** 0.5, 0, 0])
        return self._detector(verifier, None, calibration, recipe.mining_threshold)

    def _calibrate(self, detector: VerifiedDetector) -> Tensor:
        """Fit the odds that a held-out detection is a hit."""
        protocol, evidence, outcomes = Protocol(), [], []
        for frame, labels in (item for clip in scorable(self.held_out) for item in clip.frames()):
            boxes, scores = (part.cpu() for part in detector.evidence(frame.pixels))
            order = scores[:, 1].argsort(descending=True)
            order = order[
                detector.settings.suppression.keep(boxes[order], scores[order, 1], order >= 0)
            ]
            evidence.append(scores[order])
            outcomes.append(
                torch.from_numpy(
                    match(boxes[order].double(), protocol.truth(labels), protocol.overlap)
                )
            )
        outcome = torch.cat(outcomes)
        if not (outcome == HIT).any():
            raise InputError("nobody is found in the held-out images; label more people")
        return fit_logistic(
            torch.cat(evidence)[outcome != IGNORED], outcome[outcome != IGNORED] == HIT
        )

    def finish(self, detector: Detector) -> tuple[VerifiedDetector, Curve]:
        """See `Trainer.finish`."""
        assert isinstance(detector, VerifiedDetector)
        verifier, unjudged = detector.verifier, self.validate(detector)
        least = torch.tensor(max(unjudged.threshold_at(self.recipe.judge.fppi), 0.0)).logit()
        self.judge.default_threshold.copy_(least / float(detector.calibration[0]))
        calibration = self._calibrate(self._detector(verifier, self.judge, detector.calibration))
        curve = self.validate(self._detector(verifier, self.judge, calibration))
        # Below even odds a box is more likely wrong than right, however few such boxes there are.
        threshold = max(curve.threshold_at(self.recipe.fppi), 0.5)
        return self._detector(verifier, self.judge, calibration, threshold), curve
