"""Tracking with a `Detector`: its frames, devices and scores, put in the terms of `video`."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from .. import video
from ..boxes import Detections, PaddedDetections
from ..errors import InputError, require
from ..kernels.layout import planar
from ..pixels import ImageLike, one_image
from ..video import Linker, Seen, Span, Tracked, TrackSettings
from ..video.appearance import LOOK, describe
from .transfer import download, hold, upload

if TYPE_CHECKING:
    from .detector import Detector

TimedImage = tuple[float, ImageLike]

_SUREST = 1e-7  # Probabilities are kept this far from 0 and 1, so that their log odds are finite.
# The other models' scores are sums over trees or discriminants, of which this much is worth about
# 1 in log odds. Their thresholds stand where that of a calibrated model does.
_SCORE_UNIT = 8.0
_THRESHOLD_EVIDENCE = 0.5


class _Vision:
    """See `video.Vision`."""

    def __init__(self, detector: "Detector") -> None:
        self._detector = detector
        self.device = detector.device
        self.can_check = detector.can_verify  # The scores of such a model are probabilities.
        threshold = detector.model.default_limits.threshold
        self._even_odds = threshold if math.isfinite(threshold) else 0.0
        self._even_odds -= _THRESHOLD_EVIDENCE * _SCORE_UNIT

    def evidence(self, scores: NDArray) -> NDArray:
        """The model's scores as log odds."""
        if not self.can_check:
            return (scores - self._even_odds) / _SCORE_UNIT
        chances = np.minimum(np.maximum(scores, _SUREST), 1 - _SUREST)
        return np.log(chances / (1 - chances))

    def scores(self, evidence: NDArray) -> NDArray:
        """The inverse of `evidence`."""
        if not self.can_check:
            return evidence * _SCORE_UNIT + self._even_odds
        return 1 / (1 + np.exp(-evidence))

    def search(self, frames: Sequence[Tensor]) -> list[Seen]:
        images = planar(upload(frames, self.device))
        found = self._detector.search(images, threshold=-math.inf, on_host=True)()
        boxes = [frame.boxes.numpy() for frame in found]
        looks = self._describe(images, self._padded(boxes).boxes)
        return [
            Seen(boxes[index], self.evidence(frame.scores.numpy()), looks[index, : len(frame)])
            for index, frame in enumerate(found)
        ]

    def check(self, frames: Sequence[Tensor], guesses: Sequence[NDArray]) -> list[Seen]:
        if not any(map(len, guesses)):
            nobody = (np.zeros(shape, np.float32) for shape in ((0, 4), 0, (0, LOOK)))
            return [Seen(*nobody)] * len(frames)
        images = planar(upload(frames, self.device))
        found = self._detector.check(images, self._padded(guesses))
        wait = download([*found, describe(images, found.boxes)])
        boxes, scores, looks = (part.numpy() for part in wait())
        return [
            Seen(boxes[index, used], self.evidence(scores[index, used]), looks[index, used])
            for index, used in enumerate(scores > -math.inf)
        ]

    def _describe(self, images: Tensor, boxes: Tensor) -> NDArray:
        if not boxes.numel():
            return np.zeros((len(images), 0, LOOK), np.float32)
        return download([describe(images, boxes)])()[0].numpy()

    def _padded(self, boxes: Sequence[NDArray]) -> PaddedDetections:
        """Each frame's boxes, on the device. Unused slots hold one pixel, which is cheap to crop."""
        table = np.empty((len(boxes), max(map(len, boxes)), 5), np.float32)
        table[:] = 0, 0, 1, 1, -math.inf
        for rows, used in zip(table, boxes, strict=True):
            rows[: len(used), :4] = used
            rows[: len(used), 4] = 0
        sent = torch.from_numpy(table).to(self.device)
        return PaddedDetections(sent[..., :4], sent[..., 4])


def timed(
    frames: Iterable[ImageLike | TimedImage], fps: float, device: torch.device
) -> Iterator[tuple[float, Tensor]]:
    """Each frame with its time in seconds, its own or by `fps`, safe to keep for a while."""
    if not 0 < fps < math.inf:
        raise InputError(f"fps must be a number above 0, not {fps}")
    # Frames that all exist already are not being refilled.
    may_be_refilled = not isinstance(frames, list | tuple | Tensor | np.ndarray)

    def stamp(number: int, frame: ImageLike | TimedImage) -> tuple[float, Tensor]:
        time, image = frame if isinstance(frame, tuple) else (number / fps, frame)
        if not math.isfinite(time):
            raise InputError(f"the time of frame {number} must be finite, not {time}")
        pixels = one_image(image)
        return float(time), hold(pixels, device) if may_be_refilled else pixels

    return (stamp(number, frame) for number, frame in enumerate(frames))


def observe(
    detector: "Detector",
    frames: Iterable[tuple[float, Tensor]],
    settings: TrackSettings,
    *,
    continues: bool = False,
    batch_size: int | None = None,
) -> Iterator[Span]:
    """`video.observe`, on frames that are not copied.

    With `continues`, the first frame is the key frame at which an earlier call ended, and has no span.
    """
    size = 1 if batch_size is None else batch_size
    require(size >= 1, f"batch_size must be at least 1, not {size}")
    return islice(video.observe(_Vision(detector), frames, settings, size), int(continues), None)


def present(
    detector: "Detector", tracked: Sequence[Tracked], *, on_host: bool = True
) -> list[Detections]:
    """Each frame's people who reach the detector's threshold."""
    if not tracked:
        return []
    counts, boxes, evidence, ids = map(np.concatenate, zip(*tracked, strict=True))
    scores = _Vision(detector).scores(evidence).astype(np.float32)
    shown = scores >= detector.threshold
    frames = np.repeat(np.arange(len(counts)), counts)
    sizes = np.bincount(frames[shown], minlength=len(counts)).tolist()
    device = "cpu" if on_host else detector.device
    columns = (torch.from_numpy(part[shown]).to(device) for part in (boxes, scores, ids))
    return list(map(Detections, *(column.split_with_sizes(sizes) for column in columns)))


def track(
    detector: "Detector",
    frames: Iterable[tuple[float, Tensor]],
    settings: TrackSettings | None = None,
    *,
    batch_size: int | None = None,
    on_host: bool = False,
) -> Iterator[Detections]:
    """See `Detector.track`. Frames come with their times, and are not copied."""
    settings = settings or TrackSettings()
    spans = observe(detector, frames, settings, batch_size=batch_size)
    linker = Linker(settings)

    def results() -> Iterator[Detections]:
        due: list[Tracked] = []
        waiting = 0
        for span in spans:
            due += linker.add(span)
            waiting += len(span)
            if waiting >= (batch_size or 1):  # One copy to the device for each batch.
                yield from present(detector, due, on_host=on_host)
                due = []
                waiting = 0
        yield from present(detector, due + linker.finish(), on_host=on_host)

    return results()
