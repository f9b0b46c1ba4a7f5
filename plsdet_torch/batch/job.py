"""Detecting in one source, and leaving its results whole or not at all."""

import time
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Literal, get_args

from ..data.drawing import picture_writer, video_writer
from ..data.folders import DRAWN
from ..data.frames import ALL_FRAMES
from ..data.results import FORMATS, FormatName
from ..data.sources import Source
from ..errors import InputError, reason
from ..feeding import detect_frames
from ..online import OnlineSettings
from ..runtime.detector import Detector
from ..runtime.loading import identity
from .ledger import HIDDEN, Ledger, digest, fingerprint
from .monitor import Monitor

Status = Literal["done", "skipped", "partial", "failed"]
STATUSES: tuple[Status, ...] = get_args(Status)


@dataclass(frozen=True)
class Output:
    """What a run writes: where, in which format, for which frames, and whether with pictures."""

    folder: Path
    format: FormatName = "jsonl"
    frames: range = ALL_FRAMES
    draw: bool = False


@dataclass(frozen=True)
class Outcome:
    """How one source fared. `result` is its file's path from the output folder, if it has one."""

    source: str
    status: Status
    frames: int = 0
    detections: int = 0
    seconds: float = 0.0
    result: str | None = None
    error: str | None = None


def result_names(sources: Sequence[Source], format: FormatName) -> dict[str, str]:
    """Each source's result file, by source name. Its suffix stays, so `x.mp4` and `x.avi` differ."""
    names = {source.name: source.name for source in sources}
    if (
        format == "caltech"
    ):  # The benchmark wants set06/V003.txt, so there the suffix goes if it can.
        short = {
            s.name: s.name if s.path.is_dir() else s.name.removesuffix(s.path.suffix)
            for s in sources
        }
        uses = Counter(
            name.casefold() for name in (*short.values(), *(n for n in names if short[n] != n))
        )
        names = {name: stem if uses[stem.casefold()] == 1 else name for name, stem in short.items()}
    hidden = f"{HIDDEN}/coco/" if format == "coco" else ""
    return {name: f"{hidden}{stem}{FORMATS[format].suffix}" for name, stem in names.items()}


@dataclass
class Jobs:
    """Everything that the sources of one run share."""

    detector: Detector
    output: Output
    ledger: Ledger
    names: Mapping[str, str]
    online: str | OnlineSettings | None = None
    settings: str = field(init=False)

    def __post_init__(self) -> None:
        self.settings = digest(
            [
                identity(self.detector),
                self.output.format,
                repr(self.output.frames),
                repr(self.online),
            ]
        )

    def _files(self, source: Source) -> list[str]:
        drawn = f"{source.name}{DRAWN}{'.jpg' if source.is_still else '.mp4'}"
        return [self.names[source.name], *([drawn] if self.output.draw else [])]

    def _key(self, source: Source) -> str:
        return digest([self.settings, str(source.path), fingerprint(source)])

    def earlier(self, source: Source) -> Outcome | None:
        """The outcome of an earlier run that finished this source, as it is now, with these settings."""
        recorded = self.ledger.finished(
            self.names[source.name], self._key(source), self._files(source)
        )
        finished = recorded and recorded["status"] == "done"
        return replace(Outcome(**recorded), status="skipped") if recorded and finished else None

    def run(self, source: Source, monitor: Monitor) -> Outcome:
        """Detect in a source. Bad input and failures to write become the outcome, not exceptions."""
        name, key = self.names[source.name], self._key(source)
        try:
            if source.path.exists():  # A disk that is not mounted makes no result stale.
                self.ledger.retire(name, key, source)
            with self.ledger.drafts(name, self._files(source)) as drafts:
                outcome = self._detect(source, list(drafts.values()), monitor)
                written = {file: path for file, path in drafts.items() if path.exists()}
                self.ledger.commit(name, key, source, written, asdict(outcome))
            return outcome
        except InputError as error:
            problem = _naming(source, error)
        except (OSError, MemoryError) as error:
            problem = f"{source.path}: cannot write its results: {reason(error) or 'out of memory'}"
        return Outcome(str(source.path), "failed", error=problem)

    def _detect(self, source: Source, paths: list[Path], monitor: Monitor) -> Outcome:
        started, frames, detections, problem = time.perf_counter(), 0, 0, None
        rows, drawer = (
            FORMATS[self.output.format].rows,
            picture_writer if source.is_still else video_writer,
        )
        with ExitStack() as stack:
            results = stack.enter_context(paths[0].open("w", newline="\n"))
            drawers = [stack.enter_context(drawer(path)) for path in paths[1:]]
            decoded = ((frame, None) for frame in source.frames(self.output.frames))
            stream = partial(
                self.detector.stream, online=self.online, observer=monitor.reporter(source)
            )
            search = None if source.is_still else stream
            try:
                for frame, _, found in detect_frames(
                    self.detector, decoded, search, ahead=not source.is_still
                ):
                    results.write(rows(frame, found))
                    for draw in drawers:
                        draw(frame, found)
                    frames, detections = frames + 1, detections + len(found)
                    monitor.observe(source, frame, found)
            except InputError as error:
                if not frames:
                    raise
                problem = _naming(source, error)
        seconds = round(time.perf_counter() - started, 3)
        status: Status = "partial" if problem else "done"
        return Outcome(
            str(source.path), status, frames, detections, seconds, self.names[source.name], problem
        )


def _naming(source: Source, error: InputError) -> str:
    return str(error) if str(source.path) in str(error) else f"{source.path}: {error}"
