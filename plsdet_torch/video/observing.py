"""The work on pixels: searching key frames, and checking their boxes on frames between.

A span depends on its own frames and the key frame before them, and on nothing else. So spans are
batched on a GPU and shared among cores, and a video can be split at any key frame.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from typing import Protocol, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..backend.dispatch import takes_cuda_path
from ..backend.threads import parallel_map
from .camera import Steps, measure_steps
from .continuity import are_strangers, checks_fail, is_abrupt, scene_cuts
from .matching import pair
from .settings import TIME_TOLERANCE, TrackSettings
from .spans import Seen, Span

Item = TypeVar("Item")

_MOST_FRAMES = 64  # In a span, which bounds the pixels held at any frame rate.
_WORTH_CHECKING = -2.2  # Evidence: a probability of 0.1.
_WORTH_KEEPING = -4.0  # The same for what a check gives.
_LAPSES = 0.0, 0.15, 0.4  # Seconds that dropped frames or a time-lapse may hide in one step.


class Vision(Protocol):
    """What tracking needs of a detector. Frames are uint8 RGB `(3, H, W)`, all of one size."""

    device: torch.device
    can_check: bool

    def search(self, frames: Sequence[Tensor]) -> list[Seen]:
        """Everyone in each frame."""

    def check(self, frames: Sequence[Tensor], guesses: Sequence[NDArray]) -> list[Seen]:
        """Those who are at or near each frame's guessed boxes `(N, 4)`."""


@dataclass
class _Draft:
    """A span in the making. Its first frame is the key frame before it, unless it opens a shot."""

    times: list[float]
    frames: list[Tensor]
    seen: dict[int, Seen] = field(default_factory=dict)  # By the frame's index.
    steps: Steps = field(init=False)
    suspect: bool = False  # Its frames may not follow from each other.

    @property
    def last(self) -> int:
        return len(self.frames) - 1

    @property
    def size(self) -> tuple[int, int]:
        _, height, width = self.frames[0].shape
        return height, width


def _drafts(frames: Iterable[tuple[float, Tensor]], settings: TrackSettings) -> Iterator[_Draft]:
    """Split frames at the key frames. One whose time or size cannot follow opens a new shot."""
    times: list[float] = []
    held: list[Tensor] = []
    for time, frame in frames:
        opens = not held or time < times[-1] or frame.shape != held[-1].shape
        if opens:
            if len(held) > 1:
                yield _Draft(times, held)
            times = []
            held = []
        times.append(time)
        held.append(frame)
        if opens or settings.is_key(times[-2], time) or len(held) > _MOST_FRAMES:
            yield _Draft(times, held)
            times = [time]
            held = [frame]
    if len(held) > 1:
        yield _Draft(times, held)


def _batches(drafts: Iterable[_Draft], frames: int) -> Iterator[list[_Draft]]:
    """Runs of spans of one shot, each ending once it has so many frames."""
    batch: list[_Draft] = []
    count = 0
    for draft in drafts:
        if batch and not draft.last:
            yield batch
            batch = []
            count = 0
        batch.append(draft)
        count += max(draft.last, 1)
        if count >= frames:
            yield batch
            batch = []
            count = 0
    if batch:
        yield batch


class _Observer:
    def __init__(self, vision: Vision, settings: TrackSettings) -> None:
        self._vision = vision
        self._settings = settings
        self._key: Seen | None = None  # What the latest key frame showed.

    def spans(self, batch: list[_Draft]) -> list[Span]:
        keys = self._map(self._vision.search, [draft.frames[-1] for draft in batch])
        for draft, key in zip(batch, keys, strict=True):
            draft.seen = {0: self._key or key, draft.last: key}
            self._key = key
        if batch[0].last:
            return self._map(self._fill, batch)
        return [_opening(batch[0]), *self._map(self._fill, batch[1:])]

    def _map(self, work: Callable[[list[Item]], list], items: list[Item]) -> list:
        """All together on a GPU. Singly on a CPU, where a batch could change the rounding."""
        device = self._vision.device
        if takes_cuda_path(device):
            return work(items) if items else []
        return parallel_map(lambda item: work([item])[0], items, device)

    def _fill(self, drafts: list[_Draft]) -> list[Span]:
        """Look between the key frames of spans that follow each other."""
        self._measure(drafts)
        if self._vision.can_check:
            self._check([draft for draft in drafts if not draft.suspect and draft.last > 1])
        self._search([draft for draft in drafts if draft.suspect or not self._vision.can_check])
        return [self._span(draft) for draft in drafts]

    def _measure(self, drafts: list[_Draft]) -> None:
        frames = drafts[0].frames[:1] + [frame for draft in drafts for frame in draft.frames[1:]]
        bounds = list(pairwise(accumulate((draft.last for draft in drafts), initial=0)))
        steps = measure_steps(frames, [start for start, end in bounds for _ in range(start, end)])
        for draft, (start, end) in zip(drafts, bounds, strict=True):
            draft.steps = Steps(*(column[start:end] for column in steps))
            draft.suspect = is_abrupt(draft.steps, draft.size)
        if not self._settings.camera_motion:
            steps.shifts.fill(0)

    def _pair(
        self, draft: _Draft, first: int, second: int, lapse: float = 0.0
    ) -> tuple[Seen, Seen, NDArray]:
        """The likely boxes of two frames, and each later one's partner among the earlier."""
        before = draft.seen[first].best(_WORTH_CHECKING)
        after = draft.seen[second].best(_WORTH_CHECKING)
        gap = max(draft.times[second] - draft.times[first], TIME_TOLERANCE) + lapse
        shift = draft.steps.shifts[first:second].sum(0)
        return before, after, pair(before, after, gap, shift, self._settings.appearance)

    def _guess(self, draft: _Draft, before: Seen, after: Seen, partners: NDArray) -> dict:
        """Where the key frames' people should be on each frame that is checked, by its index.

        Those with a partner walk straight to it, and the others keep their place in the scene.
        """
        times = draft.times
        cameras = draft.steps.shifts.cumsum(0)[:, [0, 1, 0, 1]]
        paired = partners >= 0
        arrivals = after.boxes - cameras[-1]
        starts = np.concatenate([before.boxes, arrivals[~paired]])
        ways = np.zeros_like(starts)
        ways[partners[paired]] = arrivals[paired] - before.boxes[partners[paired]]
        return {
            index: starts
            + ways * ((times[index] - times[0]) / (times[-1] - times[0]))
            + cameras[index - 1]
            for index in range(1, draft.last)
            if self._settings.is_checked(times[index - 1], times[index])
        }

    def _check(self, drafts: list[_Draft]) -> None:
        asked = []
        for draft in drafts:
            keys = self._pair(draft, 0, draft.last)
            draft.suspect = are_strangers(*keys)
            if not draft.suspect:
                asked += [(draft, *guess) for guess in self._guess(draft, *keys).items()]
        if not asked:
            return
        frames = [draft.frames[index] for draft, index, _ in asked]
        answers = self._vision.check(frames, [boxes for _, _, boxes in asked])
        for (draft, index, _), seen in zip(asked, answers, strict=True):
            draft.seen[index] = seen.best(_WORTH_KEEPING)
        for draft in drafts:
            checked = (seen for index, seen in draft.seen.items() if 0 < index < draft.last)
            draft.suspect |= checks_fail(draft.seen[0], draft.seen[draft.last], checked)

    def _search(self, drafts: list[_Draft]) -> None:
        asked = [(draft, index) for draft in drafts for index in range(1, draft.last)]
        answers = self._map(self._vision.search, [draft.frames[index] for draft, index in asked])
        for (draft, index), seen in zip(asked, answers, strict=True):
            draft.seen[index] = seen

    def _lapse(self, draft: _Draft, step: int) -> float:
        """The least time that must have been lost in a step for its people to be the same ones."""
        for lapse in _LAPSES:
            if not are_strangers(*self._pair(draft, step, step + 1, lapse)):
                return lapse
        return math.inf

    def _span(self, draft: _Draft) -> Span:
        lapses = np.zeros(draft.last)
        if draft.suspect:  # A jump in time leaves the scene as it was, but not the people.
            lapses[:] = [self._lapse(draft, step) for step in range(draft.last)]
            lapses[scene_cuts(draft.steps)] = math.inf
        seen = [draft.seen.get(index) for index in range(1, draft.last + 1)]
        return _packed(draft.size, draft.times[1:], draft.steps.shifts, lapses, seen)


def _opening(draft: _Draft) -> Span:
    return _packed(draft.size, draft.times, np.zeros((1, 2)), np.full(1, math.inf), [draft.seen[0]])


def _packed(
    size: tuple[int, int],
    times: list[float],
    shifts: NDArray,
    lapses: NDArray,
    seen: Sequence[Seen | None],
) -> Span:
    counts = np.array([len(frame.boxes) if frame else -1 for frame in seen])
    columns = (np.concatenate(column) for column in zip(*filter(None, seen), strict=True))
    return Span(np.array(size), np.array(times), shifts.copy(), lapses, counts, *columns)


def observe(
    vision: Vision,
    frames: Iterable[tuple[float, Tensor]],
    settings: TrackSettings,
    batch_size: int = 1,
) -> Iterator[Span]:
    """Lazily turn frames, each with its time, into spans. The first frame is a span by itself.

    Whole spans are read ahead until they have `batch_size` frames, and then worked on together.
    """
    observer = _Observer(vision, settings)
    for batch in _batches(_drafts(frames, settings), batch_size):
        yield from observer.spans(batch)
