"""The two-stage PLS human detector (Schwartz et al., 2009), with online regressions for video."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from ..backend.compaction import EXACT, Compactor
from ..backend.memory import retain
from ..backend.modules import child_state
from ..boxes import NMS, PaddedDetections
from ..errors import require
from ..features.blocks import CHEAP_FEATURES, HEIGHT, WIDTH
from ..features.geometry import Window
from ..online import GatedCascade, OnlineSettings, OnlineState, Stage
from ..online.report import timed
from .base import DetectionModel, Limits, ModelSettings
from .pls_scene import PlsScene, plan_canvas
from .stages import FirstStage, LatentStage


@dataclass(frozen=True)
class PlsModelSettings(ModelSettings):
    """Settings of a PLS model.

    Args:
        scale_step: The ratio between the heights searched; by default 16 of them span 60 to 500.
    """

    window: Window = field(default_factory=lambda: Window(HEIGHT, WIDTH, 96.0, 39.36))
    suppression: NMS = field(default_factory=lambda: NMS(0.6, "smaller"))
    min_height: float = 60.0
    scale_step: float = (500 / 60) ** (1 / 15)

    def __post_init__(self) -> None:
        super().__post_init__()
        require(
            (self.window.height, self.window.width) == (HEIGHT, WIDTH),
            f"the window must be {HEIGHT} by {WIDTH}",
        )
        require(1.02 <= self.scale_step <= 2, "scale_step must be from 1.02 to 2")


class PlsModel(DetectionModel):
    """HOG, colour frequency and co-occurrence, projected by PLS and classified by QDA, in two stages."""

    kind = "pls"
    settings_type = PlsModelSettings
    settings: PlsModelSettings
    has_gates = True
    max_batch_size = 1  # One frame is work enough for a GPU.
    max_pixels = 12_000_000

    def __init__(
        self,
        settings: PlsModelSettings,
        first: FirstStage,
        second: LatentStage,
        default_threshold: float = -math.inf,
    ) -> None:
        super().__init__(settings, default_threshold)
        self.first = first
        self.second = second
        self._other_stages: tuple[Stage, ...] | None = None
        self.derive()

    def forward(
        self,
        images: Tensor,
        limits: Limits | None = None,
        compactor: Compactor = EXACT,
        state: OnlineState | None = None,
    ) -> PaddedDetections:
        """See `DetectionModel.forward`. A video's `state` gates the stages, and learns from them."""
        limits = limits or self.default_limits
        state = state or self.start_video("orig")
        settings = self.settings
        size = images.shape[2], images.shape[3]
        plan = retain(
            plan_canvas(size, limits.heights, settings.window, settings.scale_step, images.device)
        )
        if plan is None:
            return PaddedDetections.empty(images)

        cascade = GatedCascade(
            self.stages, state, settings.suppression, self.default_limits.threshold
        )
        found = []
        for image in images.split(1):
            with timed(state.report, "overhead", images.device):
                scene = PlsScene(image, plan, self.first, compactor)
            found.append(cascade(scene, compactor))
        boxes = pad_sequence([part.boxes for part in found], batch_first=True)
        scores = pad_sequence([part.scores for part in found], True, padding_value=-math.inf)
        return settings.suppression(PaddedDetections(boxes, scores), limits.threshold)

    def start_video(self, online: str | OnlineSettings | None) -> OnlineState:
        """See `DetectionModel.start_video`. The set-up is `2reg` unless `online` says otherwise."""
        features = CHEAP_FEATURES, len(self.first.columns)
        return OnlineState(online, len(self.stages), *features, self.default_threshold.device)

    @property
    def stages(self) -> tuple[Stage, ...]:
        """See `DetectionModel.stages`."""
        return self._other_stages or (self.first, self.second)

    def with_stages(self, stages: Sequence[Stage], threshold: float) -> Self:
        """See `DetectionModel.with_stages`. `threshold` is the default for the last one's score."""
        require(len(stages) >= 2, "a cascade needs at least two stages")
        other = type(self)(self.settings, self.first, self.second, threshold)
        other._other_stages = tuple(stages)
        return other.to(self.default_threshold.device).train(self.training)

    @property
    def is_storable(self) -> bool:
        """See `DetectionModel.is_storable`."""
        return self._other_stages is None

    @classmethod
    def from_state_dict(cls, settings: PlsModelSettings, state: Mapping[str, Tensor]) -> Self:
        """See `DetectionModel.from_state_dict`."""
        first = FirstStage(**child_state(state, "first"))
        second = LatentStage(**child_state(state, "second"))
        return cls(settings, first, second, float(state["default_threshold"]))
