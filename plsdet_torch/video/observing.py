"""The work on pixels: searching key frames, and checking their boxes on frames between.

A span depends on its own frames and the key frame before them, and on nothing else. So spans are
batched on a GPU and shared among cores, and a video can be split at any key frame.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import NamedTuple, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..backend.dispatch import cpu_kernel, takes_cuda_path
from ..backend.threads import parallel_map
from .camera import Steps, measure_steps
from .continuity import check_fails, is_abrupt, is_restless, is_wild, lapses, passage
from .matching import pair
from .settings import TIME_TOLERANCE, TrackSettings
from .spans import Seen, Span

_MOST_FRAMES = 64  # In a span, which bounds the pixels held at any frame rate.
_MOST_PIXELS = 500_000_000  # In a batch, whatever its size: 1.5 GB.
_MOST_SEARCHES = 128  # At a time, so that unruly video takes no more of a GPU's memory than any.
_WORTH_CHECKING = -2.2  # Evidence: a probability of 0.1.
_WORTH_KEEPING = -4.0  # The same for what a check gives.
_LONGEST_STEP = 0.45  # Seconds between two frames, beyond which each must speak for itself.
_LEEWAY = 0.3  # Seconds added to a step, so that people are still paired if frames were dropped.


class Vision(Protocol):
    """What tracking needs of a detector. Frames are uint8 RGB `(3, H, W)`, all of one size."""

    device: torch.device
    can_check: bool

    def search(self, frames: Sequence[Tensor]) -> Callable[[], list[Seen]]:
        """Start on the frames. Calling the result waits for everyone in each."""

    def check(self, frames: Sequence[Tensor], guesses: Sequence[NDArray]) -> list[Seen]:
        """Those who are at or near each frame's guessed boxes `(N, 4)`."""


@dataclass
class _Draft:
    """A span in the making. Its first frame is the key frame before it, unless it opens a shot."""

    times: list[float]
    frames: list[Tensor]
    seen: dict[int, Seen] = field(default_factory=dict)  # By the frame's index.
    steps: Steps = field(init=False)
    suspect: bool = False  # Its frames may not follow from each other, so all are searched.
    hasty: bool = False  # Its key frames' people say that more time has passed than is stated.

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
        if count >= frames or count * math.prod(draft.size) >= _MOST_PIXELS:
            yield batch
            batch = []
            count = 0
    if batch:
        yield batch


class _Pairing(NamedTuple):
    """The likely boxes of two frames, and each later one's partner among the earlier."""

    before: Seen
    after: Seen
    partners: NDArray
    shift: NDArray  # Of the scene, from the one to the other.
    seconds: float  # Between them, by their times.


@cpu_kernel
def _guess(
    before: NDArray, after: NDArray, partners: NDArray, shifts: NDArray, steps: int, share: float
) -> NDArray:
    """Where two key frames' boxes should be after so many steps, which take `share` of the time.

    Those with a partner walk straight to it, and the others keep their place in the scene.
    """
    guesses = np.empty((len(before) + len(after), 4), np.float32)
    count = 0
    for side in range(4):
        moved = shifts[:steps, side % 2].sum()
        to_come = shifts[steps:, side % 2].sum()
        count = len(before)
        for index in range(count):
            guesses[index, side] = before[index, side] + moved
        for index, partner in enumerate(partners):
            arrival = after[index, side] - to_come
            if partner >= 0:
                guesses[partner, side] += share * (arrival - guesses[partner, side])
            else:
                guesses[count, side] = arrival
                count += 1
    return guesses[:count]


class _Observer:
    def __init__(self, vision: Vision, settings: TrackSettings) -> None:
        self._vision = vision
        self._settings = settings
        self._key: Seen | None = None  # What the latest key frame showed.
        # A CPU takes frames and spans singly, as there a batch could change the rounding.
        self._together = takes_cuda_path(vision.device)

    def start(self, batch: list[_Draft]) -> Callable[[], list[Span]]:
        """Give a GPU its work on spans that follow each other. Calling the result completes them."""
        drafts = batch if batch[0].last else batch[1:]
        groups = [drafts] if drafts and self._together else [[draft] for draft in drafts]
        wait_for_keys = self._search([draft.frames[-1] for draft in batch])
        measuring = parallel_map(_measure, groups, self._vision.device)

        def spans() -> list[Span]:
            for draft, key in zip(batch, wait_for_keys(), strict=True):
                draft.seen = {0: self._key or key, draft.last: key}
                self._key = key
            for group, wait in zip(groups, measuring, strict=True):
                for draft, steps in zip(group, wait(), strict=True):
                    draft.steps = steps
            parallel_map(self._look_between, groups, self._vision.device)
            return [self._span(draft) if draft.last else _opening(draft) for draft in batch]

        return spans

    def _search(self, frames: list[Tensor]) -> Callable[[], list[Seen]]:
        vision = self._vision
        if frames and self._together:
            return vision.search(frames)
        seen = parallel_map(lambda frame: vision.search([frame])()[0], frames, vision.device)
        return lambda: seen

    def _look_between(self, drafts: list[_Draft]) -> None:
        """Check some frames between the key frames, or search them all."""
        asked = [(draft, *guess) for draft in drafts for guess in self._plan(draft).items()]
        if asked:
            frames = [draft.frames[index] for draft, index, _ in asked]
            answers = self._vision.check(frames, [boxes for _, _, boxes in asked])
            for (draft, index, _), seen in zip(asked, answers, strict=True):
                draft.seen[index] = seen.best(_WORTH_KEEPING)
                draft.suspect |= check_fails(draft.seen[0], draft.seen[draft.last], seen)

        whole = [draft for draft in drafts if draft.suspect or not self._vision.can_check]
        places = [(draft, index) for draft in whole for index in range(1, draft.last)]
        for first in range(0, len(places), _MOST_SEARCHES):
            run = places[first : first + _MOST_SEARCHES]
            answers = self._search([draft.frames[index] for draft, index in run])()
            for (draft, index), seen in zip(run, answers, strict=True):
                draft.seen[index] = seen

    def _plan(self, draft: _Draft) -> dict[int, NDArray]:
        """Judge a span by its pictures and key frames. Gives the boxes to check, by frame."""
        times = draft.times
        abrupt = is_abrupt(draft.steps, draft.size)
        if not self._settings.camera_motion:
            draft.steps.shifts.fill(0)
        keys = self._pair(draft, 0, draft.last)
        draft.hasty = passage(*keys, is_restless(draft.steps)).lapse > 0
        draft.suspect = abrupt or draft.hasty
        if draft.suspect or not self._vision.can_check:
            return {}
        ends = keys.before.boxes, keys.after.boxes, keys.partners
        return {
            index: _guess(
                *ends, draft.steps.shifts, index, (times[index] - times[0]) / keys.seconds
            )
            for index in range(1, draft.last)
            if self._settings.is_checked(times[index - 1], times[index])
        }

    def _pair(self, draft: _Draft, first: int, second: int, leeway: float = 0.0) -> _Pairing:
        before = draft.seen[first].best(_WORTH_CHECKING)
        after = draft.seen[second].best(_WORTH_CHECKING)
        seconds = max(draft.times[second] - draft.times[first], TIME_TOLERANCE)
        shift = draft.steps.shifts[first:second].sum(0)
        partners = pair(before, after, seconds + leeway, shift, self._settings.appearance)
        return _Pairing(before, after, partners, shift, seconds)

    def _span(self, draft: _Draft) -> Span:
        hidden = np.zeros(draft.last)
        erratic = draft.hasty or draft.times[-1] - draft.times[-2] > _LONGEST_STEP
        if draft.suspect:
            pairings = (self._pair(draft, step, step + 1, _LEEWAY) for step in range(draft.last))
            passages = [passage(*pairing) for pairing in pairings]
            hidden = lapses(draft.steps, passages)
            erratic |= bool(hidden.any()) or is_wild(draft.steps, draft.size)
        seen = [draft.seen.get(index) for index in range(1, draft.last + 1)]
        return _packed(draft, draft.steps.shifts.copy(), hidden, erratic, seen)


def _measure(drafts: list[_Draft]) -> Callable[[], list[Steps]]:
    frames = drafts[0].frames[:1] + [frame for draft in drafts for frame in draft.frames[1:]]
    return measure_steps(frames, list(accumulate((draft.last for draft in drafts), initial=0)))


def _opening(draft: _Draft) -> Span:
    return _packed(draft, np.zeros((1, 2)), np.full(1, math.inf), False, [draft.seen[0]])


def _packed(
    draft: _Draft, shifts: NDArray, hidden: NDArray, erratic: bool, seen: Sequence[Seen | None]
) -> Span:
    times = np.array(draft.times[-len(seen) :])
    flags = np.array([erratic] * len(seen))
    counts = np.array([len(frame.boxes) if frame else -1 for frame in seen])
    columns = map(np.concatenate, zip(*filter(None, seen), strict=True))
    return Span(np.array(draft.size), times, shifts, hidden, flags, counts, *columns)


def observe(
    vision: Vision,
    frames: Iterable[tuple[float, Tensor]],
    settings: TrackSettings,
    batch_size: int = 1,
) -> Iterator[Span]:
    """Lazily turn frames, each with its time, into spans. The first frame is a span by itself.

    Whole spans are read ahead until they have `batch_size` frames, and then worked on together.
    A GPU is given its next such batch before the last one's spans are handed on.
    """
    observer = _Observer(vision, settings)
    overlaps = batch_size > 1 and takes_cuda_path(vision.device)
    ready: list[Span] = []
    for batch in _batches(_drafts(frames, settings), batch_size):
        complete = observer.start(batch)
        if overlaps:
            yield from ready
            ready = complete()
        else:
            yield from complete()
    yield from ready
