"""Settings of the online regressions."""

import math
from dataclasses import dataclass, replace
from typing import Literal, get_args

from ..errors import require
from .regressions import Regressions

Setup = Literal["orig", "1reg", "nms", "2reg", "3reg"]
SETUPS: tuple[Setup, ...] = get_args(Setup)
_FLOOR = 0.033
_QUICK_FLOOR = 0.02
_CROWD = 2100  # Windows that a crowd needs, however small the frame is.


@dataclass(frozen=True)
class OnlineSettings:
    """Which regressions run, and how they learn.

    Args:
        setup: `orig` has none. `1reg` gates the first stage, and `nms` adds plain suppression before
            the last. `2reg` gates every stage, and `3reg` adds the location regression.
        update_interval: Learn from every this many frames.
        freeze_after: Stop learning after this many frames; None for never.
        frozen: Regressions learned from another video, to use as they are.
        first_buffer: Entries of the first gate's ring buffer.
        later_buffer: Entries of each later gate's.
        location_buffer: Entries of the location regression's.
        intake: The most entries that one frame adds to a buffer.
        first_components: Latent vectors of the first gate.
        later_components: Latent vectors of each later gate.
        location_components: Latent vectors of the location regression.
        first_floor: Share of all windows, the best predicted, that the first gate always passes.
            By default 3.3%, rising to an eighth in small frames, or 2% in `3reg`, which is for speed.
        later_floor: Well-separated windows that a later gate always passes: as many by its own
            prediction, and as many again by the previous stage's score.
        clip: The first gate learns responses only to this distance from its threshold.
        first_margin: The first gate passes predictions down to this far below its stage's threshold.
        overlap: Windows that overlap a better one by more than this are suppressed (IoU).
        rounds: Times that location suppression is repeated on the leftovers.
        certainty: A person predicted to score this far above the default threshold gets one round,
            and windows on parts of them none.
        follow: Windows near each person of the last frame that a later gate, or the location
            suppression, lets through besides. Unless it is 0, the first gate passes all next to them.
        rules: `paper` drops the floors, the clipping, the limit on intake, the further rounds,
            `certainty` and `follow`, and suppresses by predicted score at 0.5. Its gates can shut for good.
    """

    setup: Setup = "2reg"
    update_interval: int = 1
    freeze_after: int | None = None
    frozen: Regressions | None = None
    first_buffer: int = 25_000
    later_buffer: int = 500
    location_buffer: int = 100
    intake: int = 384
    first_components: int = 20
    later_components: int = 10
    location_components: int = 5
    first_floor: float | None = None
    later_floor: int = 16
    clip: float = 30.0
    first_margin: float = 0.0
    overlap: float = 0.6
    rounds: int = 3
    certainty: float = 5.0
    follow: int = 4
    rules: Literal["safe", "paper"] = "safe"

    def __post_init__(self) -> None:
        require(
            self.setup in SETUPS, f"online must be one of {', '.join(SETUPS)}, not {self.setup!r}"
        )
        counts = (
            self.update_interval,
            self.intake,
            self.first_components,
            self.later_components,
            self.location_components,
            self.rounds,
        )
        require(
            min(counts) >= 1, "update_interval, intake, components and rounds must be at least 1"
        )
        require(
            min(self.first_buffer, self.later_buffer, self.location_buffer) >= 2,
            "a buffer needs two entries",
        )
        require(
            0 <= (self.first_floor or 0) <= 1 and 0 <= self.overlap <= 1,
            "first_floor and overlap must be from 0 to 1",
        )
        require(
            min(self.later_floor, self.follow, self.freeze_after or 0) >= 0,
            "later_floor, follow and freeze_after must not be negative",
        )
        require(self.clip > 0, "clip must be above 0")
        require(self.rules in ("safe", "paper"), f"rules must be safe or paper, not {self.rules!r}")

    def in_force(self) -> OnlineSettings:
        """The settings with what `rules` implies: the paper has no floors, clipping or repetition."""
        if self.rules == "safe":
            return self
        everything = max(self.first_buffer, self.later_buffer, self.location_buffer)
        return replace(
            self,
            intake=everything,
            overlap=0.5,
            first_floor=0,
            later_floor=0,
            clip=math.inf,
            rounds=1,
            certainty=math.inf,
            follow=0,
        )

    def floor(self, windows: int) -> int:
        """How many of a frame's windows the first gate passes, whatever it predicts."""
        if self.first_floor is not None:
            return math.ceil(self.first_floor * windows)
        if self.setup == "3reg":
            return math.ceil(_QUICK_FLOOR * windows)
        return max(math.ceil(_FLOOR * windows), min(_CROWD, windows // 8))

    def gates(self, stages: int) -> int:
        """How many of a cascade's stages, from the first, have a gate."""
        return {"orig": 0, "1reg": 1, "nms": 1}.get(self.setup, stages)

    def learns_from(self, frame: int) -> bool:
        """Whether the regressions are updated after this frame, counted from 0."""
        frozen = self.freeze_after is not None and frame >= self.freeze_after
        return not frozen and frame % self.update_interval == 0
