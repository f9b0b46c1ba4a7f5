"""Keeping one machine busy with a list of sources."""

import heapq
import math
import signal
from collections import Counter
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from itertools import count
from typing import Any, NamedTuple

import torch

from ..backend.dispatch import takes_cuda_path
from ..data.live import LiveSource
from ..data.sources import Source
from ..data.video import Entry, Index
from .fingerprints import source_bytes
from .job import Jobs
from .outcomes import Outcome
from .pools import Died, InThisThread, Pool, Processes, Threads, on_signals
from .segments import END

_SMALL = 1 << 21  # Bytes of sources that make one task, so that tiny files share its cost.
_MOST_IN_A_TASK = 64
_TASKS_PER_CORE = 8  # No undivided task is to be much more of a core's work than one of so many.
_LEAST_SHARE = 1 / 32  # Of a core's work, in the last and shortest stretches.
_USUAL_LEAST = 100  # Frames in a stretch, to pay for reaching it; unless cores would then be idle.
_LEAST = 8
_FEW_IMAGES = 8  # Not worth starting processes for.
_DECODERS = 8  # Threads that decode video for a GPU.
_IMAGE_READERS = 32  # The same for images. Each waits for its one result, so they make the batch.


class Part(NamedTuple):
    """One of some equal parts of a video."""

    position: int = 0
    parts: int = 1


class _Plan(NamedTuple):
    """Find where a source can be entered. Sources are named by their positions in the run's list."""

    source: int


class _Stretch(NamedTuple):
    """Search some of a source, and store the segments."""

    source: int
    key: str
    span: range
    entry: Entry | None


class _Finish(NamedTuple):
    """Do whatever is left of these sources, and write their results."""

    sources: tuple[int, ...]


_Task = _Plan | _Stretch | _Finish


def stretches(gaps: Sequence[range], index: Index, first: int, cores: float) -> Iterator[range]:
    """The gaps cut ever finer, so that so many cores end together; at key frames where one is near.

    `first` is the first frame that is wanted.
    """
    lengths = [len(range(max(gap.start, first), min(gap.stop, index.frames))) for gap in gaps]
    left = sum(lengths)
    least = max(left / cores * _LEAST_SHARE, min(left / max(cores, 1), _USUAL_LEAST), _LEAST)
    for gap, length in zip(gaps, lengths, strict=True):
        start = gap.start
        position = max(start, first)
        end = position + length
        while end - position >= 1.5 * (step := int(max(left / (2 * max(cores, 1)), least))):
            cut = position + step
            # A stretch needs the frame before its first, so it starts just after a key frame.
            if (snapped := index.entry(cut).number + 1) > position + step // 2:
                cut = snapped
            yield range(start, cut)
            left -= cut - position
            start = position = cut
        yield range(start, gap.stop)
        left -= end - position


class _Schedule:
    """Tasks, the largest first. Stretches only save time: `_Finish` does what they have left undone."""

    def __init__(self, jobs: Jobs, sources: Sequence[Source], parts: Mapping[Source, Part]) -> None:
        self._jobs = jobs
        self._sources = sources
        self._parts = parts
        self._sizes = [
            (source_bytes(source) + 1) / parts.get(source, Part()).parts for source in sources
        ]
        self._total = sum(self._sizes)
        self._queue: list[tuple[float, int, _Task]] = []
        self._order = count()
        self._unfinished: Counter[int] = Counter()  # Stretches, by source.
        self._retried: set[_Task] = set()

    def work(self, task: _Task) -> Any:
        """Do a task, in whichever thread or process."""
        if isinstance(task, _Finish):
            return [self._jobs.run(self._sources[position]) for position in task.sources]
        source = self._sources[task.source]
        with suppress(Exception):  # `_Finish` will meet the same, and report it.
            if isinstance(task, _Plan):
                return self._jobs.stamp(source).key, source.index(self._jobs.output.frames.stop)
            segments = self._jobs.segments(source, task.key)
            for gap in segments.gaps(task.span):
                segments.fill(gap, task.entry)
        return None

    def _add(self, task: _Task, size: float = math.inf) -> None:
        heapq.heappush(self._queue, (-size, next(self._order), task))

    def _add_sources(self, cores: int, most_together: int) -> None:
        most = min(max(len(self._sources) // (cores * _TASKS_PER_CORE), 1), most_together)
        group: list[int] = []
        load = 0.0
        for position, source in enumerate(self._sources):
            size = self._sizes[position]
            is_large = cores > 1 and size * cores * _TASKS_PER_CORE > self._total
            if source in self._parts or (is_large and self._jobs.is_divisible(source)):
                self._add(_Plan(position))
                continue
            group.append(position)
            load += size
            if load >= _SMALL or len(group) == most:
                self._add(_Finish(tuple(group)), load)
                group = []
                load = 0
        if group:
            self._add(_Finish(tuple(group)), load)

    def _add_stretches(self, position: int, key: str, index: Index, cores: int) -> None:
        source = self._sources[position]
        segments = self._jobs.segments(source, key)
        first = self._jobs.output.frames.start
        frames = max(index.frames - first, 1)
        part, parts = self._parts.get(source, Part())
        edges = [0, *(first + frames * edge // parts for edge in range(1, parts)), END]
        gaps = segments.gaps(range(edges[part], edges[part + 1]))
        size = self._sizes[position]
        spans = stretches(gaps, index, first, cores * size / self._total) if cores > 1 else gaps
        for span in spans:
            entry = index.entry(segments.lead_in(span.start)) if span.start else None
            length = min(span.stop, index.frames) - max(span.start, first)
            self._add(_Stretch(position, key, span, entry), size * parts * length / frames)
            self._unfinished[position] += 1

    def _after(self, task: _Task, result: Any, cores: int) -> Iterable[Outcome]:
        if isinstance(result, Died) and isinstance(task, _Finish) and len(task.sources) > 1:
            for position in task.sources:
                self._add(_Finish((position,)))
        elif isinstance(result, Died) and task not in self._retried:
            self._retried.add(task)
            self._add(task)
        elif isinstance(task, _Finish):
            if not isinstance(result, Died):
                return result
            source = self._sources[task.sources[0]]
            error = f"{source}: the process that read it died twice ({result.cause})"
            return [Outcome(str(source), "failed", error=error)]
        else:
            if isinstance(task, _Stretch):
                self._unfinished[task.source] -= 1
            elif result and not isinstance(result, Died):
                self._add_stretches(task.source, result[0], result[1], cores)
            if not self._unfinished[task.source] and self._sources[task.source] not in self._parts:
                self._add(_Finish((task.source,)))
        return []

    def run(self, pool: Pool, most_together: int = 1) -> Iterator[tuple[Source, Outcome]]:
        """Outcomes as they come."""
        self._add_sources(pool.size, most_together)
        busy = 0
        with closing(pool):
            while self._queue or busy:
                while self._queue and busy < pool.size:
                    pool.start(heapq.heappop(self._queue)[2])
                    busy += 1
                task, result = pool.wait()
                busy -= 1
                if outcomes := self._after(task, result, pool.size):
                    sources = (self._sources[position] for position in task.sources)
                    yield from zip(sources, outcomes, strict=True)


def _on_threads(
    jobs: Jobs, sources: Sequence[Source], parts: Mapping[Source, Part], threads: int
) -> Iterator[tuple[Source, Outcome]]:
    schedule = _Schedule(jobs, sources, parts)
    with jobs.search.shared_by(threads):
        yield from schedule.run(Threads(schedule.work, threads, jobs.monitor))


def run_recordings(
    jobs: Jobs, sources: Sequence[Source], parts: Mapping[Source, Part]
) -> Generator[tuple[Source, Outcome]]:
    """Outcomes as they come, using `torch.get_num_threads()` cores.

    Of the sources in `parts`, only that part is searched, and they have no outcome yet.
    """
    cores = torch.get_num_threads()
    device = jobs.search.detector.device
    if takes_cuda_path(device):  # A GPU outruns one decoder, so several feed it at once.
        videos = [source for source in sources if not source.is_still]
        stills = [source for source in sources if source.is_still]
        yield from _on_threads(jobs, videos, parts, min(cores, _DECODERS))
        yield from _on_threads(jobs, stills, {}, _IMAGE_READERS)
        return
    schedule = _Schedule(jobs, sources, parts)
    # Processes scale best, as they share no interpreter; but torch's threads beat idle cores.
    has_few = 2 * len(sources) <= cores and not any(map(jobs.is_divisible, sources))
    is_small = len(sources) <= _FEW_IMAGES and all(source.is_still for source in sources)
    if cores == 1 or has_few or is_small or device.type != "cpu" or not Processes.is_available:
        yield from schedule.run(InThisThread(schedule.work))
    else:
        torch.set_num_threads(1)  # As in the workers, and so that no threads are left at the fork.
        try:
            jobs.search.warm_up()
        finally:
            torch.set_num_threads(cores)
        yield from schedule.run(Processes(schedule.work, cores, jobs.monitor), _MOST_IN_A_TASK)


def run_live(
    jobs: Jobs, sources: Sequence[LiveSource]
) -> tuple[list[tuple[Source, Outcome]], bool]:
    """All at once, until they end or a signal ends them. Gives the outcomes, and whether one did."""
    was_interrupted = False

    def stop() -> None:
        nonlocal was_interrupted
        was_interrupted = True
        for source in sources:
            source.inbox.close()

    if not sources:
        return [], False
    jobs.search.warm_up()
    schedule = _Schedule(jobs, sources, {})
    with on_signals(stop, signal.SIGINT, signal.SIGTERM):
        outcomes = list(schedule.run(Threads(schedule.work, len(sources), jobs.monitor)))
    return outcomes, was_interrupted
