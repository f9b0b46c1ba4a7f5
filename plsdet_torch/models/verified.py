"""The default detector: boosted trees propose boxes, and two small networks correct and score them."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple, Self

from torch import Tensor, nn

from ..backend.compaction import Compactor
from ..boxes import NMS, Detections, box_iou, nms_mask
from ..errors import require
from ..features import axes
from ..features.channels import ChannelSettings
from ..features.geometry import Window
from ..kernels.layout import planar
from ..kernels.resample import resample
from ..learn.network import Layers
from ..runtime.detector import Detector, DetectorSettings, Search, within
from .channel import ChannelDetector, ChannelDetectorSettings
from .verifier import Verifier, VerifierSettings

_PROPOSALS, _FINALISTS = 64, 32  # First guesses at how many an image has.
_LEEWAY = 1.3  # A box that is corrected to further outside the heights asked for is dropped.
_REACH = 0.3  # Heights to either side of their centre that a person needs, to be seen whole.


@dataclass(frozen=True)
class VerifiedSettings(DetectorSettings):
    """Settings of a verified detector. Its window is the one that slides.

    Args:
        channels: How the proposer's features are computed.
        crop: The region around a box that the verifiers see, at the size at which it is sampled.
        sifter: The quick verifier, which looks at every proposal.
        judge: The careful one, which looks at the few boxes that the sifter leaves.
        proposal_overlap: Of windows with a greater IoU, only the best is sifted.
        least_presence: A box is judged if the sifter gives it at least these log odds.
        finalist_overlap: Of corrected boxes with a greater IoU, only the best is judged.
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
    least_presence: float = -3.0
    finalist_overlap: float = 0.6

    def __post_init__(self) -> None:
        super().__post_init__()
        require(
            0 < self.proposal_overlap < 1 and 0 < self.finalist_overlap < 1,
            "proposal_overlap and finalist_overlap must lie between 0 and 1",
        )
        require(not math.isnan(self.least_presence), "least_presence must be a number")

    @property
    def proposer(self) -> ChannelDetectorSettings:
        """Those of the detector that proposes."""
        suppression = NMS(self.proposal_overlap, "union")
        return ChannelDetectorSettings(self.window, suppression, self.min_height, self.channels)


class Verifiers(nn.Module):
    """The sifter and the judge."""

    def __init__(self, settings: VerifiedSettings) -> None:
        super().__init__()
        self.sifter = Verifier(settings.crop, settings.sifter)
        self.judge = Verifier(settings.crop, settings.judge)

    def __iter__(self) -> Iterator[Verifier]:
        return iter((self.sifter, self.judge))


class _Plan(NamedTuple):
    propose: Search
    factor: int  # By which an image is first reduced, as the proposer and the sifter need no more.
    heights: tuple[float, float]


def _wholeness(boxes: Tensor, size: tuple[int, int], least: float) -> Tensor:
    """1, or less for a box that the image's edge cuts, or that is smaller than was asked for."""
    left, top, right, bottom = boxes.unbind(-1)
    x, height = (left + right) / 2, bottom - top
    reach = _REACH * height
    across = ((x + reach).clamp(0, size[1]) - (x - reach).clamp(0, size[1])) / (2 * reach)
    down = (bottom.clamp(0, size[0]) - top.clamp(0, size[0])) / height
    return ((across * down).sqrt() * (height / least).clamp_max(1)).clamp_max(1)


class VerifiedDetector(Detector):
    """Its score is the probability of a person, as calibrated on held-out images."""

    kind = "verified"
    settings_type = VerifiedSettings
    settings: VerifiedSettings
    calibration: Tensor

    def __init__(
        self,
        settings: VerifiedSettings,
        proposer: ChannelDetector,
        verifiers: Verifiers,
        calibration: Tensor,
        default_threshold: float = -math.inf,
    ) -> None:
        """`calibration` `(2,)` is the slope and intercept that take `evidence` to log odds.

        The proposer's default threshold is the lowest score that is sifted.
        """
        super().__init__(settings, default_threshold)
        require(
            calibration.shape == (2,) and bool(calibration.isfinite().all()),
            "the calibration is malformed",
        )
        for verifier in verifiers:
            verifier.network.freeze()
        self.proposer, self.verifiers = proposer, verifiers
        self.register_buffer("calibration", calibration.float())

    @classmethod
    def from_tensors(cls, settings: VerifiedSettings, tensors: Mapping[str, Tensor]) -> Self:
        """See `Detector.from_tensors`."""
        proposer = ChannelDetector.from_tensors(settings.proposer, within(tensors, "proposer"))
        verifiers = Verifiers(settings)
        verifiers.load_state_dict(
            {key: tensors[f"verifiers.{key}"] for key in verifiers.state_dict()}
        )
        threshold = float(tensors["default_threshold"])
        return cls(settings, proposer, verifiers, tensors["calibration"], threshold)

    def _plan(self, size: tuple[int, int], heights: tuple[float, float]) -> _Plan | None:
        factor = max(int(heights[0] // self.settings.window.person_height), 1)
        propose = self.proposer._search(
            (size[0] // factor, size[1] // factor), (heights[0] / factor, heights[1] / factor)
        )
        return _Plan(propose, factor, heights) if propose else None

    def _search(self, size: tuple[int, int], heights: tuple[float, float]) -> Search | None:
        plan = self._plan(size, heights)
        return partial(self._probabilities, plan) if plan else None

    def _sift(
        self, plan: _Plan, images: Tensor, compactor: Compactor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The finalists' boxes `(B, K, 4)`, the evidence so far, and which are real."""
        if plan.factor > 1:
            images = resample(
                images, *(axes.reducing(side, plan.factor) for side in images.shape[2:])
            )
        boxes, scores = plan.propose(images, compactor)
        strong = (scores >= self.proposer.default_threshold) & (scores > -math.inf)
        best = nms_mask(boxes, scores, strong, self.settings.proposal_overlap)
        chosen, valid = compactor.select("proposals", best, _PROPOSALS)
        boxes = boxes.take_along_dim(chosen[..., None], 1)
        boxes, presence, _ = self.verifiers.sifter(images, boxes, mirror=False)
        votes = presence.sigmoid() * valid
        valid = valid & (presence >= self.settings.least_presence)
        best = nms_mask(boxes, presence, valid, self.settings.finalist_overlap)
        chosen, valid = compactor.select("finalists", best, _FINALISTS)
        finalists = boxes.take_along_dim(chosen[..., None], 1)
        # Proposals from all around a person are corrected to one place, and those on clutter are not.
        agreeing = box_iou(finalists, boxes) > self.settings.finalist_overlap
        support = (agreeing * votes[:, None]).sum(2).clamp_min(1).log()
        return finalists * plan.factor, presence.gather(1, chosen) / 3 + support, valid

    def _weigh(
        self, plan: _Plan, images: Tensor, compactor: Compactor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Boxes `(B, K, 4)`, the evidence for each, and which are real."""
        images = planar(images)
        boxes, sifted, valid = self._sift(plan, images, compactor)
        # A mirror image makes the judge's mistakes differ from the sifter's.
        boxes, presence, fit = self.verifiers.judge(images, boxes, mirror=True)
        return boxes, sifted + (presence + fit) / 3, valid

    def _probabilities(
        self, plan: _Plan, images: Tensor, compactor: Compactor
    ) -> tuple[Tensor, Tensor]:
        boxes, evidence, valid = self._weigh(plan, images, compactor)
        least, greatest = plan.heights
        chance = (evidence * self.calibration[0] + self.calibration[1]).sigmoid()
        chance = chance * _wholeness(boxes, (images.shape[2], images.shape[3]), least)
        height = boxes[..., 3] - boxes[..., 1]
        valid = valid & (height > least / _LEEWAY) & (height < greatest * _LEEWAY)
        return boxes, chance.masked_fill(~valid, -math.inf)

    def evidence(self, image: Tensor) -> Detections:
        """One image's boxes, scored by the verifiers' evidence, to calibrate on."""
        plan = self._plan((image.shape[1], image.shape[2]), (self.min_height, self.max_height))
        if plan is None:
            return Detections.empty(self.device)
        boxes, evidence, valid = self._weigh(plan, image[None].to(self.device), Compactor())
        return self.settings.suppression.apply(Detections(boxes[valid], evidence[valid]))
