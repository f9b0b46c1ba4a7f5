"""The default model: boosted trees propose boxes, and two small networks correct and score them."""

import math
from collections.abc import Mapping
from dataclasses import astuple, dataclass, field
from typing import NamedTuple, Self

import torch
from torch import Tensor

from ..backend.compaction import EXACT, Compactor
from ..backend.modules import child_state
from ..boxes import NMS, PaddedDetections, box_iou, nms_mask, with_aspect
from ..errors import require
from ..features import axes
from ..features.channels import ChannelSettings
from ..features.geometry import Window
from ..kernels.layout import planar
from ..kernels.resample import resample
from .base import DetectionModel, Limits, ModelSettings, Verdict, VerifierName
from .channel import ChannelModel, ChannelModelSettings
from .network import Layers
from .rescorer import CUES, Rescorer, neighbourhoods
from .verifier import Verifier, VerifierSettings

# First guesses at how many an image has. They size buffers, and change no result.
_USUAL_PROPOSALS = 64
_USUAL_FINALISTS = 32


@dataclass(frozen=True)
class Scoring:
    """How the verifiers' outputs become a box's score.

    Args:
        sifter_weight: Of the sifter's objectness, in the evidence for a box.
        judge_weight: Of the judge's objectness and of its quality.
        vote_weight: Of the logarithm of the proposals that were corrected to the same place.
        usual_votes: The proposals that a box is credited with when it is checked alone.
        mirror_judge: The judge sees mirror images, which makes its mistakes differ from the sifter's.
        edge_margin: Heights to either side of their centre that a person is taken to reach.
        edge_share: A box is marked down if a smaller share of that is in the image.
        edge_power: The factor is the ratio of the two shares, to this power.
        height_tolerance: A box that is corrected to further outside the heights asked for, as a
            factor, is dropped.
    """

    sifter_weight: float = 1 / 3
    judge_weight: float = 1 / 3
    vote_weight: float = 1.0
    usual_votes: float = 2.0
    mirror_judge: bool = True
    edge_margin: float = 0.3
    edge_share: float = 1.0
    edge_power: float = 0.5
    height_tolerance: float = 1.3

    def __post_init__(self) -> None:
        require(all(map(math.isfinite, astuple(self))), "the scoring's settings must be finite")
        require(
            min(self.edge_margin, self.edge_share) > 0, "edge_margin and edge_share must be above 0"
        )
        require(self.edge_power >= 0, "edge_power must not be negative")
        require(self.usual_votes >= 1, "usual_votes must be at least 1")
        require(self.height_tolerance >= 1, "height_tolerance must be at least 1")


@dataclass(frozen=True)
class VerifiedModelSettings(ModelSettings):
    """Settings of a verified model. Its window is the one that slides.

    Args:
        channels: How the proposer's features are computed.
        crop: The region around a box that the verifiers see, at the size at which it is sampled.
        sifter: The quick verifier, which looks at every proposal.
        judge: The careful one, which looks at the few boxes that the sifter leaves.
        proposal_overlap: Of windows with a greater IoU, only the best is sifted.
        edge_bonus: The proposer's, which lets through people whom the image's edge cuts.
        min_objectness: A box is judged if the sifter gives it at least these log odds.
        finalist_overlap: Of corrected boxes with a greater IoU, only the best is judged.
        scoring: How the verifiers' outputs become a score.
        rescore: Whether a third network then changes that score by the boxes around.
    """

    window: Window = field(default_factory=lambda: Window(64, 32, 50.0, 20.5))
    suppression: NMS = field(default_factory=lambda: NMS(0.45, "union"))
    channels: ChannelSettings = field(
        default_factory=lambda: ChannelSettings(overhang=4, scales_per_octave=4)
    )
    crop: Window = field(default_factory=lambda: Window(96, 48, 72.0, 29.52))
    sifter: VerifierSettings = field(
        default_factory=lambda: VerifierSettings((64, 32), layers=Layers((32, 32, 32), (1, 2, 1)))
    )
    judge: VerifierSettings = field(default_factory=VerifierSettings)
    proposal_overlap: float = 0.5
    edge_bonus: float = 0.0
    min_objectness: float = -3.0
    finalist_overlap: float = 0.6
    scoring: Scoring = field(default_factory=Scoring)
    rescore: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        require(
            0 < self.proposal_overlap < 1 and 0 < self.finalist_overlap < 1,
            "proposal_overlap and finalist_overlap must lie between 0 and 1",
        )
        require(not self.sifter.widths, "only the judge can give widths")
        require(not math.isnan(self.min_objectness), "min_objectness must be a number")

    @property
    def proposer(self) -> ChannelModelSettings:
        """Those of the model that proposes."""
        suppression = NMS(self.proposal_overlap, "union")
        return ChannelModelSettings(
            self.window, suppression, self.min_height, self.channels, edge_bonus=self.edge_bonus
        )


def _share_inside(boxes: Tensor, size: torch.Size, margin: float) -> Tensor:
    """The share of each person, taken to reach `margin` heights to either side, that is in view."""
    left, top, right, bottom = boxes.unbind(-1)
    x = (left + right) / 2
    height = bottom - top
    reach = margin * height
    across = ((x + reach).clamp(0, size[1]) - (x - reach).clamp(0, size[1])) / (2 * reach)
    down = (bottom.clamp(0, size[0]) - top.clamp(0, size[0])) / height
    return across * down


class Evidence(NamedTuple):
    """Judged boxes, which may still overlap, with scores that are not yet probabilities."""

    found: PaddedDetections
    cues: Tensor  # (B, K, 4): both verifiers' objectness, the judge's quality, and the votes' logarithm


class VerifiedModel(DetectionModel):
    """Its score is the probability of a person, as calibrated on held-out images."""

    kind = "verified"
    settings_type = VerifiedModelSettings
    settings: VerifiedModelSettings
    can_verify = True
    calibration: Tensor  # The slope and the intercept that take `evidence` to log odds.
    cue_weights: Tensor

    def __init__(
        self,
        settings: VerifiedModelSettings,
        proposer: ChannelModel,
        default_threshold: float = -math.inf,
    ) -> None:
        """The verifiers start untrained. They see the boxes that reach the proposer's threshold."""
        super().__init__(settings, default_threshold)
        self.proposer = proposer
        self.sifter = Verifier(settings.crop, settings.sifter)
        self.judge = Verifier(settings.crop, settings.judge)
        self.rescorer = Rescorer() if settings.rescore else None
        self.register_buffer("calibration", torch.tensor([1, 0], dtype=torch.float32))
        scoring = settings.scoring
        weights = [
            scoring.sifter_weight,
            scoring.judge_weight,
            scoring.judge_weight,
            scoring.vote_weight,
        ]
        self.register_buffer(
            "cue_weights", torch.tensor(weights, dtype=torch.float32), persistent=False
        )
        self.derive()

    def forward(
        self, images: Tensor, limits: Limits | None = None, compactor: Compactor = EXACT
    ) -> PaddedDetections:
        """See `DetectionModel.forward`."""
        limits = limits or self.default_limits
        evidence = self.evidence(images, limits, compactor)
        found = self._probabilities(evidence, images.shape[2:], limits)
        return self.settings.suppression(found, limits.threshold)

    def evidence(self, images: Tensor, limits: Limits, compactor: Compactor = EXACT) -> Evidence:
        """Propose, sift and judge."""
        images = planar(images)
        # The proposer and the sifter need no more pixels than give the smallest person a window.
        factor = max(int(limits.min_height // self.settings.window.person_height), 1)
        if min(images.shape[2:]) < factor:
            nobody = PaddedDetections.empty(images)
            return Evidence(nobody, nobody.scores[..., None].expand(-1, -1, CUES))
        reduced = images
        if factor > 1:
            reduced = resample(images, *(axes.reducing(side, factor) for side in images.shape[2:]))

        proposals = self._propose(reduced, limits, factor, compactor)
        finalists, votes = self._sift(reduced, proposals, compactor)
        return self._judge(images, finalists._replace(boxes=finalists.boxes * factor), votes)

    def _propose(
        self, reduced: Tensor, limits: Limits, factor: int, compactor: Compactor
    ) -> PaddedDetections:
        threshold = self.proposer.default_limits.threshold
        limits = Limits(limits.min_height / factor, limits.max_height / factor, threshold)
        windows = self.proposer(reduced, limits, compactor)
        slots, used = compactor.select("proposals", windows.valid, _USUAL_PROPOSALS)
        return windows.take(slots).where(used)

    def _sift(
        self, images: Tensor, proposals: PaddedDetections, compactor: Compactor
    ) -> tuple[PaddedDetections, Tensor]:
        """The corrected proposals that are worth judging, with their objectness, and their votes."""
        settings = self.settings
        valid = proposals.valid
        boxes, objectness, _ = self.sifter(images, proposals.boxes)
        likely = valid & (objectness >= settings.min_objectness)
        kept = nms_mask(boxes, objectness, likely, settings.finalist_overlap)
        slots, used = compactor.select("finalists", kept, _USUAL_FINALISTS)
        finalists = PaddedDetections(boxes, objectness).take(slots)

        # Proposals from all around a person are corrected to one place, and those on clutter are not.
        agreeing = box_iou(finalists.boxes, boxes) > settings.finalist_overlap
        votes = (agreeing * (objectness.sigmoid() * valid)[:, None]).sum(2)
        return finalists.where(used), votes.clamp_min(1)

    def _judge(self, images: Tensor, finalists: PaddedDetections, votes: Tensor) -> Evidence:
        scoring = self.settings.scoring
        valid = finalists.valid
        boxes, objectness, quality = self.judge(images, finalists.boxes, scoring.mirror_judge)
        cues = torch.stack([finalists.scores.where(valid, 0), objectness, quality, votes.log()], 2)
        scores = (cues * self.cue_weights.float()).sum(2)
        return Evidence(PaddedDetections(boxes, scores).where(valid), cues)

    def _probabilities(
        self, evidence: Evidence, size: torch.Size, limits: Limits
    ) -> PaddedDetections:
        """Rescore, calibrate, and mark down boxes that are too small or mostly out of view."""
        scoring = self.settings.scoring
        found, cues = evidence
        scores = found.scores
        if self.rescorer and scores.numel():
            scores = scores + self.rescorer(cues, *neighbourhoods(found))
        slope, intercept = self.calibration
        height = found.boxes[..., 3] - found.boxes[..., 1]
        scores = (slope * scores + intercept).sigmoid() * (height / limits.min_height).clamp_max(1)
        in_view = _share_inside(found.boxes, size, scoring.edge_margin)
        scores = scores * (in_view / scoring.edge_share).clamp_max(1) ** scoring.edge_power
        wanted = height > limits.min_height / scoring.height_tolerance
        wanted &= height < limits.max_height * scoring.height_tolerance
        return PaddedDetections(found.boxes, scores).where(found.valid & wanted)

    def verify(self, images: Tensor, boxes: Tensor, stage: VerifierName) -> Verdict:
        """See `DetectionModel.verify`."""
        if self.settings.judge.widths:  # Its own boxes may come back, as in tracking.
            boxes = with_aspect(boxes, self.settings.crop.aspect)
        if stage == "sifter":
            return self.sifter(planar(images), boxes)
        return self.judge(planar(images), boxes, self.settings.scoring.mirror_judge)

    def check(self, images: Tensor, guesses: PaddedDetections, limits: Limits) -> PaddedDetections:
        """See `DetectionModel.check`."""
        images = planar(images)
        boxes, objectness, _ = self.verify(images, guesses.boxes, "sifter")
        votes = torch.full_like(objectness, self.settings.scoring.usual_votes)
        evidence = self._judge(
            images, PaddedDetections(boxes, objectness).where(guesses.valid), votes
        )
        return self.settings.suppression(self._probabilities(evidence, images.shape[2:], limits))

    def derive(self) -> None:
        """See `DerivingModule.derive`."""
        super().derive()
        require(bool(self.calibration.isfinite().all()), "the calibration is not finite")
        for network in filter(None, (self.sifter, self.judge, self.rescorer)):
            for name, tensor in network.state_dict().items():
                lowest = 0 if name.endswith("running_var") else -math.inf
                sound = tensor.isfinite() & (tensor >= lowest)
                require(bool(sound.all()), f"a network's {name} is out of range")

    @classmethod
    def from_state_dict(cls, settings: VerifiedModelSettings, state: Mapping[str, Tensor]) -> Self:
        """See `DetectionModel.from_state_dict`."""
        proposer = ChannelModel.from_state_dict(settings.proposer, child_state(state, "proposer"))
        with torch.random.fork_rng(devices=[]):  # The new layers' random weights are never used.
            model = cls(settings, proposer)
        model.load_state_dict({name: state[name] for name in model.state_dict()})
        return model
