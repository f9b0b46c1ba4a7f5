"""The default detector: a small window proposes, a verifier corrects and sifts, and a judge decides."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Self

import torch
from torch import Tensor

from ..boxes import Suppression, keep_best
from ..features.channels import ChannelSettings
from ..features.geometry import Window
from ..kernels.layout import planar
from ..kernels.selection import Selector
from ..kernels.voting import box_votes
from ..settings import require
from .base import Detector, DetectorSettings, Search, within
from .channel import ChannelDetector, ChannelDetectorSettings
from .verifier import Verifier

_PROPOSALS, _FINALISTS = 64, 32  # First guesses at how many an image has.


@dataclass(frozen=True)
class VerifiedSettings(DetectorSettings):
    """Settings of a verified detector. Its own window and channels are the verifier's.

    Args:
        channels: How the verifier's features are computed.
        proposer: The sliding-window detector that proposes boxes.
        judge: The detector whose trees search around each box that the verifier passes.
        same_overlap: Of corrected boxes with a greater IoU, only the best is judged.
        vote_overlap: A proposal is the mean of the windows with more than this IoU to the best one.
    """

    channels: ChannelSettings = field(default_factory=lambda: ChannelSettings(2, filters=4))
    proposer: ChannelDetectorSettings = field(
        default_factory=lambda: ChannelDetectorSettings(
            Window(64, 32, 50.0, 20.5), Suppression(0.5, "union")
        )
    )
    judge: ChannelDetectorSettings = field(
        default_factory=lambda: ChannelDetectorSettings(channels=ChannelSettings(2, filters=4))
    )
    vote_overlap: float = 0.55
    same_overlap: float = 0.6

    def __post_init__(self) -> None:
        super().__post_init__()
        require(
            0 < self.vote_overlap < 1 and 0 < self.same_overlap < 1,
            "vote_overlap and same_overlap must lie between 0 and 1",
        )


class VerifiedDetector(Detector):
    """Its score is the probability of a person, as calibrated on held-out images."""

    kind = "verified"
    settings_type = VerifiedSettings
    settings: VerifiedSettings
    piece_pixels = 2_200_000  # Voting compares every proposal with every window of a piece.
    calibration: Tensor

    def __init__(
        self,
        settings: VerifiedSettings,
        proposer: ChannelDetector,
        verifier: Verifier,
        judge: ChannelDetector | None,
        calibration: Tensor,
        default_threshold: float = -math.inf,
    ) -> None:
        """Join the parts; while the verifier is being trained there is no judge.

        `calibration` `(3,)` holds a logistic regression's weights for the verifier's and the judge's
        scores, and its intercept. The proposer's default threshold is the lowest score that is
        verified, and the judge's is the verifier's lowest that is judged.
        """
        super().__init__(settings, default_threshold)
        require(
            calibration.shape == (3,) and bool(calibration.isfinite().all()),
            "the calibration is malformed",
        )
        self.proposer, self.verifier, self.judge = proposer, verifier, judge
        self._least = float(proposer.default_threshold)
        self.register_buffer("calibration", calibration.float())

    @classmethod
    def from_tensors(cls, settings: VerifiedSettings, tensors: Mapping[str, Tensor]) -> Self:
        """See `Detector.from_tensors`."""
        proposer = ChannelDetector.from_tensors(settings.proposer, within(tensors, "proposer"))
        verifier = Verifier.from_tensors(
            settings.window, settings.channels, within(tensors, "verifier")
        )
        judge = (
            ChannelDetector.from_tensors(settings.judge, own)
            if (own := within(tensors, "judge"))
            else None
        )
        return cls(
            settings,
            proposer,
            verifier,
            judge,
            tensors["calibration"],
            float(tensors["default_threshold"]),
        )

    @property
    def sliding_window(self) -> Window:
        """See `Detector.sliding_window`."""
        return self.proposer.sliding_window

    def _search(self, size: tuple[int, int], heights: tuple[float, float]) -> Search | None:
        propose = self.proposer._search(size, heights)
        return partial(self._probabilities, propose) if propose else None

    def _vote(self, boxes: Tensor, scores: Tensor, selector: Selector) -> tuple[Tensor, Tensor]:
        """The best window of each cluster, moved to the cluster's mean, and which of them are real."""
        alive = (scores >= self._least) & (scores > -math.inf)
        best, valid = selector.select(
            "proposals", self.proposer.settings.suppression.keep(boxes, scores, alive), _PROPOSALS
        )
        leaders = boxes.take_along_dim(best[..., None], 1)
        # Squaring a window's lead over the weakest lets the strong ones decide.
        weights = torch.where(alive, (scores - self.proposer.rejection[-1]).square() + 1e-6, 0)
        sums = box_votes(leaders, boxes, weights, self.settings.vote_overlap)
        means = sums[..., :4] / sums[..., 4:]
        return torch.where(valid[..., None], means, leaders), valid

    def _weigh(
        self, propose: Search, images: Tensor, selector: Selector
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Boxes `(B, K, 4)`, the verifier's and the judge's scores `(B, K, 2)`, and which are real."""
        images = planar(images)
        boxes, valid = self._vote(*propose(images, selector), selector)
        boxes, verified = self.verifier(images, boxes)
        judged = torch.zeros_like(verified)
        if self.judge is not None:
            plausible = keep_best(
                boxes,
                verified,
                valid & (verified >= self.judge.default_threshold),
                self.settings.same_overlap,
            )
            finalists, valid = selector.select("finalists", plausible, _FINALISTS)
            verified = verified.gather(1, finalists)
            boxes, judged = self.judge.search_around(
                images, boxes.take_along_dim(finalists[..., None], 1)
            )
        return boxes, torch.stack([verified, judged], 2), valid

    def _probabilities(
        self, propose: Search, images: Tensor, selector: Selector
    ) -> tuple[Tensor, Tensor]:
        boxes, evidence, valid = self._weigh(propose, images, selector)
        odds = evidence @ self.calibration[:-1] + self.calibration[-1]
        return boxes, odds.sigmoid().masked_fill(~valid, -math.inf)

    def evidence(self, image: Tensor) -> tuple[Tensor, Tensor]:
        """One image's boxes before suppression, and their two scores `(N, 2)`, to calibrate on."""
        propose = self.proposer._search(
            (image.shape[1], image.shape[2]), (self.min_height, self.max_height)
        )
        if propose is None:
            return self.calibration.new_empty(0, 4), self.calibration.new_empty(0, 2)
        boxes, scores, valid = self._weigh(propose, image[None].to(self.device), Selector())
        return boxes[valid], scores[valid]
