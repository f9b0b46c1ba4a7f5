"""Watching a run: a progress bar on a terminal, and the TensorBoard log."""

import multiprocessing
import sys
import threading
import time
from collections.abc import Callable, Sequence
from itertools import count
from typing import Self

from tqdm import tqdm

from ..boxes import Detections
from ..data.drawing import draw
from ..data.frames import Frame
from ..data.sources import Source
from ..logger import Logger
from ..online import FrameReport
from ..pixels import as_tensor

_INTERVAL, _POLL = 0.5, 0.05  # Seconds between points in the log, and between looks at the queue.
_SAMPLES = 8  # Sources of which a frame, and the online regressions, are logged.
_SAMPLE_SIZE = 960, 960


class Monitor:
    """Counts frames from any thread or forked process. Use it as a context manager."""

    def __init__(
        self, sources: Sequence[Source], frames: range, logger: Logger, show: bool
    ) -> None:
        show = show and sys.stderr.isatty()
        total = sum(source.expected_frames(frames) for source in sources) if show else None
        self._bar = tqdm(total=total, unit=" frames", disable=not show, leave=False)
        self._logger, self._frames = logger, frames
        self._counts = multiprocessing.Array("q", 2)  # Frames and detections.
        self._sampled = (
            list(sources[:: max(1, -(-len(sources) // _SAMPLES))]) if logger.is_on else []
        )
        self._samples: multiprocessing.SimpleQueue = multiprocessing.SimpleQueue()
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopped.set()
        self._thread.join()
        self._bar.close()

    def observe(self, source: Source, frame: Frame, found: Detections) -> None:
        """Note one finished frame. Once the run is over, this ends the threads that are still at work."""
        if self._stopped.is_set():
            raise KeyboardInterrupt
        with self._counts.get_lock():
            self._counts[0] += 1
            self._counts[1] += len(found)
        if source in self._sampled and (source.is_still or frame.number == self._frames.start):
            picture = draw(frame, found)
            picture.thumbnail(_SAMPLE_SIZE)
            self._samples.put((source.name, 0, picture))

    def reporter(self, source: Source) -> Callable[[FrameReport], None] | None:
        """What logs each frame's windows and times, for a source that is sampled."""
        if source not in self._sampled:
            return None
        frames = count()
        return lambda report: self._samples.put((source.name, next(frames), report))

    def say(self, message: str) -> None:
        """Print a line on standard error without breaking the bar."""
        self._bar.write(message, sys.stderr)

    def _watch(self) -> None:
        frames, detections, then, last = 0, 0, time.perf_counter(), False
        while not last:
            last = self._stopped.wait(_POLL)
            while not self._samples.empty():
                name, step, sample = self._samples.get()
                if isinstance(sample, FrameReport):
                    self._logger.scalars(f"{name} windows", sample.windows, step)
                    self._logger.scalars(f"{name} seconds", sample.seconds, step)
                else:
                    self._logger.image(f"samples/{name}", as_tensor(sample), step)
            (seen, found), now = map(int, self._counts[:]), time.perf_counter()
            if seen > frames and (last or now - then >= _INTERVAL):
                self._bar.update(seen - frames)
                rates = {
                    "frames_per_second": (seen - frames) / (now - then),
                    "detections_per_frame": (found - detections) / (seen - frames),
                }
                self._logger.scalars("run", rates, seen)
                frames, detections, then = seen, found, now
