"""A whole run of detection over files."""

import json
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from os import PathLike
from pathlib import Path

from ..data.results import COCO_FILE, SUMMARY, write_coco
from ..data.sources import Source
from ..files import replacing
from ..logger import Logger
from ..online import OnlineSettings
from ..runtime.detector import Detector
from .inputs import find_sources
from .job import STATUSES, Jobs, Outcome, Output, result_names
from .ledger import Ledger
from .monitor import Monitor
from .scheduling import run_all
from .sharding import Worker

SUMMARY_VERSION = 1


@dataclass(frozen=True)
class Summary:
    """How each source of a run fared, in the order in which they were found."""

    outcomes: list[Outcome]
    seconds: float

    @property
    def problems(self) -> list[Outcome]:
        """The sources that failed, or were read only in part."""
        return [outcome for outcome in self.outcomes if outcome.error]

    def totals(self) -> dict[str, float]:
        """Sources by status, frames and detections in all results, and this run's own speed."""
        statuses = Counter(outcome.status for outcome in self.outcomes)
        fresh = sum(outcome.frames for outcome in self.outcomes if outcome.status != "skipped")
        return {
            **{status: statuses[status] for status in STATUSES},
            "frames": sum(outcome.frames for outcome in self.outcomes),
            "detections": sum(outcome.detections for outcome in self.outcomes),
            "seconds": round(self.seconds, 2),
            "frames_per_second": round(fresh / self.seconds, 1),
        }

    def to_json(self) -> str:
        """The totals, and each source's outcome."""
        sources = [asdict(outcome) for outcome in self.outcomes]
        return json.dumps(
            {"version": SUMMARY_VERSION, **self.totals(), "sources": sources}, indent=1
        )


def _claim(ledger: Ledger, name: str) -> None:
    """Check that a file for the whole run would replace nothing but an earlier run's."""
    if ledger.own_stamp(name) is None:
        ledger.commit(name, "", Source(ledger.folder, name), {}, {})


def _detect_share(
    jobs: Jobs, sources: Sequence[Source], logdir: Path | None, worker: Worker
) -> list[Outcome]:
    jobs.ledger.sweep(jobs.names[source.name] for source in sources)
    earlier = [jobs.earlier(source) for source in sources]
    outcomes = [outcome for outcome in earlier if outcome]
    waiting = [source for source, outcome in zip(sources, earlier, strict=True) if not outcome]
    if logdir and worker.count > 1:
        logdir = logdir / f"worker-{worker.rank}"
    with (
        Logger(logdir) as logger,
        Monitor(waiting, jobs.output.frames, logger, not worker.local_rank) as monitor,
    ):
        for outcome in run_all(
            lambda source: jobs.run(source, monitor), waiting, jobs.detector.device
        ):
            outcomes.append(outcome)
            if outcome.error:
                monitor.say(f"{outcome.status}: {outcome.error}")
    return outcomes


def detect_files(
    detector: Detector,
    sources: Sequence[str | PathLike[str]],
    output: Output,
    *,
    online: str | OnlineSettings | None = None,
    as_sequences: bool = False,
    logdir: Path | None = None,
) -> Summary | None:
    """Detect in files, folders, patterns and list files, skipping what an earlier run finished.

    A source that fails is reported on standard error and in the summary, and stops nothing. Under
    `torchrun` each worker does its share, and all but the first return None.

    Args:
        detector: What to detect with.
        sources: What to detect in.
        output: What to write.
        online: As in `Detector.stream`; it applies to videos, each on its own.
        as_sequences: Treat each folder of images as the frames of one video.
        logdir: A folder for a TensorBoard log.
    """
    started, worker = time.perf_counter(), Worker.from_environment()
    found, ledger = find_sources(sources, as_sequences), Ledger(output.folder)
    apart = worker.count > 1 and not worker.is_connected
    summary_name = f"{SUMMARY}-{worker.rank}.json" if apart else f"{SUMMARY}.json"
    for name in summary_name, *([COCO_FILE] if output.format == "coco" else []):
        _claim(ledger, name)
        if not worker.rank or apart:  # Until this run ends, the last one's would pass for its own.
            ledger.mark_stale(name)
    jobs = Jobs(detector, output, ledger, result_names(found, output.format), online)
    gathered = worker.gather(
        [asdict(outcome) for outcome in _detect_share(jobs, worker.share(found), logdir, worker)]
    )
    if gathered is None:
        return None
    outcomes = {entry["source"]: Outcome(**entry) for entry in gathered}
    if output.format == "coco":
        known = (
            (source, outcomes.get(str(source.path)) or jobs.earlier(source)) for source in found
        )
        parts = [
            (source, output.folder / done.result) for source, done in known if done and done.result
        ]
        with replacing(output.folder / COCO_FILE) as draft:
            write_coco(draft, parts)
        ledger.drop_stale(COCO_FILE)
    ordered = [outcomes[str(source.path)] for source in found if str(source.path) in outcomes]
    summary = Summary(ordered, time.perf_counter() - started)
    with replacing(output.folder / summary_name) as draft:
        draft.write_text(summary.to_json() + "\n")
    ledger.drop_stale(summary_name)
    return summary
