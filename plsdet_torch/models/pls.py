"""The two-stage PLS human detector (Schwartz et al., 2009), with online regressions for video."""

import copy
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from typing import Self, cast

import torch
from torch import Tensor

from ..backend.compaction import Compactor
from ..boxes import NMS, Detections
from ..errors import InputError, require
from ..features.blocks import CHEAP_FEATURES, HEIGHT, WIDTH
from ..features.geometry import Window
from ..online import FrameReport, GatedCascade, OnlineSettings, Regressions, Stage
from ..online.cascade import timed
from ..online.settings import Setup
from ..pixels import ImageLike, one_image
from ..runtime.detector import Detector, DetectorSettings, Search, within
from ..runtime.runner import Pending, Runner
from .pls_scene import PlsScene, plan_canvas
from .stages import FirstStage, LatentStage

_ORIG = OnlineSettings("orig")
Online = str | OnlineSettings | None


@dataclass(frozen=True)
class PlsDetectorSettings(DetectorSettings):
    """Settings of a PLS detector.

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


class PlsDetector(Detector):
    """HOG, colour frequency and co-occurrence, projected by PLS and classified by QDA, in two stages."""

    kind = "pls"
    settings_type = PlsDetectorSettings
    settings: PlsDetectorSettings
    has_gates = True
    piece_pixels = 12_000_000

    def __init__(
        self,
        settings: PlsDetectorSettings,
        first: FirstStage,
        second: LatentStage,
        default_threshold: float = -math.inf,
    ) -> None:
        super().__init__(settings, default_threshold)
        self.first, self.second = first, second
        self._sure = self.threshold
        self._stages: tuple[Stage, ...] | None = None

    @classmethod
    def from_tensors(cls, settings: PlsDetectorSettings, tensors: Mapping[str, Tensor]) -> Self:
        """See `Detector.from_tensors`."""
        first, second = within(tensors, "first"), within(tensors, "second")
        return cls(
            settings,
            FirstStage(**first),
            LatentStage(**second),
            float(tensors["default_threshold"]),
        )

    @property
    def stages(self) -> tuple[Stage, ...]:
        """The cascade's classifiers, cheapest first."""
        return self._stages or (self.first, self.second)

    @property
    def is_storable(self) -> bool:
        """See `Detector.is_storable`."""
        return self._stages is None

    def with_stages(self, stages: Sequence[Stage], threshold: float) -> Self:
        """A detector with another cascade over the same windows, such as `[*stages, CropStage(net)]`.

        The last stage's score is reported, and `threshold` is the new default for it.
        """
        require(len(stages) >= 2, "a cascade needs at least two stages")
        other = copy.copy(self)
        other._stages, other._sure, other.threshold = tuple(stages), threshold, threshold
        return other

    def _gated_search(
        self,
        size: tuple[int, int],
        heights: tuple[float, float],
        online: OnlineSettings,
        regressions: Regressions,
        learn: bool = False,
        report: FrameReport | None = None,
    ) -> Search | None:
        plan = plan_canvas(
            size, heights, self.settings.window, self.settings.scale_step, self.device
        )
        if plan is None:
            return None
        cascade = GatedCascade(self.stages, online, self.settings.suppression, self._sure)

        def search(images: Tensor, compactor: Compactor) -> tuple[Tensor, Tensor]:
            with timed(report, "overhead", self.device):
                scene = PlsScene(images, plan, self.first, compactor)
            found = cascade.run(scene, regressions, compactor, learn, report)
            return found.boxes[None], found.scores[None]

        return search

    def _regressions(self, online: OnlineSettings) -> Regressions:
        shape = len(self.stages), CHEAP_FEATURES, len(self.first.columns)
        return Regressions(online, *shape, self.device)

    def _search(self, size: tuple[int, int], heights: tuple[float, float]) -> Search | None:
        return self._gated_search(size, heights, _ORIG, self._regressions(_ORIG))

    def batch_limit(self, size: tuple[int, int]) -> int:
        """One frame is work enough for a GPU."""
        return 1

    def stream(
        self,
        frames: Iterable[ImageLike],
        online: Online = None,
        *,
        batch_size: int = 1,
        on_host: bool = False,
        observer: Callable[[FrameReport], None] | None = None,
    ) -> Iterator[Detections]:
        """See `Detector.stream`. The set-up is `2reg` unless `online` says otherwise."""
        session = _Session(self, online, on_host, observer)
        if session.online.setup == "orig" and not observer:
            return self.each(frames, batch_size=batch_size, on_host=on_host)
        return (session.launch(frame)()[0] for frame in frames)

    def streams(
        self, videos: Sequence[Iterable[ImageLike]], online: Online = None
    ) -> Iterator[list[Detections | None]]:
        """Several independent videos in step, which overlap on a GPU. One that has ended gives None."""
        sessions = [(_Session(self, online, concurrent=True), iter(frames)) for frames in videos]
        while True:
            frames = [(session, next(frames, None)) for session, frames in sessions]
            pending = [
                None if frame is None else session.launch(frame) for session, frame in frames
            ]
            if not any(pending):
                return
            yield [wait()[0] if wait else None for wait in pending]

    def learn_regressions(
        self, frames: Iterable[ImageLike], online: Online = "3reg"
    ) -> Regressions:
        """What a stream has learned by the end of these frames, for `OnlineSettings(frozen=...)`."""
        session = _Session(self, online)
        for frame in frames:
            session.launch(frame)()
        return session.regressions


class _Session:
    """One video's state."""

    def __init__(
        self,
        detector: PlsDetector,
        online: Online,
        on_host: bool = False,
        observer: Callable[[FrameReport], None] | None = None,
        concurrent: bool = False,
    ) -> None:
        try:
            named = cast(Setup, online or "2reg")  # The settings check the name.
            self.online = online if isinstance(online, OnlineSettings) else OnlineSettings(named)
            self.regressions = detector._regressions(self.online)
            if self.online.frozen:
                self.regressions.adopt(self.online.frozen)
                self.online = replace(self.online, freeze_after=0)
        except ValueError as error:
            raise InputError(str(error)) from error
        self._detector, self._on_host, self._observer, self._frames = detector, on_host, observer, 0
        self._runner = Runner(detector.device, capture=detector.is_storable and not observer)
        self._queue = None
        if concurrent and detector.device.type == "cuda":
            self._queue = torch.cuda.Stream(detector.device)

    def _own_queue(self) -> AbstractContextManager[object]:
        # Even with no stream, torch's context would start CUDA, which a forked process cannot do.
        return torch.cuda.stream(self._queue) if self._queue else nullcontext()

    def launch(self, frame: ImageLike) -> Pending:
        """Start on the next frame. Its result must be read before another is started."""
        detector, learn = self._detector, self.online.learns_from(self._frames)
        report, self._frames = FrameReport() if self._observer else None, self._frames + 1
        if self._queue:  # The frame, and the buffers at first, were made on the caller's stream.
            self._queue.wait_stream(torch.cuda.current_stream(detector.device))

        def prepare(size: tuple[int, int], heights: tuple[float, float]) -> Search | None:
            return detector._gated_search(
                size, heights, self.online, self.regressions, learn, report
            )

        with self._own_queue():
            pending = detector._launch(
                [one_image(frame)], self._on_host, prepare, self._runner, learn
            )

        def result() -> list[Detections]:
            with self._own_queue():
                found = pending()
            if self._queue:
                torch.cuda.current_stream(detector.device).wait_stream(self._queue)
            if self._observer and report:
                self._observer(report)
            return found

        return result
