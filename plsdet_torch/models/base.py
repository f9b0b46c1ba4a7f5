"""What every model offers to the runtime."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, NamedTuple, Self

import torch
from torch import Tensor

from ..backend.compaction import EXACT, Compactor
from ..backend.modules import DerivingModule
from ..boxes import NMS, PaddedDetections
from ..errors import InputError, require
from ..features.geometry import Window
from ..online import OnlineSettings, OnlineState, Stage

VerifierName = Literal["sifter", "judge"]


@dataclass(frozen=True)
class ModelSettings:
    """Settings that every model stores.

    Args:
        window: The classified region and the person's box within it.
        suppression: How overlapping boxes are thinned out.
        min_height: The smallest person searched for, in pixels, unless the user says otherwise.
    """

    window: Window = field(default_factory=Window)
    suppression: NMS = field(default_factory=NMS)
    min_height: float = 50.0

    def __post_init__(self) -> None:
        require(1 <= self.min_height < math.inf, "min_height must be at least 1")


class Limits(NamedTuple):
    """What to search for: people of these heights, in pixels, who score at least `threshold`."""

    min_height: float
    max_height: float = math.inf
    threshold: float = -math.inf

    @property
    def heights(self) -> tuple[float, float]:
        """The least and the greatest."""
        return self.min_height, self.max_height


class Verdict(NamedTuple):
    """What a close look at boxes `(B, K, 4)` gives."""

    boxes: Tensor  # Corrected.
    objectness: Tensor  # The log odds that the given box matches a person.
    quality: Tensor  # The log odds that it does so closely.


class DetectionModel(DerivingModule, ABC):
    """Finds people in a batch of images of one size."""

    kind: ClassVar[str]  # Its name in model files.
    settings_type: ClassVar[type[ModelSettings]]
    has_gates: ClassVar[bool] = False  # Whether `start_video` gives a state.
    can_verify: ClassVar[bool] = False
    # What the runtime may give to one call, in images and in pixels once they are scaled to the window.
    max_batch_size: ClassVar[int] = 256
    max_pixels: ClassVar[int] = 36_000_000

    default_threshold: Tensor
    default_limits: Limits

    def __init__(self, settings: ModelSettings, default_threshold: float) -> None:
        super().__init__()
        self.settings = settings
        threshold = torch.tensor(default_threshold, dtype=torch.float32)
        self.register_buffer("default_threshold", threshold)

    def derive(self) -> None:
        """See `DerivingModule.derive`."""
        threshold = float(self.default_threshold)
        require(not math.isnan(threshold), "the default threshold is NaN")
        self.default_limits = Limits(self.settings.min_height, threshold=threshold)

    @classmethod
    @abstractmethod
    def from_state_dict(cls, settings: Any, state: Mapping[str, Tensor]) -> Self:
        """A model of the state's shape, holding it. Tensors that do not fit together are refused."""

    @abstractmethod
    def forward(
        self, images: Tensor, limits: Limits | None = None, compactor: Compactor = EXACT
    ) -> PaddedDetections:
        """The people in uint8 RGB images `(B, 3, H, W)`, best first, among unused slots.

        Args:
            images: What to search.
            limits: What to search for; by default `default_limits`.
            compactor: Picks out each step's survivors. A `FixedCompactor` keeps all shapes static.
        """

    @property
    def is_storable(self) -> bool:
        """Whether a model file can hold all of it."""
        return True

    def verify(self, images: Tensor, boxes: Tensor, stage: VerifierName) -> Verdict:
        """If `can_verify`: look at given boxes `(B, K, 4)`, which costs far less than a search."""
        raise InputError("only a model of kind verified, such as default, can verify boxes")

    def check(self, images: Tensor, guesses: PaddedDetections, limits: Limits) -> PaddedDetections:
        """If `can_verify`: the people at or near guessed boxes, scored as a search would score them."""
        raise InputError("only a model of kind verified, such as default, can check boxes")

    def start_video(self, online: str | OnlineSettings | None) -> OnlineState | None:
        """If `has_gates`: what one video will accumulate, to pass to `forward` as `state`."""
        if online is not None:
            raise InputError(f"online={online!r} needs a model with gates, such as pls")
        return None

    @property
    def stages(self) -> tuple[Stage, ...]:
        """If `has_gates`: the cascade's classifiers, cheapest first."""
        return ()

    def with_stages(self, stages: Sequence[Stage], threshold: float) -> Self:
        """If `has_gates`: a model with another cascade over the same windows."""
        raise InputError("only a model with gates, such as pls, takes other stages")
