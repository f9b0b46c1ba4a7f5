"""Searching a video in segments, which are stored as they end: for several cores, and for resuming.

A segment is named by two frame numbers, and holds the frames after the first cut at or past the one,
up to and including the first cut at or past the other. The search says where cuts are, from the video
alone, so results do not depend on who searched what. A segment notes the frames at both its cuts. If
two neighbours disagree on the frame that they share, the video's index misled us, and the rest is
decoded from the start.
"""

import json
import math
import time
import zlib
from collections import Counter, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import load_file, save

from ..boxes import Detections
from ..data.frames import ALL_FRAMES, Frame, no_pixels, sound_frames
from ..data.sources import Source
from ..data.video import Decoder, Entry
from ..feeding import as_stored
from ..files import replacing
from .searches import Evidence, Search

END = ALL_FRAMES.stop
_SUFFIX = ".safetensors"
_SECONDS = 5.0  # Of work in a segment: about what a killed process loses.
_FRAMES = 2048  # In a segment, which bounds memory on a fast device.


def _seam(frame: Frame) -> str:
    """Tells a frame from its neighbours."""
    checksum = zlib.crc32(frame.pixels.cpu().permute(1, 2, 0).contiguous().numpy().data)
    return f"{frame.number} {frame.time} {checksum}"


@dataclass
class _Segment:
    """One that is being searched. Its frames are read before their evidence comes."""

    start: int
    first_seam: str | None
    stop: int | None = None
    last_seam: str | None = None
    damage: Counter[str] = field(default_factory=Counter)
    frames: list[tuple[float, ...]] = field(default_factory=list)
    evidence: list[Evidence] = field(default_factory=list)
    observed: int = 0
    begun: float = field(default_factory=time.perf_counter)

    def add(self, frame: Frame) -> None:
        known_time = math.nan if frame.time is None else frame.time
        self.frames.append((frame.number, known_time, *frame.pixels.shape[1:], frame.aspect))

    @property
    def is_long(self) -> bool:
        return len(self.frames) >= _FRAMES or time.perf_counter() - self.begun >= _SECONDS

    def store(self, folder: Path, decoder: str) -> None:
        notes = {
            "seams": [self.first_seam, self.last_seam],
            "damage": self.damage,
            "lengths": [evidence.frames for evidence in self.evidence],
            "seconds": time.perf_counter() - self.begun,
            "decoder": decoder,
        }
        arrays = {
            f"{position}.{name}": np.require(array, requirements="C")
            for position, evidence in enumerate(self.evidence)
            for name, array in evidence.arrays.items()
        }
        arrays["frames"] = np.array(self.frames, np.float64)
        with replacing(folder / f"{self.start}-{self.stop}{_SUFFIX}") as draft:
            draft.write_bytes(save(arrays, {"notes": json.dumps(notes)}))


def _notes(path: Path) -> dict[str, Any] | None:
    """None if the file is damaged, as after a power cut."""
    try:
        with safe_open(path, "numpy") as file:
            return dict(json.loads(file.metadata()["notes"]))
    except SafetensorError:
        return None


@dataclass
class Segments:
    """The stored segments of one source, for one search."""

    folder: Path
    source: Source
    wanted: range
    search: Search
    gpu: int | None
    on_progress: Callable[[int], None]

    def _path(self, span: range) -> Path:
        return self.folder / f"{span.start}-{span.stop}{_SUFFIX}"

    def _chain(self) -> Iterator[tuple[range, bool]]:
        """The video from start to end, as spans that are stored and spans that are not."""
        names = (path.stem.split("-") for path in self.folder.glob(f"[0-9]*-*{_SUFFIX}"))
        position = 0
        for start, stop in sorted((int(start), int(stop)) for start, stop in names):
            if start > position:
                yield range(position, start), False
            if start >= position:
                yield range(start, stop), True
                position = stop
        if position < END:
            yield range(position, END), False

    def gaps(self, within: range = ALL_FRAMES) -> list[range]:
        """The spans that are still to be searched."""
        spans = (span for span, is_stored in self._chain() if not is_stored)
        clipped = (range(max(s.start, within.start), min(s.stop, within.stop)) for s in spans)
        return [span for span in clipped if span]

    def lead_in(self, start: int) -> int:
        """The first frame to read for a segment: a cut is told by the frame before it."""
        earlier = range(self.wanted.start, min(start, self.wanted.stop), self.wanted.step)
        return earlier[-1] if earlier else self.wanted.start

    def fill(self, span: range, entry: Entry | None) -> None:
        """Search a span. With no entry it is reached by decoding all before it, which cannot go wrong."""
        first = self.wanted.start if entry is None else self.lead_in(span.start)
        decoder = Decoder(self.gpu)
        damage: Counter[str] = Counter()
        items = self.source.read(range(first, self.wanted.stop, self.wanted.step), entry, decoder)
        frames = self._with_cuts(sound_frames(items, damage))
        opening = []
        if span.start:
            cuts = (frame for frame, is_cut in frames if is_cut and frame.number >= span.start)
            if (cut := next(cuts, None)) is None:
                return  # The video ends first, as the segment before this one will say.
            opening = [cut]
            damage.clear()
        waiting = deque([_Segment(span.start, _seam(opening[0]) if opening else None)])

        def end(stop: int, frame: Frame | None) -> None:
            segment = waiting[-1]
            segment.stop = stop
            segment.last_seam = frame and _seam(frame)
            segment.damage = damage.copy()
            damage.clear()

        def feed() -> Iterator[Frame]:
            if opening and opening[0].number >= span.stop:
                return end(span.stop, opening[0])
            for frame, is_cut in frames:
                waiting[-1].add(frame)
                if is_cut and frame.number >= span.stop:
                    end(span.stop, frame)
                    yield frame
                    return None
                if is_cut and waiting[-1].is_long:
                    end(frame.number, frame)
                    waiting.append(_Segment(frame.number, waiting[-1].last_seam))
                yield frame
            return end(END, None)

        for evidence in self.search.observe(chain(opening, feed()), bool(opening)):
            segment = waiting[0]
            segment.evidence.append(evidence)
            segment.observed += evidence.frames
            self.on_progress(evidence.frames)
            if len(waiting) > 1 and segment.observed == len(segment.frames):
                waiting.popleft().store(self.folder, decoder.used)
        (last,) = waiting
        last.store(self.folder, decoder.used)

    def _with_cuts(self, frames: Iterator[Frame]) -> Iterator[tuple[Frame, bool]]:
        previous = None
        for frame in frames:
            yield frame, previous is not None and self.search.is_cut(previous, frame)
            previous = frame

    def complete(self) -> Iterator[dict[str, Any]]:
        """Search whatever is missing or wrong. Gives the notes of all segments."""
        gaps = self.gaps()
        if any(gap.start for gap in gaps):
            index = self.source.index(self.wanted.stop)
        for gap in gaps:
            if gap in self.gaps():  # The video may have ended in an earlier one.
                self.fill(gap, index.entry(self.lead_in(gap.start)) if gap.start else None)
        if (fault := self._first_fault()) is not None:
            for path in self.folder.glob(f"[0-9]*-*{_SUFFIX}"):
                if int(path.stem.partition("-")[0]) >= fault:
                    path.unlink()
            self.fill(range(fault, END), None)
            if self._first_fault() is not None:  # It decodes differently each time.
                for path in self.folder.iterdir():
                    path.unlink()
                self.fill(ALL_FRAMES, None)
        return (_notes(self._path(span)) or {} for span, _ in self._chain())

    def _first_fault(self) -> int | None:
        """The start of the first span that is missing or damaged, or does not meet the one before."""
        seam = None
        for span, is_stored in self._chain():
            notes = _notes(self._path(span)) if is_stored else None
            if notes is None or notes["seams"][0] != seam:
                return span.start
            seam = notes["seams"][1]
        return None

    def results(self) -> Iterator[tuple[Frame, Detections]]:
        """Each frame without its pixels, and what was found in it. Call `complete` first."""
        frames: deque[Frame] = deque()

        def evidence() -> Iterator[Evidence]:
            for span, _is_stored in self._chain():
                arrays = load_file(self._path(span))
                for number, seconds, height, width, aspect in arrays.pop("frames").tolist():
                    known_time = None if math.isnan(seconds) else seconds
                    pixels = no_pixels(int(height), int(width))
                    frames.append(Frame(int(number), known_time, pixels, aspect))
                lengths = (_notes(self._path(span)) or {})["lengths"]
                parts = [Evidence(length, {}) for length in lengths]
                for key, array in arrays.items():
                    position, _, name = key.partition(".")
                    parts[int(position)].arrays[name] = array
                yield from parts

        for found in self.search.join(evidence()):
            frame = frames.popleft()
            yield frame, as_stored(frame, found)
