"""Watching a run: a progress bar on a terminal, and the TensorBoard log."""

import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path
from typing import NamedTuple

from PIL import Image
from tqdm import tqdm

from ..boxes import Detections
from ..data.drawing import Writer, draw
from ..data.frames import Frame
from ..data.printing import printable
from ..data.sources import Source
from ..logger import Logger
from ..online import FrameReport
from ..pixels import as_tensor

_INTERVAL = 0.5  # Seconds between points in the log.
_SAMPLES = 8  # Sources of which a frame, and the online regressions, are logged.
_SAMPLE_SIZE = 960, 960
_TALLIED = 100  # Frames whose boxes are reported together.


class Searched(NamedTuple):
    """More frames were searched."""

    frames: int


class Written(NamedTuple):
    """More results were written."""

    frames: int
    detections: int


class Sample(NamedTuple):
    """Something to log of a source."""

    name: str
    step: int
    content: Image.Image | FrameReport


Event = Searched | Written | Sample


class Monitor:
    """Any thread may report to it. A worker process reports to its copy, whose `post` it redirects."""

    def __init__(self) -> None:
        self.post: Callable[[Event], None] = self._receive
        self._lock = threading.Lock()
        self._bar = tqdm(disable=True)
        self._logger = Logger()
        self._sampled: list[Source] = []
        self._is_over = False
        self._searched = self._logged = 0
        self._written = self._charted = Written(0, 0)
        self._logged_at = time.perf_counter()

    @contextmanager
    def watching(
        self, sources: Sequence[Source], frames: range, logdir: Path | None, show: bool
    ) -> Iterator[None]:
        """For as long as these sources are worked on."""
        with ExitStack() as stack:
            if show and sys.stderr.isatty():
                total = sum(source.expected_frames(frames) for source in sources)
                self._bar = stack.enter_context(
                    tqdm(total=total, unit=" frames", leave=False, miniters=0)
                )
            self._logger = stack.enter_context(Logger(logdir))
            if logdir:
                self._sampled = list(sources[:: max(1, -(-len(sources) // _SAMPLES))])
            self._logged_at = time.perf_counter()
            try:
                yield
            finally:
                self._chart()

    def abandon(self) -> None:
        """End the threads that are still at work, when they next report."""
        self._is_over = True

    def searched(self, frames: int) -> None:
        """Count frames."""
        self.post(Searched(frames))

    def samples(self, source: Source) -> bool:
        """Whether the log shows a source's first frame."""
        return source in self._sampled

    @contextmanager
    def tally(self, source: Source) -> Iterator[Writer]:
        """A function to call with each of a source's results."""
        counts: list[int] = []
        wants_sample = self.samples(source)

        def note(frame: Frame, found: Detections) -> None:
            nonlocal wants_sample
            if wants_sample:
                picture = draw(frame, found)
                picture.thumbnail(_SAMPLE_SIZE)
                self.post(Sample(source.name, 0, picture))
                wants_sample = False
            counts.append(len(found))
            if len(counts) == _TALLIED:
                self.post(Written(len(counts), sum(counts)))
                counts.clear()

        yield note
        self.post(Written(len(counts), sum(counts)))

    def reporter(self, source: Source) -> Callable[[FrameReport], None] | None:
        """What logs each frame's windows and times, for a source that is sampled."""
        if not self.samples(source):
            return None
        frames = count()
        return lambda report: self.post(Sample(source.name, next(frames), report))

    def say(self, message: str) -> None:
        """Print a line on standard error without breaking the bar."""
        self._bar.write(printable(message), sys.stderr)

    def _receive(self, event: Event) -> None:
        with self._lock:
            if self._is_over:
                raise KeyboardInterrupt
            if isinstance(event, Searched):
                self._searched += event.frames
                self._bar.update(event.frames)
            elif isinstance(event, Written):
                frames, detections = self._written
                self._written = Written(frames + event.frames, detections + event.detections)
                self._bar.set_postfix_str(f"{self._written.frames} written", refresh=False)
                self._bar.update(0)  # Drawing comes after the search, and can take as long.
            else:
                self._log(event)
            if time.perf_counter() - self._logged_at >= _INTERVAL:
                self._chart()

    def _log(self, sample: Sample) -> None:
        name = printable(sample.name)
        if isinstance(sample.content, FrameReport):
            self._logger.scalars(f"{name} windows", sample.content.windows, sample.step)
            self._logger.scalars(f"{name} seconds", sample.content.seconds, sample.step)
        else:
            self._logger.image(f"samples/{name}", as_tensor(sample.content), sample.step)

    def _chart(self) -> None:
        if frames := self._searched - self._logged:
            now = time.perf_counter()
            rate = frames / (now - self._logged_at)
            self._logger.scalars("run", {"frames_per_second": rate}, self._searched)
            self._logged = self._searched
            self._logged_at = now
        if frames := self._written.frames - self._charted.frames:
            mean = (self._written.detections - self._charted.detections) / frames
            self._logger.scalars("run", {"detections_per_frame": mean}, self._written.frames)
            self._charted = self._written
