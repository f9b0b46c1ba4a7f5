"""Training the verified detector: first the proposer, then a verifier on the proposer's mistakes."""

import logging
import math

import torch
from torch import Tensor

from ..boxes import Detections
from ..data.feeding import detect_frames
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


class VerifiedTrainer(Trainer):
    """Holds a run's data split, the trained proposer, and the verifier's pool of samples."""

    recipe: VerifiedRecipe

    def __init__(self, recipe: VerifiedRecipe, dataset: Dataset, workspace: Workspace) -> None:
        window = recipe.detector.window
        super().__init__(recipe, dataset, workspace.under("verifier"), recipe.detector.window, 0)
        log.info("training the proposer")
        proposer, _ = ChannelTrainer(
            recipe.of_proposer(), dataset, workspace.under("proposer")
        ).train()
        assert isinstance(proposer, ChannelDetector)
        self.proposer = proposer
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
        self, verifier: Verifier, calibration: Tensor, threshold: float = -math.inf
    ) -> VerifiedDetector:
        return VerifiedDetector(
            self.recipe.detector, self.proposer, verifier, calibration, threshold
        ).to(self.device)

    def fit_round(self, number: int) -> VerifiedDetector:
        """See `Trainer.fit_round`."""
        recipe = self.recipe
        forest = select_and_boost(self, recipe, number, self.features.shape)
        verifier = Verifier(self.features, forest, *self._location)
        # Mining ranks by the trees alone, scaled so that the scores do not saturate.
        return self._detector(
            verifier, torch.tensor([1 / len(forest) ** 0.5, 0, 0]), recipe.mining_threshold
        )

    def _calibrate(self, detector: VerifiedDetector) -> Tensor:
        """Fit the odds that a held-out detection is a hit."""
        protocol, evidence, outcomes = Protocol(), [], []
        frames = (item for clip in scorable(self.held_out) for item in clip.frames())
        self.proposer.configure(
            min_height=self.recipe.detector.min_height,
            threshold=float(self.proposer.default_threshold),
        )
        for frame, labels, proposals in detect_frames(self.proposer, frames):
            if len(proposals):
                boxes, scores = detector.verifier(
                    frame.pixels[None].to(self.device), proposals.boxes[None].to(self.device)
                )
                own = torch.stack([scores[0].cpu(), proposals.scores], 1)
                order = own[:, 0].argsort(descending=True)
                found = Detections(boxes[0].cpu(), own[:, 0])[order]
                kept = detector.settings.suppression.keep(
                    found.boxes, found.scores, found.scores.isfinite()
                )
                evidence.append(own[order][kept])
                outcomes.append(
                    torch.from_numpy(
                        match(found.boxes[kept].double(), protocol.truth(labels), protocol.overlap)
                    )
                )
        if not outcomes:
            raise InputError("the proposer finds nothing in the held-out images; label more people")
        outcome = torch.cat(outcomes)
        return fit_logistic(
            torch.cat(evidence)[outcome != IGNORED], outcome[outcome != IGNORED] == HIT
        )

    def finish(self, detector: Detector) -> tuple[VerifiedDetector, Curve]:
        """See `Trainer.finish`."""
        assert isinstance(detector, VerifiedDetector)
        calibration, fppi = self._calibrate(detector), self.recipe.fppi
        curve = self.validate(self._detector(detector.verifier, calibration))
        # Below even odds a box is more likely wrong than right, however few such boxes there are.
        return self._detector(
            detector.verifier, calibration, max(curve.threshold_at(fppi), 0.5)
        ), curve
