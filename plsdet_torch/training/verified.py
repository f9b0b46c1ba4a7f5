"""Training the verified detector: the proposer, then the verifiers on the proposer's boxes."""

import copy
import logging
import math
from functools import partial
from typing import cast

import torch
from torch import Tensor

from ..boxes import Detections
from ..data.labels import Dataset
from ..errors import InputError
from ..evaluation import Curve, Protocol, detect_labelled, evaluate
from ..learn.logistic import fit_logistic
from ..models.channel import ChannelModel
from ..models.verified import VerifiedModel
from ..runtime.detector import Detector
from ..runtime.loading import load
from .augmentation import Augmenter
from .channel import ChannelTrainer
from .checkpoints import Searches
from .crops import Cropper
from .fitting import fit_verifiers, presence_errors
from .offsets import overlap_of
from .recipe import VerifiedRecipe
from .sampling import Sampler
from .split import scorable
from .trainer import Trainer, Workspace, require_people

_DONORS, _DONOR_OVERLAP = 4096, 0.65  # Views that lend neighbours, and their least IoU.
_CORRECTABLE, _COVERED = 0.35, 0.8  # A proposal's least IoU, and the share of people who need one.
_ENOUGH = 10  # Held-out hits, and mistakes, to calibrate on.
_POINTS = 50  # That a round adds to the chart of the loss.

log = logging.getLogger(__name__)


def _base_model(recipe: VerifiedRecipe, name: str) -> Detector:
    base = load(name, device="cpu")
    if not isinstance(base.model, VerifiedModel):
        raise InputError(f"{name}: only a model of kind verified, such as default, can be a base")
    for part in "window", "channels", "crop", "sifter", "judge":
        if (theirs := getattr(base.settings, part)) != getattr(recipe.detector, part):
            raise InputError(f"{name}: to train on from it, detector.{part} must be {theirs}")
    return Detector(VerifiedModel.from_state_dict(recipe.detector, base.model.state_dict())).eval()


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

    def _coverage(self, proposer: Detector) -> float:
        """The share of the held-out people who get a proposal near enough to be corrected."""
        frames = detect_labelled(proposer, self.held_out.clips)
        protocol = Protocol(heights=(proposer.min_height, math.inf), overlap=_CORRECTABLE)
        return evaluate(frames, protocol).recall_at(math.inf)

    def _choose_proposer(
        self, base: Detector | None, dataset: Dataset, workspace: Workspace
    ) -> Detector:
        """The base's, which knows many more people, unless it overlooks those at hand."""
        kept = Detector(cast(VerifiedModel, base.model).proposer) if base else None
        known = self._coverage(kept) if kept else 0.0
        if kept:
            log.info("the base's proposer boxes %.0f%% of the held-out people", 100 * known)
            if known >= _COVERED:
                return kept
        log.info("training the proposer")
        trainer = ChannelTrainer(self.recipe.of_proposer(), dataset, workspace.under("proposer"))
        fresh = trainer.train()[0]
        return kept if kept and self._coverage(fresh) <= known else fresh

    def _detector(self, model: VerifiedModel) -> Detector:
        return Detector(model).to(self.device).eval()

    def new_round(self, number: int, previous: Detector | None, searches: Searches) -> Detector:
        """See `Trainer.new_round`."""
        recipe, window = self.recipe, self._cropper.window
        last = cast(VerifiedModel, previous.model) if previous else None
        earlier = [last.sifter, last.judge] if last else None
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
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(recipe.seed)
            model = VerifiedModel(recipe.detector, cast(ChannelModel, self._proposer.model))
        verifiers = torch.nn.ModuleList([model.sifter, model.judge]).to(self.device)
        if earlier:
            verifiers.load_state_dict(torch.nn.ModuleList(earlier).state_dict())
        else:
            for verifier in model.sifter, model.judge:
                verifier.network.standardise(verifier.channels(donors.crops))
        augment = Augmenter(recipe.augmentation, window, donors, self.generator)
        progress = number / self.rounds, (number + 1) / self.rounds
        with self.timing("fitting", number):
            steps = fit_verifiers(
                verifiers, views, augment, recipe.fitting, progress, self.generator
            )
            losses = torch.stack(list(steps)).cpu()
        for name, own in zip(("sifter", "judge"), losses.T, strict=True):
            means = (float(some.mean()) for some in own.tensor_split(min(_POINTS, len(own))))
            self.logger.series(f"loss/{name}", means, number * _POINTS)
        return self._detector(model)

    @torch.no_grad()
    def _calibrate(self, detector: VerifiedModel) -> Tensor:
        """Fit the odds that a held-out detection is a hit."""

        def evidence(image: Tensor) -> Detections:
            found = detector.evidence(image[None].to(self.device), detector.default_limits)
            return detector.settings.suppression.apply(Detections(found.boxes[0], found.scores[0]))

        frames = (item for clip in scorable(self.held_out) for item in clip.frames())
        curve = evaluate(((own, evidence(frame.pixels)) for frame, own in frames), Protocol())
        if not curve.hits.any():
            raise InputError("nobody is found in the held-out images; label more people")
        if min(curve.hits.sum(), (~curve.hits).sum()) < _ENOUGH:
            return detector.calibration
        fitted = fit_logistic(torch.from_numpy(curve.scores)[:, None], torch.from_numpy(curve.hits))
        return (
            fitted if fitted[0] > 0 else detector.calibration
        )  # The order of the boxes must stay.

    def finish(self, detector: Detector) -> tuple[Detector, Curve]:
        """See `Trainer.finish`."""
        model = cast(VerifiedModel, detector.model)
        model.calibration.copy_(self._calibrate(model))
        curve = self.validate(detector)
        # Below even odds a box is more likely wrong than right, however few such boxes there are.
        model.default_threshold.fill_(max(curve.threshold_at(self.recipe.fppi), 0.5))
        model.derive()
        return detector, curve
