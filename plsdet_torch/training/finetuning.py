"""Adapting a trained model to one's own footage, and handing it over only if it is no worse there."""

import copy
import logging
from dataclasses import replace
from functools import partial

from ..errors import InputError
from ..models.base import VerifierName
from ..models.channel import ChannelModel
from ..models.verified import VerifiedModel, VerifiedModelSettings
from ..runtime.detector import Detector
from ..runtime.loading import load
from .memory import CPU
from .optimisation import Penalty
from .recipe import VerifiedRecipe
from .rehearsal import drift
from .split import Part, count_frames, frames_with_people, spread_frames
from .trainer import Outcome, Workspace
from .validation import Score, choose_threshold, log_curve, validate
from .verified import VERIFIERS, VerifiedTrainer, fit_calibration, model_of, verifier_of

_CORRECTABLE = 0.35  # The IoU from which the verifiers can correct a proposal.
_COVERAGE_FRAMES = 100
# Of the proposer's thresholds. Each step passes half as many boxes again, wrong ones among them.
_LOOSENINGS = 0.0, 0.5, 1.0, 1.5, 2.0
_WELL_COVERED = (
    0.9  # The share of the people with a proposal, from which loosening does more harm than good.
)
_COVERED = 0.8  # Below this share a new proposer is tried.
_EVEN_TRUST = 20  # Held-out frames that count for as much as the base's calibration and threshold.
_BLENDS = (
    1.0,
    0.8,
    1.2,
    0.6,
    0.4,
)  # Factors on the recipe's blend, in the order in which they are tried.

log = logging.getLogger(__name__)


def _load_base(name: str, given: VerifiedModelSettings) -> VerifiedModel:
    """It keeps its settings, but for those that the recipe has changed from their defaults."""
    base = load(name, device=CPU).model
    if not isinstance(base, VerifiedModel):
        raise InputError(f"{name}: only a model of kind verified, such as default, can be a base")
    defaults = vars(VerifiedModelSettings())
    changes = {part: value for part, value in vars(given).items() if value != defaults[part]}
    settings = replace(base.settings, **changes)
    for part in "window", "channels", "crop", *VERIFIERS:
        if (theirs := getattr(base.settings, part)) != getattr(settings, part):
            raise InputError(f"{name}: to train on from it, detector.{part} must be {theirs}")
    return VerifiedModel.from_state_dict(settings, base.state_dict())


def _loosened(proposer: ChannelModel, amount: float) -> ChannelModel:
    looser = copy.deepcopy(proposer)
    looser.rejection -= amount
    looser.default_threshold -= amount
    looser.derive()
    return looser


def _blended(base: Detector, trained: Detector, share: float) -> Detector:
    """Verifiers with weights between those of the two, which keep much of what either knows."""
    between = copy.deepcopy(trained)
    for name in VERIFIERS:
        start = verifier_of(base, name).state_dict()
        for key, tensor in verifier_of(between, name).state_dict().items():
            if tensor.is_floating_point():
                tensor.lerp_(start[key], 1 - share)
    return between


class FineTuner(VerifiedTrainer):
    """Trains a base's verifiers further."""

    _base_score: Score

    def __init__(self, recipe: VerifiedRecipe, workspace: Workspace) -> None:
        assert recipe.base is not None
        model = _load_base(recipe.base, recipe.detector)
        super().__init__(replace(recipe, detector=model.settings), workspace)
        self.base = Detector(model).to(self.device).eval()

    def _coverage(self, proposer: ChannelModel, part: Part) -> float:
        """The share of the people who get a proposal near enough to be corrected."""
        clips = frames_with_people(part.clips)
        some = Part(spread_frames(clips, _COVERAGE_FRAMES, self.generator("coverage")), [])
        detector = Detector(proposer)
        return validate(
            detector, some, self.workspace.loader, detector.threshold, _CORRECTABLE
        ).end.recall

    def _choose_proposer(self) -> ChannelModel:
        """The base's, which knows many more people, loosened if it must be. Failing that, a new one."""
        workspace = self.workspace
        for amount in _LOOSENINGS:
            kept = _loosened(model_of(self.base).proposer, amount)
            covered = self._coverage(kept, workspace.training)
            if covered >= _WELL_COVERED:
                break
        log.info(
            "the base's proposer, loosened by %g, boxes %.0f%% of the people", amount, 100 * covered
        )
        if covered >= _COVERED:
            return kept
        fresh = self.train_proposer()
        return max(kept, fresh, key=partial(self._coverage, part=workspace.held_out))

    def start(self) -> Detector:
        """See `Trainer.start`."""
        self._base_score = Score(self.validate(self.base), self.base.threshold)
        self.proposer = self._choose_proposer()
        log_curve(self.logger, self._base_score.curve, 0)
        self.show_loss(self.base, 0)
        detector = copy.deepcopy(self.base)
        model_of(detector).proposer = self.proposer
        return detector

    def penalty(self, name: VerifierName) -> Penalty | None:
        """See `VerifiedTrainer.penalty`."""
        weight = self.recipe.rehearsal
        return partial(drift, verifier_of(self.base, name), weight) if weight else None

    def _calibrated(self, detector: Detector) -> Outcome:
        """A few frames say little, so they move the calibration and the threshold only a little."""
        frames = count_frames(self.workspace.held_out.complete)
        trust = frames / (frames + _EVEN_TRUST)
        model = model_of(detector)
        model.calibration.lerp_(fit_calibration(self.validate(detector), model.calibration), trust)
        curve = self.validate(detector)
        threshold = max(self.base.threshold, 0)
        threshold += trust * (max(choose_threshold(curve, self.recipe.fppi), 0) - threshold)
        model.default_threshold.fill_(threshold)
        model.derive()
        return Outcome(detector, Score(curve, detector.threshold), self._base_score)

    def show_progress(self, detector: Detector, number: int) -> None:
        """See `Trainer.show_progress`."""
        super().show_progress(_blended(self.base, detector, self.recipe.blend), number)

    def finish(self, detector: Detector) -> Outcome:
        """The first blend that is as good as the base on the held-out frames, or else the base."""
        scores = []
        for share in dict.fromkeys(min(factor * self.recipe.blend, 1) for factor in _BLENDS):
            outcome = self._calibrated(_blended(self.base, detector, share))
            if outcome.score.is_as_good_as(self._base_score):
                break
            log.info("a blend of %.2f is worse than the base on the held-out frames", share)
            scores.append(outcome.score)
        else:
            outcome = Outcome(self.base, self._base_score, self._base_score, rejected=scores[0])
        self.show_loss(outcome.detector, self.rounds)
        return outcome
