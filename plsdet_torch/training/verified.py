"""Training the verified detector: the proposer, then the verifiers on the proposer's boxes."""

import copy
import logging
import math
from functools import partial
from typing import cast

import torch
from torch import Tensor

from ..data.labels import Dataset
from ..errors import InputError
from ..evaluation import Curve, Protocol, detect_labelled, evaluate
from ..learn.logistic import fit_logistic
from ..models.channel import ChannelDetector
from ..models.offsets import overlap_of
from ..models.verified import VerifiedDetector, Verifiers
from ..runtime.detector import Detector
from ..runtime.loading import load
from .augmentation import Augmenter
from .channel import ChannelTrainer
from .checkpoints import Searches
from .crops import Cropper
from .fitting import fit_verifiers, presence_errors
from .recipe import VerifiedRecipe
from .sampling import Sampler
from .split import scorable
from .trainer import Trainer, Workspace, require_people

_UNCALIBRATED = (1.0, 0.0)
_DONORS, _DONOR_OVERLAP = 4096, 0.65  # Views that lend neighbours, and their least IoU.
_CORRECTABLE, _COVERED = 0.35, 0.8  # A proposal's least IoU, and the share of people who need one.
_ENOUGH = 10  # Held-out hits, and mistakes, to calibrate on.
_POINTS = 50  # That a round adds to the chart of the loss.

log = logging.getLogger(__name__)


def _base_model(recipe: VerifiedRecipe, name: str) -> VerifiedDetector:
    base = load(name, device="cpu")
    if not isinstance(base, VerifiedDetector):
        raise InputError(f"{name}: only a model of kind verified, such as default, can be a base")
    for part in "window", "channels", "crop", "sifter", "judge":
        if (theirs := getattr(base.settings, part)) != getattr(recipe.detector, part):
            raise InputError(f"{name}: to train on from it, detector.{part} must be {theirs}")
    return VerifiedDetector.from_tensors(recipe.detector, base.state_dict())


class VerifiedTrainer(Trainer):
    """Holds a run's data split and its proposer."""

    recipe: VerifiedRecipe

    def __init__(self, recipe: VerifiedRecipe, dataset: Dataset, workspace: Workspace) -> None:
        super().__init__(recipe, dataset, workspace.under("verifiers"))
        self.rounds, self.search_height = recipe.rounds, recipe.detector.min_height
        require_people(recipe.sampling.count(self.training.clips), "training", "sampling")
        require_people(recipe.sampling.count(self.held_out.clips), "held-out", "sampling")
        base = None if recipe.base is None else _base_model(recipe, recipe.base).to(self.device)
        self.start, self._proposer = base, self._choose_proposer(base, dataset, workspace)
        log.info("training the verifiers")
        self._cropper = Cropper(recipe.detector.crop, 0, self.device)
        searcher = copy.copy(self._proposer).configure(
            min_height=recipe.sampling.min_height, threshold=-math.inf
        )
        self._sampler = Sampler(
            recipe.sampling, self.training, searcher, self._cropper, self.generator
        )

    def _coverage(self, proposer: ChannelDetector) -> float:
        """The share of the held-out people who get a proposal near enough to be corrected."""
        frames = detect_labelled(proposer, self.held_out.clips)
        protocol = Protocol(heights=(proposer.min_height, math.inf), overlap=_CORRECTABLE)
        return evaluate(frames, protocol).recall_at(math.inf)

    def _choose_proposer(
        self, base: VerifiedDetector | None, dataset: Dataset, workspace: Workspace
    ) -> ChannelDetector:
        """The base's, which knows many more people, unless it overlooks those at hand."""
        known = self._coverage(base.proposer) if base else 0.0
        if base:
            log.info("the base's proposer boxes %.0f%% of the held-out people", 100 * known)
            if known >= _COVERED:
                return base.proposer
        log.info("training the proposer")
        trainer = ChannelTrainer(self.recipe.of_proposer(), dataset, workspace.under("proposer"))
        fresh = cast(ChannelDetector, trainer.train()[0])
        return base.proposer if base and self._coverage(fresh) <= known else fresh

    def _detector(
        self, verifiers: Verifiers, calibration: Tensor, threshold: float = -math.inf
    ) -> VerifiedDetector:
        return VerifiedDetector(
            self.recipe.detector, self._proposer, verifiers, calibration, threshold
        ).to(self.device)

    def new_round(
        self, number: int, previous: Detector | None, searches: Searches
    ) -> VerifiedDetector:
        """See `Trainer.new_round`."""
        recipe, window = self.recipe, self._cropper.window
        earlier = cast(VerifiedDetector, previous).verifiers if previous else None
        with self.timing("mining", number):
            views, proposals = self._sampler.draw(
                partial(presence_errors, earlier) if earlier else None
            )
        wrong = (overlap_of(proposals.offsets, window.aspect) == 0).nonzero()[:, 0]
        self.show_negatives(len(wrong), proposals.crops[wrong[:: len(wrong) // 256 + 1]], number)
        placed = (overlap_of(views.offsets, window.aspect) > _DONOR_OVERLAP).nonzero()[:, 0]
        if not len(placed):
            raise InputError("a round drew nobody; raise sampling.frames or sampling.views")
        donors = views.take(placed[:: len(placed) // _DONORS + 1])
        verifiers = Verifiers(recipe.detector).to(self.device)
        if earlier:
            verifiers.load_state_dict(earlier.state_dict())
        else:
            for verifier in verifiers:
                verifier.network.initialise(verifier.channels(donors.crops), self.generator)
        augment = Augmenter(recipe.augmentation, window, donors, self.generator)
        progress = number / self.rounds, (number + 1) / self.rounds
        with self.timing("fitting", number):
            steps = fit_verifiers(
                verifiers, views, augment, recipe.fitting, progress, self.generator
            )
            losses = torch.stack(list(steps)).cpu()
        for (name, _), own in zip(verifiers.named_children(), losses.T, strict=True):
            means = (float(some.mean()) for some in own.tensor_split(min(_POINTS, len(own))))
            self.logger.series(f"loss/{name}", means, number * _POINTS)
        return self._detector(verifiers, torch.tensor(_UNCALIBRATED))

    def _calibrate(self, detector: VerifiedDetector) -> Tensor:
        """Fit the odds that a held-out detection is a hit."""
        frames = (item for clip in scorable(self.held_out) for item in clip.frames())
        curve = evaluate(
            ((own, detector.evidence(frame.pixels)) for frame, own in frames), Protocol()
        )
        if not curve.hits.any():
            raise InputError("nobody is found in the held-out images; label more people")
        if min(curve.hits.sum(), (~curve.hits).sum()) < _ENOUGH:
            return detector.calibration
        fitted = fit_logistic(torch.from_numpy(curve.scores)[:, None], torch.from_numpy(curve.hits))
        return (
            fitted if fitted[0] > 0 else detector.calibration
        )  # The order of the boxes must stay.

    def finish(self, detector: Detector) -> tuple[VerifiedDetector, Curve]:
        """See `Trainer.finish`."""
        assert isinstance(detector, VerifiedDetector)
        calibration = self._calibrate(detector)
        curve = self.validate(self._detector(detector.verifiers, calibration))
        # Below even odds a box is more likely wrong than right, however few such boxes there are.
        threshold = max(curve.threshold_at(self.recipe.fppi), 0.5)
        return self._detector(detector.verifiers, calibration, threshold), curve
