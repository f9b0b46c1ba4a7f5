"""Tracking with a `Detector`: its frames, devices and scores, put in the terms of `video`."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate, islice, pairwise
from typing import TYPE_CHECKING

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from .. import video
from ..backend.dispatch import takes_cuda_path
from ..backend.memory import empty_like
from ..boxes import Detections, PaddedDetections
from ..errors import InputError, require
from ..kernels.layout import planar
from ..pixels import ImageLike, one_image
from ..video import Linker, Seen, Span, Tracked, TrackSettings
from ..video.appearance import LOOK, describe
from .transfer import are_in_memory, download, hold, upload

if TYPE_CHECKING:
    from .detector import Detector

TimedImage = tuple[float, ImageLike]

_SUREST = 1e-7  # Probabilities are kept this far from 0 and 1, so that their log odds are finite.
# The other models' scores are sums over trees or discriminants, whose ranges differ tenfold. Their
# log odds are taken to grow as the asinh of the excess over the threshold, in these units.
_SCORE_UNIT = 8.0
_EVIDENCE_UNIT = 2.2
_THRESHOLD_EVIDENCE = 0.5  # Where a calibrated model's threshold stands.

_GPU_BATCH = 1536  # Frames. At 25 a second, 128 of them are key frames.
_THREAD_BATCH = 64  # Frames for each of a CPU's threads.
_MOST_CHECKS = 4096  # Boxes in one call, which bounds the memory for their crops.
_SLOT_STEP = 4  # A GPU plans its convolutions anew for each shape, so shapes should be few.


class _Vision:
    """See `video.Vision`."""

    def __init__(self, detector: Detector) -> None:
        self._detector = detector
        self.device = detector.device
        self.can_check = detector.can_verify  # The scores of such a model are probabilities.
        threshold = detector.model.default_limits.threshold
        self._threshold = threshold if math.isfinite(threshold) else 0.0

    def evidence(self, scores: NDArray) -> NDArray:
        """The model's scores as log odds."""
        if not self.can_check:
            excess = (scores - self._threshold) / _SCORE_UNIT
            return _THRESHOLD_EVIDENCE + _EVIDENCE_UNIT * np.arcsinh(excess)
        chances = np.minimum(np.maximum(scores, _SUREST), 1 - _SUREST)
        return np.log(chances / (1 - chances))

    def scores(self, evidence: NDArray) -> NDArray:
        """The inverse of `evidence`."""
        if not self.can_check:
            excess = np.sinh((evidence - _THRESHOLD_EVIDENCE) / _EVIDENCE_UNIT)
            return self._threshold + _SCORE_UNIT * excess
        return 1 / (1 + np.exp(-evidence))

    def search(self, frames: Sequence[Tensor]) -> Callable[[], list[Seen]]:
        images = self._batch(frames)
        wait = self._detector.search(images, threshold=-math.inf, on_host=True)

        def results() -> list[Seen]:
            found = wait()
            counts = list(map(len, found))
            joined = Detections.join(found)
            boxes = joined.boxes.numpy()
            looks = np.zeros((0, LOOK), np.float32)
            if len(boxes):
                padded, used = self._padded(boxes, counts)
                looks = download([describe(images, padded.boxes)])()[0].numpy()[used]
            return _by_frame(Seen(boxes, self.evidence(joined.scores.numpy()), looks), counts)

        return results

    def check(self, frames: Sequence[Tensor], guesses: Sequence[NDArray]) -> list[Seen]:
        widest = max(map(len, guesses))
        if not widest:
            nobody = (np.zeros(shape, np.float32) for shape in ((0, 4), 0, (0, LOOK)))
            return [Seen(*nobody)] * len(frames)
        size = max(_MOST_CHECKS // widest, 1)
        runs = (slice(first, first + size) for first in range(0, len(frames), size))
        pending = [self._start_check(frames[run], guesses[run]) for run in runs]
        seen = []
        for wait in pending:
            boxes, scores, looks = (part.numpy() for part in wait())
            used = scores > -math.inf
            found = Seen(boxes[used], self.evidence(scores[used]), looks[used])
            seen += _by_frame(found, used.sum(1).tolist())
        return seen

    def _start_check(
        self, frames: Sequence[Tensor], guesses: Sequence[NDArray]
    ) -> Callable[[], list[Tensor]]:
        images = self._batch(frames)
        padded, _ = self._padded(np.concatenate(guesses), list(map(len, guesses)))
        found = self._detector.check(images, padded)
        return download([*found, describe(images, found.boxes)])

    def _batch(self, frames: Sequence[Tensor]) -> Tensor:
        if self.device.type == "cpu":  # Stacking is a slow way to separate interleaved bands.
            frames = [planar(frame.cpu()[None])[0] for frame in frames]
        return planar(upload(frames, self.device))

    def _padded(self, boxes: NDArray, counts: list[int]) -> tuple[PaddedDetections, NDArray]:
        """Boxes in a row of slots for each frame, on the device, and which slots are used."""
        slots = max(*counts, 1)
        if takes_cuda_path(self.device):
            slots += -slots % _SLOT_STEP
        used = np.arange(slots) < np.array(counts)[:, None]
        table = np.empty((*used.shape, 5), np.float32)
        table[:] = 0, 0, 1, 1, -math.inf  # One pixel is cheap to crop.
        table[used, :4] = boxes
        table[used, 4] = 0
        sent = _send(table, self.device)
        return PaddedDetections(sent[..., :4], sent[..., 4]), used


def _send(array: NDArray, device: torch.device) -> Tensor:
    """Without waiting for the work that a GPU has been given."""
    tensor = torch.from_numpy(array)
    return (
        tensor.pin_memory().to(device, non_blocking=True)
        if device.type == "cuda"
        else tensor.to(device)
    )


def _by_frame(seen: Seen, counts: list[int]) -> list[Seen]:
    boxes, evidence, looks = seen
    bounds = pairwise(accumulate(counts, initial=0))
    return [Seen(boxes[start:end], evidence[start:end], looks[start:end]) for start, end in bounds]


def usual_batch_size(frames: Iterable[object], device: torch.device) -> int:
    """The frames to read ahead, unless the user says: none that may be coming from a camera."""
    if not are_in_memory(frames):
        return 1
    return _GPU_BATCH if takes_cuda_path(device) else _THREAD_BATCH * torch.get_num_threads()


def _hold(frame: Tensor, device: torch.device) -> Tensor:
    """Like `hold`, in reused memory: a fresh block's page faults would be a tenth of the time."""
    if not frame.is_cpu or device.type != "cpu":
        return hold(frame, device)
    if frame.stride(0) == 1:
        copy = empty_like(frame, *frame.shape[1:], 3, dtype=torch.uint8).permute(2, 0, 1)
    else:
        copy = empty_like(frame, *frame.shape, dtype=torch.uint8)
    return copy.copy_(frame)


def timed(
    frames: Iterable[ImageLike | TimedImage], fps: float, device: torch.device
) -> Iterator[tuple[float, Tensor]]:
    """Each frame with its time in seconds, its own or by `fps`, safe to keep for a while."""
    if not 0 < fps < math.inf:
        raise InputError(f"fps must be a number above 0, not {fps}")
    may_be_refilled = not are_in_memory(frames)

    def stamp(number: int, frame: ImageLike | TimedImage) -> tuple[float, Tensor]:
        time, image = frame if isinstance(frame, tuple) else (number / fps, frame)
        if not math.isfinite(time):
            raise InputError(f"the time of frame {number} must be finite, not {time}")
        pixels = one_image(image)
        return float(time), _hold(pixels, device) if may_be_refilled else pixels

    return (stamp(number, frame) for number, frame in enumerate(frames))


def observe(
    detector: Detector,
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
    detector: Detector, tracked: Sequence[Tracked], *, on_host: bool = True
) -> list[Detections]:
    """Each frame's people who reach the detector's threshold."""
    if not tracked:
        return []
    counts, boxes, evidence, ids = map(np.concatenate, zip(*tracked, strict=True))
    scores = _Vision(detector).scores(evidence).astype(np.float32)
    shown = scores >= detector.threshold
    frames = np.repeat(np.arange(len(counts)), counts)
    sizes = np.bincount(frames[shown], minlength=len(counts)).tolist()
    device = torch.device("cpu") if on_host else detector.device
    columns = (_send(part[shown], device) for part in (boxes, scores, ids))
    by_frame = (column.split_with_sizes(sizes) for column in columns)
    return list(map(Detections, *by_frame, strict=True))


def track(
    detector: Detector,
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
