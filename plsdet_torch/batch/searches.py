"""What is done with a source's frames, in a form that can be cut into segments and joined again."""

import math
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from itertools import chain, islice
from typing import Any, NamedTuple

import torch
from numpy.typing import NDArray
from torch import Tensor

from ..boxes import Detections
from ..data.frames import Frame
from ..feeding import batch_size
from ..online import FrameReport, OnlineSettings
from ..runtime import tracking
from ..runtime.detector import Detector
from ..runtime.loading import identity
from ..video import Linker, Span, TrackSettings
from .batcher import shared

Observer = Callable[[FrameReport], None] | None

_WARM_UP_SIDE = 192
_FRAMES_PER_THREAD = 16  # In tracking: a span or two.
_GPU_PIXELS = (
    150_000_000  # That all threads read ahead in tracking; they wait in the card's memory.
)
_MOST_AHEAD = 512  # Frames.


class Evidence(NamedTuple):
    """What a search saw in some successive frames, in a form that can be stored."""

    frames: int
    arrays: dict[str, NDArray]


class Search(ABC):
    """Boxes are in the pixels of `Frame.shown`. For any cuts, `join` of `observe` gives `results`."""

    is_divisible = True

    def __init__(self, detector: Detector, settings: dict[str, Any]) -> None:
        self.detector = detector
        self.settings = settings
        model = identity(detector)
        self.checksum = model.partition(" ")[0]
        self.identity = [model, settings]  # All that decides its results.
        self._threads = 1

    @abstractmethod
    def results(
        self, frames: Iterator[Frame], *, is_video: bool, ahead: bool, observer: Observer = None
    ) -> Iterator[Detections]:
        """One for each frame of a whole source. With `ahead`, frames may wait for a batch."""

    @abstractmethod
    def is_cut(self, previous: Frame, frame: Frame) -> bool:
        """Whether a segment may end with `frame`."""

    @abstractmethod
    def observe(self, frames: Iterator[Frame], continues: bool) -> Iterator[Evidence]:
        """The work on pixels. If it `continues`, the first frame is the last of an earlier segment."""

    @abstractmethod
    def join(self, evidence: Iterable[Evidence]) -> Iterator[Detections]:
        """One for each frame, from all the evidence of a source in order."""

    @contextmanager
    def shared_by(self, threads: int) -> Iterator[None]:
        """While several threads use it at once, whose frames then fill the same batches."""
        alone = self.detector
        with shared(alone) as self.detector:
            self._threads = threads
            try:
                yield
            finally:
                self.detector = alone
                self._threads = 1

    def warm_up(self) -> None:
        """Load or compile the kernels once, for every process to inherit, or before a camera starts."""
        if self.detector.min_height < _WARM_UP_SIDE:
            side = round(2 * self.detector.min_height)
            picture = torch.zeros(side, side, 3, dtype=torch.uint8).permute(2, 0, 1)
            frames = (Frame(number, number / 5, picture) for number in range(3))
            list(self.results(frames, is_video=True, ahead=False))


def _described(online: OnlineSettings | None) -> dict[str, Any] | None:
    if online is None:
        return None
    # Nothing short tells one set of learned regressions from another, so no run with them resumes.
    return vars(online) | {"frozen": online.frozen and uuid.uuid4().hex}


class Detecting(Search):
    """Every frame is searched."""

    def __init__(self, detector: Detector, online: str | OnlineSettings | None) -> None:
        self._online = detector.online_settings(online)
        super().__init__(detector, {"command": "detect", "online": _described(self._online)})
        # The online regressions learn from each frame for the next.
        self.is_divisible = self._online is None

    def results(
        self, frames: Iterator[Frame], *, is_video: bool, ahead: bool, observer: Observer = None
    ) -> Iterator[Detections]:
        """See `Search`."""
        pictures = (frame.shown() for frame in frames)
        size = batch_size(self.detector.device) if ahead else 1
        if is_video and not self.is_divisible:
            return self.detector.stream(
                pictures, self._online, batch_size=size, on_host=True, observer=observer
            )
        return self.detector.each(pictures, batch_size=-(-size // self._threads), on_host=True)

    def is_cut(self, previous: Frame, frame: Frame) -> bool:
        """Anywhere."""
        return True

    def observe(self, frames: Iterator[Frame], continues: bool) -> Iterator[Evidence]:
        """Each frame's detections."""
        if continues:
            next(frames)
        for found in self.results(frames, is_video=True, ahead=True):
            yield Evidence(1, {"boxes": found.boxes.numpy(), "scores": found.scores.numpy()})

    def join(self, evidence: Iterable[Evidence]) -> Iterator[Detections]:
        """They need no joining."""
        for _, arrays in evidence:
            yield Detections(torch.from_numpy(arrays["boxes"]), torch.from_numpy(arrays["scores"]))


class Tracking(Search):
    """Spans between key frames are observed anywhere, and linked in order."""

    def __init__(self, detector: Detector, settings: TrackSettings | None) -> None:
        self._tracking = settings or TrackSettings()
        super().__init__(detector, {"command": "track", "tracking": asdict(self._tracking)})

    def _batched(self, frames: Iterator[Frame]) -> tuple[Iterator[tuple[float, Tensor]], int]:
        """Timed pictures, and how many to read ahead: for a GPU, by the first one's size."""
        opening = list(islice(frames, 1))
        if opening and self.detector.device.type != "cpu":
            size = max(_GPU_PIXELS // (self._threads * math.prod(opening[0].shown_size)), 1)
        else:
            size = (torch.get_num_threads() - 1) * _FRAMES_PER_THREAD + 1
        pictures = ((frame.clock, frame.shown()) for frame in chain(opening, frames))
        return pictures, min(size, _MOST_AHEAD)

    def results(
        self, frames: Iterator[Frame], *, is_video: bool, ahead: bool, observer: Observer = None
    ) -> Iterator[Detections]:
        """See `Search`."""
        pictures, size = self._batched(frames)
        return tracking.track(
            self.detector, pictures, self._tracking, batch_size=size if ahead else 1, on_host=True
        )

    def is_cut(self, previous: Frame, frame: Frame) -> bool:
        """At key frames."""
        return self._tracking.is_key(previous.clock, frame.clock)

    def observe(self, frames: Iterator[Frame], continues: bool) -> Iterator[Evidence]:
        """Spans."""
        pictures, size = self._batched(frames)
        spans = tracking.observe(
            self.detector, pictures, self._tracking, continues=continues, batch_size=size
        )
        return (Evidence(len(span), span.arrays()) for span in spans)

    def join(self, evidence: Iterable[Evidence]) -> Iterator[Detections]:
        """Ids are given here."""
        linker = Linker(self._tracking)
        for _, arrays in evidence:
            yield from tracking.present(self.detector, linker.add(Span.from_arrays(arrays)))
        yield from tracking.present(self.detector, linker.finish())
