"""Searching one source, and leaving its results whole or not at all."""

import math
import shutil
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from itertools import chain

from ..boxes import Detections
from ..data.frames import Frame, describe_damage, sound_frames
from ..data.live import LiveSource
from ..data.results import add_searched
from ..data.sources import Source
from ..data.video import Decoder
from ..errors import InputError, reason
from ..feeding import with_results
from .fingerprints import Fingerprint, digest
from .ledger import Drafts, Ledger, Stamp
from .monitor import Monitor
from .outcomes import Outcome
from .output import Layout, Output
from .searches import Search
from .segments import Segments

Results = Iterator[tuple[Frame, Detections]]


@dataclass
class _Reading:
    """What is learned of a source while it is read."""

    decoder: Decoder
    damage: Counter[str] = field(default_factory=Counter)
    seconds: float = 0.0  # Spent on its segments.


@dataclass
class Jobs:
    """Everything that the sources of one run share."""

    search: Search
    output: Output
    layout: Layout
    ledger: Ledger
    monitor: Monitor

    @property
    def _gpu(self) -> int | None:
        device = self.search.detector.device
        return (device.index or 0) if device.type == "cuda" else None

    def _settings(self, source: Source) -> str:
        frames = [repr(self.output.frames), source.rate, list(source.stills), source.picked]
        return digest([self.search.identity, self.output.format, frames])

    def stamp(self, source: Source) -> Stamp:
        """What its results would now be made from. Refused if their place is not ours."""
        stamp = Stamp(str(source), self._settings(source), Fingerprint.of(source.files))
        self.ledger.claim(self.layout.result(source), stamp)
        return stamp

    def earlier(self, source: Source) -> Outcome | None:
        """The outcome of an earlier run that finished this source, as it is now, with these settings."""
        if isinstance(source, LiveSource):
            return None
        with suppress(OSError, TypeError):  # With a stamp that cannot be used, it is done again.
            stamp = self.ledger.finished(self.layout.result(source), source, self._settings(source))
            if stamp and self.layout.files(source) <= set(stamp.files):
                return replace(Outcome(**stamp.outcome), status="skipped")
        return None

    def is_divisible(self, source: Source) -> bool:
        """Whether it is searched in segments."""
        is_video = not (source.is_still or source.picked or isinstance(source, LiveSource))
        return self.search.is_divisible and is_video

    def segments(self, source: Source, key: str) -> Segments:
        """Its segments, for the key of its stamp."""
        folder = self.ledger.segments(self.layout.result(source)) / key
        return Segments(
            folder, source, self.output.frames, self.search, self._gpu, self.monitor.searched
        )

    def run(self, source: Source) -> Outcome:
        """Do all that is left to do for a source. Whatever goes wrong becomes its outcome."""
        name = self.layout.result(source)
        stamp = None
        try:
            stamp = self.stamp(source)
            with self.ledger.drafts(name) as drafts:
                return self._complete(source, stamp, drafts)
        except InputError as error:
            problem = str(error) if str(source) in str(error) else f"{source}: {error}"
        except OSError as error:
            problem = f"{source}: cannot write its results: {reason(error)}"
        except Exception as error:
            problem = f"{source}: {type(error).__name__}: {reason(error)}"
        replaced = []
        with suppress(OSError):
            old = self.ledger.stamp(name)
            # A disk that is not mounted makes no result stale.
            is_there = any(path.exists() for path in source.files)
            if stamp and old and old.key != stamp.key and is_there:
                replaced = self.ledger.retire(name, stamp)
        return Outcome(str(source), "failed", error=problem, replaced=replaced)

    def _complete(self, source: Source, stamp: Stamp, drafts: Drafts) -> Outcome:
        name = self.layout.result(source)
        reading = _Reading(Decoder(self._gpu))
        if self.is_divisible(source):
            results = self._from_segments(source, stamp, reading)
        else:
            results = self._in_one_pass(source, reading)
        started = time.perf_counter()
        if (first := next(results, None)) is None:
            shutil.rmtree(self.ledger.segments(name), ignore_errors=True)
            raise InputError(
                f"{source}: {describe_damage(reading.damage) or self._why_empty(source)}"
            )
        replaced = []
        if isinstance(source, LiveSource):
            replaced = self.ledger.begin_in_place(name, stamp, drafts)
        outcome = self._write(source, first[0].without_pixels(), chain([first], results), drafts)
        outcome = replace(
            outcome,
            status="partial" if reading.damage else "done",
            seconds=round(reading.seconds + time.perf_counter() - started, 3),
            error=f"{source}: {describe_damage(reading.damage)}" if reading.damage else None,
            frames_lost=reading.damage.total(),
            frames_skipped=source.inbox.skipped if isinstance(source, LiveSource) else 0,
            decoder=reading.decoder.used,
        )
        replaced += self.ledger.commit(name, replace(stamp, outcome=asdict(outcome)), drafts)
        if self.is_divisible(source):
            shutil.rmtree(self.ledger.segments(name), ignore_errors=True)
        return replace(outcome, replaced=replaced)

    def _why_empty(self, source: Source) -> str:
        if isinstance(source, LiveSource):
            return "it ended before its first frame"
        start = self.output.frames.start
        return f"none of its frames is chosen: --start {start} is past its end, or in a gap"

    def _frames(self, source: Source, reading: _Reading) -> Iterator[Frame]:
        items = source.read(self.output.frames, decoder=reading.decoder)
        return sound_frames(items, reading.damage)

    def _in_one_pass(self, source: Source, reading: _Reading) -> Results:
        search = partial(
            self.search.results,
            is_video=not source.is_still,
            ahead=not (source.is_still or isinstance(source, LiveSource)),
            observer=self.monitor.reporter(source),
        )
        frames = ((frame, None) for frame in self._frames(source, reading))
        for frame, _, found in with_results(frames, search):
            self.monitor.searched(1)
            yield frame, found

    def _from_segments(self, source: Source, stamp: Stamp, reading: _Reading) -> Results:
        segments = self.segments(source, stamp.key)
        for note in segments.complete():
            reading.damage.update(note["damage"])
            reading.seconds += note["seconds"]
            reading.decoder.used = note["decoder"]
        return self._with_pixels(source, segments.results())

    def _with_pixels(self, source: Source, results: Results) -> Results:
        """Ids are known only once the segments are joined, so frames to be saved are decoded again."""
        frames = self._frames(source, _Reading(Decoder(self._gpu, uploads=False)))
        for position, (frame, found) in enumerate(results):
            if self.output.needs_pixels or (not position and self.monitor.samples(source)):
                again = next(frames, None)
                if again is None or again.number != frame.number:
                    raise InputError(f"{source}: it changed while it was read")
                frame = again
            yield frame, found

    def _write(self, source: Source, first: Frame, results: Results, drafts: Drafts) -> Outcome:
        frames = detections = 0
        searched: list[list[int]] = []
        sizes = [[first.number, *first.size]]
        with self.layout.writer(source, drafts) as write, self.monitor.tally(source) as tally:
            for frame, found in results:
                write(frame, found)
                tally(frame, found)
                add_searched(searched, frame.number)
                if list(frame.size) != sizes[-1][1:]:
                    sizes.append([frame.number, *frame.size])
                frames += 1
                detections += len(found)
        threshold = self.search.detector.threshold
        return Outcome(
            str(source),
            "done",
            frames,
            detections,
            result=self.layout.result(source),
            searched=searched,
            width=first.size[0],
            height=first.size[1],
            resized=sizes[1:],
            aspect=first.aspect,
            span=None if first.time is None else [round(end.clock, 6) for end in (first, frame)],
            threshold=threshold if math.isfinite(threshold) else None,
        )
