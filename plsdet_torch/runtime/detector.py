"""The detector that users hold: a model, what to search for, and the ways to feed it."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import batched, zip_longest
from typing import Self

import torch
from torch import Tensor, nn

from ..backend.dispatch import takes_cuda_path
from ..boxes import Detections, PaddedDetections
from ..errors import InputError, require
from ..models.base import DetectionModel, Limits, ModelSettings, Verdict, VerifierName
from ..online import FrameReport, OnlineSettings, Regressions, Stage
from ..pixels import ImageLike, as_tensor, one_image
from ..video import TrackSettings
from . import tracking
from .batching import Batcher
from .runner import Pending
from .stream import Stream
from .transfer import are_in_memory, hold

Online = str | OnlineSettings | None


class Detector(nn.Module):
    """Runs `model`, for people from `min_height` to `max_height` pixels tall who reach `threshold`."""

    def __init__(self, model: DetectionModel) -> None:
        super().__init__()
        self.model = model
        self.training = model.training
        self.min_height = model.settings.min_height
        self.max_height = math.inf
        self._threshold: float | None = None
        self._batcher = Batcher()

    @property
    def settings(self) -> ModelSettings:
        """The model's."""
        return self.model.settings

    @property
    def device(self) -> torch.device:
        """Where the detector computes, and where its results lie."""
        return self.model.default_threshold.device

    @property
    def threshold(self) -> float:
        """The lowest score that is reported; the model's default until it is set."""
        return self.model.default_limits.threshold if self._threshold is None else self._threshold

    @threshold.setter
    def threshold(self, threshold: float) -> None:
        if math.isnan(threshold):
            raise InputError("threshold must be a number, not NaN")
        self._threshold = threshold

    @property
    def limits(self) -> Limits:
        """The two heights and the threshold."""
        return Limits(self.min_height, self.max_height, self.threshold)

    @property
    def has_gates(self) -> bool:
        """Whether `stream` takes online regressions."""
        return self.model.has_gates

    @property
    def can_verify(self) -> bool:
        """Whether `verify` works."""
        return self.model.can_verify

    @property
    def stages(self) -> tuple[Stage, ...]:
        """The classifiers of a model with gates, cheapest first."""
        return self.model.stages

    def configure(
        self,
        *,
        min_height: float | None = None,
        max_height: float | None = None,
        threshold: float | None = None,
    ) -> Self:
        """Change the given limits, and return the detector."""
        least = self.min_height if min_height is None else min_height
        greatest = self.max_height if max_height is None else max_height
        if not (1 <= least < math.inf and least <= greatest):
            raise InputError(f"need 1 <= min_height <= max_height, not {least:g} and {greatest:g}")
        if threshold is not None:
            self.threshold = threshold
        self.min_height = least
        self.max_height = greatest
        return self

    def with_stages(self, stages: Sequence[Stage], threshold: float) -> Detector:
        """A detector with another cascade over the same windows, such as `[*stages, CropStage(net)]`.

        The last stage's score is reported, and `threshold` is the new default for it.
        """
        other = Detector(self.model.with_stages(stages, threshold))
        return other.configure(min_height=self.min_height, max_height=self.max_height)

    def forward(self, images: ImageLike | Sequence[ImageLike]) -> Detections | list[Detections]:
        """One `Detections` for one image; a list for a batch, or for a list of images of any sizes."""
        if isinstance(images, Sequence) and not isinstance(images, str):
            return self.search([one_image(image) for image in images])()
        tensor = as_tensor(images)
        if tensor.ndim == 3:
            return self.search([tensor])()[0]
        return self.search(tensor)()

    def search(
        self,
        images: Sequence[Tensor] | Tensor,
        *,
        threshold: float | None = None,
        on_host: bool = False,
    ) -> Pending:
        """Start on uint8 `(3, H, W)` images of any sizes. Calling the result waits for their people."""
        limits = self.limits if threshold is None else self.limits._replace(threshold=threshold)
        return self._batcher.launch(self.model, images, limits, on_host)

    @torch.no_grad()
    def verify(self, images: Tensor, boxes: Tensor, stage: VerifierName = "judge") -> Verdict:
        """Correct and score boxes `(B, K, 4)` in images `(B, 3, H, W)`, both on the device."""
        return self.model.verify(images, boxes, stage)

    @torch.no_grad()
    def check(self, images: Tensor, guesses: PaddedDetections) -> PaddedDetections:
        """The people at or near guessed boxes in `(B, 3, H, W)` images, whatever the threshold."""
        return self.model.check(images, guesses, self.limits)

    def each(
        self, images: Iterable[ImageLike], *, batch_size: int = 1, on_host: bool = False
    ) -> Iterator[Detections]:
        """Lazily detect in unrelated images. The options are those of `stream`."""
        require(batch_size >= 1, f"batch_size must be at least 1, not {batch_size}")
        tensors = map(one_image, images)
        if batch_size == 1:
            return (self.search([image], on_host=on_host)()[0] for image in tensors)
        if not are_in_memory(images):
            tensors = map(partial(hold, device=self.device), tensors)
        return self._in_batches(tensors, batch_size, on_host)

    def _in_batches(
        self, images: Iterator[Tensor], size: int, on_host: bool
    ) -> Iterator[Detections]:
        # A GPU is given its next batch before the last one's results are read.
        ahead = 1 if takes_cuda_path(self.device) else 0
        pending: list[Pending] = []
        for batch in batched(images, size, strict=False):
            pending.append(self.search(batch, on_host=on_host))
            if len(pending) > ahead:
                yield from pending.pop(0)()
        for wait in pending:
            yield from wait()

    def online_settings(self, online: Online) -> OnlineSettings | None:
        """The set-up that `stream` would run, if any. One that the model cannot run is refused."""
        state = self.model.start_video(online)
        return state.settings if state else None

    def stream(
        self,
        frames: Iterable[ImageLike],
        online: Online = None,
        *,
        batch_size: int = 1,
        on_host: bool = False,
        observer: Callable[[FrameReport], None] | None = None,
    ) -> Iterator[Detections]:
        """Lazily detect in each frame of one video, in order. Each call starts afresh.

        Args:
            frames: Any iterable of images.
            online: A set-up's name or `OnlineSettings`, for a model that has gates; by default `2reg`.
            batch_size: Frames read ahead and searched together, where they are independent. More is
                faster on a GPU or on several cores, and delays each result.
            on_host: Give results on the CPU, copied once a batch.
            observer: Called with each frame's `FrameReport`, by a model that has gates.
        """
        stream = Stream(self.model, online, on_host=on_host, observer=observer)
        if stream.frames_are_independent:
            return self.each(frames, batch_size=batch_size, on_host=on_host)
        return (stream.launch(one_image(frame), self.limits)() for frame in frames)

    def track(
        self,
        frames: Iterable[ImageLike | tuple[float, ImageLike]],
        fps: float = 25,
        *,
        settings: TrackSettings | None = None,
        batch_size: int | None = None,
        on_host: bool = False,
    ) -> Iterator[Detections]:
        """Lazily follow people through one video: a result with `ids` for each frame, in order.

        Results are held back by about two seconds of video. Each call starts afresh.

        Args:
            frames: Any iterable of images, or of pairs of a time in seconds and an image.
            fps: The rate of frames that come without times.
            settings: How often frames are searched, and how long people are remembered.
            batch_size: Frames read ahead and worked on together. More is faster on a GPU or on
                several cores, and delays each result further. By default only frames that are
                already in memory, as a list or an array, are read ahead.
            on_host: Give results on the CPU.
        """
        if batch_size is None:
            batch_size = tracking.usual_batch_size(frames, self.device)
        timed = tracking.timed(frames, fps, self.device)
        return tracking.track(self, timed, settings, batch_size=batch_size, on_host=on_host)

    def streams(
        self, videos: Sequence[Iterable[ImageLike]], online: Online = None
    ) -> Iterator[list[Detections | None]]:
        """Several independent videos in step. One that has ended gives None.

        A GPU is given a frame of each before it is waited for.
        """
        streams = [Stream(self.model, online) for _ in videos]
        for frames in zip_longest(*videos):
            pending = [
                None if frame is None else stream.launch(one_image(frame), self.limits)
                for stream, frame in zip(streams, frames, strict=True)
            ]
            yield [wait() if wait else None for wait in pending]

    def learn_regressions(
        self, frames: Iterable[ImageLike], online: Online = "3reg"
    ) -> Regressions:
        """What a stream has learned by the end of these frames, for `OnlineSettings(frozen=...)`."""
        stream = Stream(self.model, online)
        if stream.state is None:
            raise InputError("only a model with gates, such as pls, learns regressions")
        for frame in frames:
            stream.launch(one_image(frame), self.limits)()
        return stream.state.regressions
