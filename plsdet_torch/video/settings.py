"""The settings of tracking, and the schedule of key frames that follows from them."""

import math
from dataclasses import dataclass

from ..errors import require

TIME_TOLERANCE = 1e-3  # Seconds. Containers round times to the millisecond.
_LONGEST = 60.0  # Seconds for any setting; what is kept in memory grows with them.


def _ticks(before: float, time: float, period: float) -> bool:
    """Whether a clock that ticks once a period does so between two times."""
    return (before + TIME_TOLERANCE) // period != (time + TIME_TOLERANCE) // period


@dataclass(frozen=True)
class TrackSettings:
    """How people are tracked. Times are in seconds of video.

    Args:
        key_interval: Between key frames, which are searched whole.
        checks: Frames between two key frames on which the boxes of those two are checked.
        delay: How long results are held back, besides the wait for the next key frame. A gap in a
            track is filled in if the person is seen again within this time.
        memory: How long someone who is out of sight can get their id back.
        appearance: Tell people apart by their colours, and not by their motion alone.
        camera_motion: Allow for the camera's own motion.
    """

    key_interval: float = 0.48
    checks: int = 1
    delay: float = 1.5
    memory: float = 3.0
    appearance: bool = True
    camera_motion: bool = True

    def __post_init__(self) -> None:
        require(
            TIME_TOLERANCE <= self.key_interval <= _LONGEST,
            f"key_interval must be from {TIME_TOLERANCE} to {_LONGEST:g} seconds",
        )
        require(0 <= self.checks < math.inf, "checks must be 0 or more")
        require(
            0 <= self.delay <= _LONGEST and 0 <= self.memory <= _LONGEST,
            f"delay and memory must be from 0 to {_LONGEST:g} seconds",
        )

    def is_key(self, before: float, time: float) -> bool:
        """Whether a frame is a key frame, given its time and that of the frame before it."""
        return time < before or _ticks(before, time, self.key_interval)

    def is_checked(self, before: float, time: float) -> bool:
        """The same for the frames on which boxes are checked."""
        return _ticks(before, time, self.key_interval / (self.checks + 1))
