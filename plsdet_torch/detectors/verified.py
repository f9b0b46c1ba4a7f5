"""The default detector: a small window proposes, and a verifier corrects and scores what it finds."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Self

import torch
from torch import Tensor

from ..boxes import Suppression, overlaps
from ..features.channels import ChannelSettings
from ..features.geometry import Window
from ..kernels.layout import planar
from ..kernels.selection import Selector
from ..settings import require
from .base import Detector, DetectorSettings, Search, within
from .channel import ChannelDetector, ChannelDetectorSettings
from .verifier import Verifier

EVIDENCE = 2  # The verifier's score, and the proposer's.
_PROPOSALS = 64  # A first guess at how many an image has.


@dataclass(frozen=True)
class VerifiedSettings(DetectorSettings):
    """Settings of a verified detector. Its own window and channels are the verifier's.

    Args:
        channels: How the verifier's features are computed.
        proposer: The sliding-window detector that proposes boxes.
        vote_overlap: A proposal is the mean of the windows with at least this IoU to the best one.
    """

    channels: ChannelSettings = field(default_factory=lambda: ChannelSettings(2, filters=4))
    proposer: ChannelDetectorSettings = field(
        default_factory=lambda: ChannelDetectorSettings(
            Window(64, 32, 50.0, 20.5), Suppression(0.5, "union")
        )
    )
    vote_overlap: float = 0.55

    def __post_init__(self) -> None:
        super().__post_init__()
        require(0 < self.vote_overlap < 1, "vote_overlap must lie between 0 and 1")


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
        verifier: Verifier,
        calibration: Tensor,
        default_threshold: float = -math.inf,
    ) -> None:
        """`calibration` `(3,)` is a logistic regression's weights for the evidence, and its intercept."""
        super().__init__(settings, default_threshold)
        require(
            calibration.shape == (EVIDENCE + 1,) and bool(calibration.isfinite().all()),
            "the calibration is malformed",
        )
        self.proposer, self.verifier, self._least = (
            proposer,
            verifier,
            float(proposer.default_threshold),
        )
        self.register_buffer("calibration", calibration.float())

    @classmethod
    def from_tensors(cls, settings: VerifiedSettings, tensors: Mapping[str, Tensor]) -> Self:
        """See `Detector.from_tensors`."""
        proposer = ChannelDetector.from_tensors(settings.proposer, within(tensors, "proposer"))
        verifier = Verifier.from_tensors(
            settings.window, settings.channels, within(tensors, "verifier")
        )
        return cls(
            settings,
            proposer,
            verifier,
            tensors["calibration"],
            float(tensors["default_threshold"]),
        )

    @property
    def sliding_window(self) -> Window:
        """See `Detector.sliding_window`."""
        return self.proposer.sliding_window

    def _search(self, size: tuple[int, int], heights: tuple[float, float]) -> Search | None:
        propose = self.proposer._search(size, heights)
        return partial(self._verify, propose) if propose else None

    def _vote(
        self, boxes: Tensor, scores: Tensor, selector: Selector
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The best window of each cluster, moved to the cluster's mean: boxes, scores, and which are real."""
        alive = (scores >= self._least) & (scores > -math.inf)
        best, valid = selector.select(
            "proposals", self.proposer.settings.suppression.keep(boxes, scores, alive), _PROPOSALS
        )
        leaders, tops = boxes.take_along_dim(best[..., None], 1), scores.gather(1, best)
        near = (overlaps(leaders, boxes) >= self.settings.vote_overlap) & alive[:, None]
        # Squaring a window's lead over the weakest lets the strong ones decide.
        weights = torch.where(
            near, (scores - self.proposer.rejection[-1]).square()[:, None] + 1e-6, 0
        )
        means = weights @ boxes / weights.sum(2, keepdim=True)
        return torch.where(valid[..., None], means, leaders), tops, valid

    def _verify(self, propose: Search, images: Tensor, selector: Selector) -> tuple[Tensor, Tensor]:
        images = planar(images)
        boxes, proposed, valid = self._vote(*propose(images, selector), selector)
        if not boxes.numel():
            return boxes, proposed
        boxes, verified = self.verifier(images, boxes)
        odds = torch.stack([verified, proposed], 2) @ self.calibration[:-1] + self.calibration[-1]
        return boxes, odds.sigmoid().masked_fill(~valid, -math.inf)
