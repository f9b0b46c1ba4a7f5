"""Training the verified detector: the proposer, then the verifiers on the proposer's boxes."""

import copy
import logging
import math
from dataclasses import replace
from typing import cast, get_args

import torch
from torch import Tensor

from ..data.labels import Clip
from ..errors import InputError
from ..evaluation import Curve
from ..learn.logistic import fit_logistic
from ..models.base import VerifierName
from ..models.channel import ChannelModel
from ..models.verified import VerifiedModel
from ..models.verifier import Verifier
from ..runtime.detector import Detector
from .augmentation import Augmenter
from .channel import ChannelTrainer
from .checkpoints import Searches
from .loading import sharing_the_cores
from .memory import require_memory
from .mining import Miner
from .optimisation import (
    History,
    Penalty,
    fit_verifier,
    mean_loss,
    shuffled_batches,
)
from .recipe import Sampling, VerifiedRecipe
from .rescoring import examples, fit_rescorer
from .samples import Cropper, Samples, iou_of
from .sampling import Sampler, visiting_order
from .scenes import BYTES_EACH as SCENE_BYTES
from .scenes import SceneMaker
from .split import Part, count_people, frames_with_people
from .trainer import SHOWN_NEGATIVES, Outcome, Trainer, Workspace
from .validation import Score, choose_threshold, validate

VERIFIERS: tuple[VerifierName, ...] = get_args(VerifierName)
_DONORS = 4096  # Samples that lend neighbours.
_DONOR_IOU = 0.65
_HELD_OUT_SAMPLES = 2000  # Around people, and as many proposals, for the validation loss.
_HELD_OUT_FRAMES = 100
_COPIES_HELD = 2.5  # Of each sample, while a round's are gathered and joined.
_ENOUGH = 10  # Held-out hits, and mistakes, to calibrate on.
_SURE = 1e-7  # Probabilities nearer to 0 or 1 have lost their log odds to rounding.
_VALIDATIONS = 12  # The most in a run, as each searches all of the held-out frames.
_POINTS = 50  # That a round adds to the charts of the loss and of the learning rate.

SamplesByVerifier = dict[VerifierName, Samples]

log = logging.getLogger(__name__)


def model_of(detector: Detector) -> VerifiedModel:
    """That of a detector of this kind."""
    return cast(VerifiedModel, detector.model)


def verifier_of(detector: Detector, name: VerifierName) -> Verifier:
    """Its sifter or its judge."""
    return cast(Verifier, detector.model.get_submodule(name))


def _with_bonus(proposer: ChannelModel, edge_bonus: float) -> ChannelModel:
    other = copy.deepcopy(proposer)
    other.settings = replace(proposer.settings, edge_bonus=edge_bonus)
    return other


def _means(values: Tensor) -> list[float]:
    return [float(some.mean()) for some in values.tensor_split(min(_POINTS, len(values)))]


def fit_calibration(curve: Curve, calibration: Tensor) -> Tensor:
    """The slope and intercept that make a model's scores the chance of a hit, given its present ones."""
    hits = torch.from_numpy(curve.hits)
    if min(hits.sum(), (~hits).sum()) < _ENOUGH:
        return calibration
    slope, intercept = fit_logistic(
        torch.from_numpy(curve.scores).logit(_SURE)[:, None], hits
    ).tolist()
    if slope <= 0:  # The order of the boxes must stay.
        return calibration
    return slope * calibration + calibration.new_tensor([0, intercept])


class VerifiedTrainer(Trainer):
    """Holds a run's proposer, and the samples of the round at hand."""

    recipe: VerifiedRecipe
    proposer: ChannelModel

    def __init__(self, recipe: VerifiedRecipe, workspace: Workspace) -> None:
        super().__init__(recipe, workspace)
        self.rounds = recipe.rounds
        sampling = recipe.sampling
        self._training, self._held_out = self.usable(
            sampling.min_height / 2, sampling.min_visibility, "sampling"
        )
        self._croppers = {
            name: Cropper(recipe.detector.crop, getattr(recipe.detector, name).size)
            for name in VERIFIERS
        }
        bytes_each = sum(3 * math.prod(cropper.size) for cropper in self._croppers.values())
        count = min(sampling.most_samples, sampling.per_person * count_people(self._training.clips))
        require_memory(
            _COPIES_HELD * bytes_each * (count + sampling.proposals),
            "sampling.most_samples or sampling.proposals",
        )
        require_memory(SCENE_BYTES * recipe.scenes.count, "scenes.count")
        self._makers: dict[int, SceneMaker] = {}
        self._samples: SamplesByVerifier = {}
        self._held_out_samples: SamplesByVerifier = {}

    def train_proposer(self) -> ChannelModel:
        """A new one, from the same split of the data."""
        log.info("training the proposer")
        workspace = self.workspace.under("proposer")
        if count := self.recipe.scenes.count:
            training = self._scenes_of(self._training, count, "proposer")
            held_out = self._scenes_of(self._held_out, math.ceil(count / 8), "held out")
            workspace = replace(workspace, training=training, held_out=held_out)
        trainer = ChannelTrainer(self.recipe.of_proposer(), workspace)
        return _with_bonus(
            cast(ChannelModel, trainer.train().detector.model), self.recipe.detector.edge_bonus
        )

    def start(self) -> Detector | None:
        """See `Trainer.start`."""
        self.proposer = self.train_proposer()
        log.info("training the verifiers")
        return None

    def _visit(self, part: Part, frames: int, number: int) -> tuple[list[Clip], list[Clip]]:
        frames = max(frames, self.recipe.scenes.count)
        generator = self.generator("visit", number)
        peopled = visiting_order(frames_with_people(part.clips), frames, generator)
        return peopled, visiting_order(frames_with_people(part.complete, False), frames, generator)

    def clips_of(self, number: int) -> list[Clip]:
        """See `Trainer.clips_of`."""
        if self.recipe.scenes.count:
            return []  # Making the scenes reads the frames.
        clips, backgrounds = self._visit(self._training, self.recipe.sampling.frames, number)
        return clips + backgrounds

    def _scenes_of(self, part: Part, count: int, *purpose: str | int) -> Part:
        """New scenes of the training or of the held-out part, or else that part itself."""
        if not self.recipe.scenes.count:
            return part
        if id(part) not in self._makers:
            self._makers[id(part)] = SceneMaker(self.recipe.scenes, part, self.workspace.loader)
        return self._makers[id(part)](count, self.generator("scenes", *purpose))

    def draw(
        self, part: Part, settings: Sampling, number: int, previous: Detector | None
    ) -> SamplesByVerifier:
        """Boxes around people, and the proposals that `previous` gets most wrong, or else any."""
        clips, backgrounds = self._visit(part, settings.frames, number)
        miner = Miner(
            Sampler(
                self.workspace.loader,
                self.recipe.detector.crop,
                self.generator("boxes", number),
                vary=not self.recipe.scenes.count,
            ),
            part,
            self._croppers,
            settings,
        )
        around_people = miner.around_people(clips)
        is_plain = 0 < number <= settings.plain_rounds
        model = _with_bonus(self.proposer, 0) if is_plain else self.proposer
        proposer = Detector(model).configure(min_height=settings.min_height)
        mistakes = miner.mistakes(
            clips + backgrounds, proposer, model_of(previous) if previous else None
        )
        return {name: Samples.join(around_people[name] + mistakes[name]) for name in VERIFIERS}

    def sample(self, number: int, previous: Detector | None, searches: Searches) -> None:
        """See `Trainer.sample`."""
        part = self._scenes_of(self._training, self.recipe.scenes.count, number)
        self._samples = self.draw(part, self.recipe.sampling, number, previous)
        samples = self._samples["judge"]
        is_negative = iou_of(samples.deltas) == 0
        shown = samples.evenly(is_negative, SHOWN_NEGATIVES)
        self.show_negatives(int(is_negative.sum()), shown.crops, number)

    def penalty(self, name: VerifierName) -> Penalty | None:
        """What holds a verifier back, if anything."""
        return None

    def _fit_verifier(
        self, detector: Detector, name: VerifierName, number: int, is_new: bool
    ) -> History:
        recipe = self.recipe
        verifier = verifier_of(detector, name)
        samples = self._samples.pop(name)
        iou = iou_of(samples.deltas)
        donors = samples.evenly(iou >= min(_DONOR_IOU, float(iou.max())), _DONORS).to(self.device)
        if is_new:
            verifier.network.standardise(verifier.channels(donors.crops))

        def augment(chunk: Samples, index: int) -> Samples:
            generator = self.generator("augmentation", name, number, index)
            return Augmenter(recipe.augmentation, self._croppers[name], donors, generator)(chunk)

        generator = self.generator("order", name, number)
        batches = shuffled_batches(samples, recipe.optimiser, augment, generator, self.device)
        progress = (number - 1) / self.rounds, number / self.rounds
        with sharing_the_cores():
            return fit_verifier(verifier, batches, recipe.optimiser, progress, self.penalty(name))

    def fit(self, number: int, previous: Detector | None) -> Detector:
        """See `Trainer.fit`."""
        with self.timing("fitting", number), torch.random.fork_rng(devices=[]):
            torch.set_rng_state(self.generator("weights", number).get_state())
            if previous:
                detector = copy.deepcopy(previous)
            else:
                detector = Detector(VerifiedModel(self.recipe.detector, self.proposer)).to(
                    self.device
                )
            histories = {
                name: self._fit_verifier(detector, name, number, not previous) for name in VERIFIERS
            }
        first = (number - 1) * _POINTS
        for name, history in histories.items():
            self.logger.series(f"training/loss_{name}", _means(history.losses), first)
        self.logger.series(
            "training/learning_rate", _means(histories["judge"].learning_rates), first
        )
        return detector.eval()

    def show_loss(self, detector: Detector, number: int) -> None:
        """Chart each verifier's loss on held-out samples, which are the same in every round."""
        if not self.logger.is_on:
            return
        if not self._held_out_samples:
            settings = replace(
                self.recipe.sampling,
                most_samples=_HELD_OUT_SAMPLES,
                proposals=_HELD_OUT_SAMPLES,
                frames=_HELD_OUT_FRAMES,
            )
            self._held_out_samples = self.draw(
                self._scenes_of(self._held_out, _HELD_OUT_FRAMES, "loss"), settings, 0, None
            )
        losses = {
            f"loss_{name}": mean_loss(verifier_of(detector, name), samples)
            for name, samples in self._held_out_samples.items()
        }
        self.logger.scalars("validation", losses, number)

    def show_progress(self, detector: Detector, number: int) -> None:
        """See `Trainer.show_progress`."""
        if number % math.ceil(self.rounds / _VALIDATIONS) == 0:
            super().show_progress(detector, number)
            self.show_loss(detector, number)

    def fit_rescorer(self, model: VerifiedModel) -> None:
        """On frames that are as new to the verifiers as the data allows."""
        sampling = self.recipe.sampling
        part = self._scenes_of(self._training, self.recipe.scenes.count, "rescorer")
        clips, backgrounds = self._visit(part, sampling.frames, 0)
        frames = self.workspace.loader.frames(clips + backgrounds)
        rows = examples(model, frames, part, sampling.min_height)
        if model.rescorer and rows and len(rows[0]):
            fit_rescorer(model.rescorer, rows, self.generator("rescorer"))

    def finish(self, detector: Detector) -> Outcome:
        """See `Trainer.finish`."""
        model = model_of(detector)
        if model.rescorer:
            self.fit_rescorer(model)
        curve = self.validate(detector)
        if not curve.hits.any():
            raise InputError("nobody is found in the held-out images; label more people")
        model.calibration.copy_(fit_calibration(curve, model.calibration))
        curve = self.validate(detector)
        if self.recipe.fppi is None:
            peopled = frames_with_people(self.workspace.held_out.clips)
            part = replace(self.workspace.held_out, clips=peopled, backgrounds=[])
            threshold = choose_threshold(validate(detector, part, self.workspace.loader), None)
        else:
            # Below even odds a box is more likely wrong than right, however few such boxes there are.
            threshold = max(choose_threshold(curve, self.recipe.fppi), 0.5)
        model.default_threshold.fill_(threshold)
        model.derive()
        self.show_loss(detector, self.rounds)
        return Outcome(detector, Score(curve, detector.threshold))
