"""How each source of a run fared, and the run's summary."""

import json
from collections import Counter
from dataclasses import asdict, dataclass, field
from typing import Literal, get_args

Status = Literal["done", "skipped", "partial", "failed"]
STATUSES: tuple[Status, ...] = get_args(Status)
SUMMARY_VERSION = 1


@dataclass(frozen=True)
class Outcome:
    """How one source fared. Files are named by their paths from the output folder.

    Args:
        source: Its path, or its URL with no password.
        status: Whether all of it, some or none has results.
        frames: How many were searched.
        detections: The boxes in them.
        seconds: The time spent on it, by all cores together.
        result: The file with its results, if it has one.
        error: What went wrong.
        searched: The frames that were searched, as `[start, stop, step]` runs.
        width: Of its first frame, as stored.
        height: The same.
        resized: Each later frame at which the size changes, as `[frame, width, height]`.
        aspect: A stored pixel's width over its height.
        span: The times of the first and the last frame that were searched, if it has times.
        threshold: The lowest score that was reported, if there was one.
        frames_lost: Those that were lost or spoilt by damage.
        frames_skipped: Those of a live source that came while the detector was behind.
        decoder: `software`, or `cuda` if the GPU decoded it.
        replaced: Where earlier files that were in the way are now.
    """

    source: str
    status: Status
    frames: int = 0
    detections: int = 0
    seconds: float = 0.0
    result: str | None = None
    error: str | None = None
    searched: list[list[int]] = field(default_factory=list)
    width: int | None = None
    height: int | None = None
    resized: list[list[int]] = field(default_factory=list)
    aspect: float = 1.0
    span: list[float] | None = None
    threshold: float | None = None
    frames_lost: int = 0
    frames_skipped: int = 0
    decoder: str | None = None
    replaced: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Unread:
    """A file in a folder, or a line in a list, that was not taken for a source."""

    path: str
    reason: str


@dataclass(frozen=True)
class Summary:
    """How each source of a run fared, in the order in which they were found.

    `replaced` has the earlier files that were set aside, of the sources and of the run as a whole.
    """

    outcomes: list[Outcome]
    seconds: float
    unread: list[Unread] = field(default_factory=list)
    replaced: list[str] = field(default_factory=list)
    interrupted: bool = False  # Ctrl-C ended the live sources.

    @property
    def problems(self) -> list[Outcome]:
        """The sources that failed, or were read only in part."""
        return [outcome for outcome in self.outcomes if outcome.error]

    def totals(self) -> dict[str, float]:
        """Sources by status, frames and detections in all results, and this run's own speed."""
        statuses = Counter(outcome.status for outcome in self.outcomes)
        fresh = sum(outcome.frames for outcome in self.outcomes if outcome.status != "skipped")
        sums = "frames", "detections", "frames_lost", "frames_skipped"
        return {
            **{status: statuses[status] for status in STATUSES},
            **{name: sum(getattr(outcome, name) for outcome in self.outcomes) for name in sums},
            "files_unread": len(self.unread),
            "seconds": round(self.seconds, 2),
            "frames_per_second": round(fresh / self.seconds, 1),
        }

    def to_json(self) -> str:
        """The totals, each source's outcome, and what was not read or was set aside."""
        lists = {
            "sources": [asdict(outcome) for outcome in self.outcomes],
            "unread": [asdict(entry) for entry in self.unread],
            "replaced": self.replaced,
        }
        return json.dumps({"version": SUMMARY_VERSION, **self.totals(), **lists}, indent=1)
