"""A whole run over files."""

import logging
import os
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import asdict, replace
from pathlib import Path
from typing import TypedDict, Unpack

from ..data.exports import YOLO_IMAGES
from ..data.folders import HIDDEN
from ..data.frames import Frame
from ..data.live import TIMEOUT, LiveSource
from ..data.results import SUMMARY
from ..data.sources import Source
from ..errors import InputError
from ..logger import Logger
from ..online import OnlineSettings
from ..runtime.detector import Detector
from ..video import TrackSettings
from .inputs import Argument, Inputs
from .job import Jobs
from .ledger import Ledger
from .monitor import Monitor
from .outcomes import Outcome, Summary, Unread
from .output import Layout, Output
from .reports import Reports
from .scheduling import Part, run_live, run_recordings
from .searches import Detecting, Search, Tracking
from .sharding import Worker
from .team import Team

_log = logging.getLogger(__name__)


class RunOptions(TypedDict, total=False):
    """What `detect_files` and `track_files` both take."""

    as_sequences: bool  # Treat each folder of images as the frames of one video.
    logdir: Path | None  # A folder for a TensorBoard log.
    model_name: str  # What the log calls the model.
    fps: float | None  # Frames a second, for videos and sequences that have no times.
    timeout: float  # Seconds after which a silent live source is given up.


def _find(
    arguments: Sequence[Argument],
    output: Output,
    as_sequences: bool,
    fps: float | None,
    timeout: float,
) -> tuple[list[Source], list[Unread]]:
    if not arguments:
        raise InputError("no source was given")
    folder = Path(os.path.abspath(output.folder))  # noqa: PTH100 - as the sources' paths are made.
    frames = folder / YOLO_IMAGES
    has_written_frames = output.format == "yolo" and (folder / HIDDEN / "yolo").exists()
    inputs = Inputs(as_sequences, [frames] if has_written_frames else [])
    for argument in arguments:
        inputs.add(argument)
    sources = inputs.sources()
    if output.format == "yolo" and any(source.path.is_relative_to(frames) for source in sources):
        raise InputError(
            f"{frames}: holds sources, and frames would be written there; use another --out"
        )
    for position, source in enumerate(sources):
        if isinstance(source, LiveSource):
            sources[position] = replace(source, rate=fps, timeout=timeout)
        elif fps and not source.rate and not source.is_still:
            sources[position] = replace(source, rate=fps)
    return sources, inputs.unread(sources)


def _are_frames(sources: Sequence[Source]) -> bool:
    """Whether they are nothing but images, of which only a video could be tracked."""
    return len(sources) > 1 and all(source.is_still for source in sources)


def _is_readable(source: Source, frames: range) -> bool:
    return any(isinstance(item, Frame) for item in source.read(frames))


def _picked(
    detector: Detector, sources: Sequence[Source], count: int, frames: range
) -> tuple[list[Source], list[Unread]]:
    """The sources cut down to the frames worth correcting. Unreadable ones stay, to fail by name."""
    from ..training.picking import pick_frames  # Training is slow to import.

    if any(isinstance(source, LiveSource) for source in sources):
        raise InputError("frames are picked from a whole recording, so not from a live source")
    chosen = pick_frames(detector, sources, count, frames)
    kept = []
    passed = []
    for source in sources:
        if source in chosen:
            kept.append(replace(source, picked=tuple(chosen[source])))
        elif not _is_readable(source, frames):
            kept.append(source)
        else:
            passed.append(Unread(str(source), "none of its frames was picked"))
    return kept, passed


class _Run:
    """One worker's part in a run, and the outcomes that it knows of."""

    def __init__(self, jobs: Jobs, sources: Sequence[Source]) -> None:
        self.jobs = jobs
        self.sources = sources
        self.outcomes: dict[Source, Outcome] = {}
        self.was_interrupted = False
        self._has_replaced = False

    def waiting(self, sources: Iterable[Source]) -> list[Source]:
        """Those that no earlier run finished."""
        sources = [source for source in sources if source not in self.outcomes]
        for source in sources:
            if outcome := self.jobs.earlier(source):
                self.outcomes[source] = outcome
        return [source for source in sources if source not in self.outcomes]

    def do(self, sources: Sequence[Source], parts: Mapping[Source, Part]) -> None:
        """Recordings first, since live sources may never end."""
        names = [self.jobs.layout.result(source) for source in sources if source not in parts]
        self.jobs.ledger.sweep(names)
        live = [source for source in sources if isinstance(source, LiveSource)]
        recordings = [source for source in sources if not isinstance(source, LiveSource)]
        with closing(run_recordings(self.jobs, recordings, parts)) as outcomes:
            self._note(outcomes)
        ended, was_interrupted = run_live(self.jobs, live)
        self._note(ended)
        self.was_interrupted |= was_interrupted
        self.jobs.ledger.sweep(names)  # After workers that died.

    def _note(self, outcomes: Iterable[tuple[Source, Outcome]]) -> None:
        for source, outcome in outcomes:
            self.outcomes[source] = outcome
            if outcome.error:
                self.jobs.monitor.say(f"{outcome.status}: {outcome.error}")
            if outcome.replaced and not self._has_replaced:  # Now, in case the run is killed.
                self._has_replaced = True
                kept = self.jobs.output.folder / outcome.replaced[0]
                self.jobs.monitor.say(f"earlier files that differ are kept, the first as {kept}")

    def exchange(self, team: Team, topic: str) -> list[bool]:
        """Wait for the others, and learn their outcomes. Gives which workers are alive."""
        mine = {source.name: asdict(outcome) for source, outcome in self.outcomes.items()}
        messages = team.gather(topic, mine)
        known = {name: fields for message in messages for name, fields in (message or {}).items()}
        for source in self.sources:
            if source.name in known and source not in self.outcomes:
                self.outcomes[source] = Outcome(**known[source.name])
        return [message is not None for message in messages]

    def work(self, worker: Worker, team: Team | None, logdir: Path | None) -> bool:
        """Do a worker's share. Gives whether it is the one to report."""
        common = worker.common(self.sources, self.jobs.is_divisible) if team else []
        share = worker.share([source for source in self.sources if source not in common])
        waiting = self.waiting([*common, *share])
        parts = dict.fromkeys(set(common) & set(waiting), Part(worker.rank, worker.count))
        if logdir and worker.count > 1:
            logdir = logdir / f"worker-{worker.rank}"
        frames = self.jobs.output.frames
        with self.jobs.monitor.watching(waiting, frames, logdir, not worker.local_rank):
            self.do(waiting, parts)
            if not team:
                return True
            if common:
                self.exchange(team, "searched")
                self.do(self.waiting(worker.share(common)), {})
            if self.exchange(team, "written").index(True) != worker.rank:
                return False
            self.do(self.waiting(self.sources), {})  # What workers that died have left.
            return True


def _run_search(
    search: Search,
    sources: Sequence[Argument],
    output: Output,
    *,
    as_sequences: bool = False,
    logdir: Path | None = None,
    model_name: str = "",
    fps: float | None = None,
    timeout: float = TIMEOUT,
    pick: int | None = None,
) -> Summary | None:
    started = time.perf_counter()
    worker = Worker.from_environment()
    found, unread = _find(sources, output, as_sequences, fps, timeout)
    if isinstance(search, Tracking) and not as_sequences and _are_frames(found):
        found, unread = _find(sources, output, True, fps, timeout)
        if _are_frames(found):
            _log.warning("each image is tracked alone; name their folder to take them as one video")
    if pick:
        found, passed = _picked(search.detector, found, pick, output.frames)
        unread += passed
    ledger = Ledger(output.folder)
    reports = Reports(ledger, output)
    run = _Run(Jobs(search, output, Layout(output, found), ledger, Monitor()), found)
    with ExitStack() as stack:
        if team := Team.join(worker):
            stack.callback(team.leave)
        is_apart = worker.count > 1 and not team
        rank_name = f"{SUMMARY}-{worker.rank}.json"
        begins = is_apart or not worker.rank
        if begins:
            reports.begin(rank_name if is_apart else f"{SUMMARY}.json")
        summary = None
        if run.work(worker, team, logdir):
            if not begins:  # The first worker has died, or cannot be reached.
                reports.begin(rank_name)
            summary = _report(run, reports, unread, started)
            _log_settings(logdir, model_name, search, output, summary)
        if team:  # A machine that left early would take torchrun's meeting place with it.
            team.gather("ended", True)
        return summary


def _report(run: _Run, reports: Reports, unread: list[Unread], started: float) -> Summary:
    outcomes = [run.outcomes[source] for source in run.sources if source in run.outcomes]
    replaced = [path for outcome in outcomes for path in outcome.replaced]
    try:
        run.waiting(run.sources)  # Workers that are apart find each other's results on the disk.
        known = {source: run.outcomes[source] for source in run.sources if source in run.outcomes}
        replaced += reports.write_dataset(known)
    finally:
        seconds = time.perf_counter() - started
        summary = Summary(outcomes, seconds, unread, replaced, run.was_interrupted)
        summary = reports.write_summary(summary)
    return summary


def _log_settings(
    logdir: Path | None, model_name: str, search: Search, output: Output, summary: Summary
) -> None:
    """One row of TensorBoard's table of runs."""
    detector = search.detector
    settings = {
        "model": model_name,
        "model_checksum": search.checksum,
        **detector.limits._asdict(),
        **search.settings,
        "device": detector.device,
        "format": output.format,
        "start": output.frames.start,
        "stride": output.frames.step,
    }
    with Logger(logdir) as logger:
        logger.hyperparameters(settings, summary.totals())


def detect_files(
    detector: Detector,
    sources: Sequence[Argument],
    output: Output,
    *,
    online: str | OnlineSettings | None = None,
    pick: int | None = None,
    **options: Unpack[RunOptions],
) -> Summary | None:
    """Detect in files, folders, patterns, lists and live sources, skipping what an earlier run finished.

    A source that fails is reported on standard error and in the summary, and stops nothing. Under
    `torchrun` each worker does its share, and all but the first return None.

    Args:
        detector: What to detect with.
        sources: What to detect in.
        output: What to write.
        online: As in `Detector.stream`; it applies to videos, each on its own.
        pick: Use only so many frames of all the sources: those most worth labelling.
        options: See `RunOptions`.
    """
    return _run_search(Detecting(detector, online), sources, output, pick=pick, **options)


def track_files(
    detector: Detector,
    sources: Sequence[Argument],
    output: Output,
    *,
    settings: TrackSettings | None = None,
    **options: Unpack[RunOptions],
) -> Summary | None:
    """As `detect_files`, with each video's results as `Detector.track` gives them.

    If the sources are nothing but images, each folder of them is taken for one video.
    """
    return _run_search(Tracking(detector, settings), sources, output, **options)
