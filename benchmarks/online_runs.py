"""Running the PLS detector's set-ups over labelled sequences, with each run kept on disk."""

import json
import statistics
import time
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
from common import seconds_each, yardstick
from torch import Tensor

from plsdet_torch import Detector, FrameReport, OnlineSettings
from plsdet_torch.batch.fingerprints import Fingerprint, digest
from plsdet_torch.data.labels import Clip
from plsdet_torch.evaluation import PROTOCOLS, evaluate
from plsdet_torch.runtime.loading import identity

FPPI = np.linspace(0, 2, 41).round(2).tolist()
_YARDSTICK_EVERY = 10  # Frames.


@dataclass(frozen=True)
class Run:
    """One set-up on one sequence."""

    recalls: list[float]  # At each of `FPPI`.
    windows: list[dict[str, int]]
    steps: list[dict[str, float]]
    seconds: float  # A frame, in all.
    yardstick: float

    def recall(self, fppi: float = 1.5) -> float:
        """At one of `FPPI`."""
        return self.recalls[FPPI.index(fppi)]

    def mean_windows(self, step: str) -> float:
        """The windows that a step passes in a frame."""
        return statistics.mean(frame.get(step, 0) for frame in self.windows)

    def mean_seconds(self, step: str) -> float:
        """A step's time in a frame."""
        return statistics.mean(frame.get(step, 0) for frame in self.steps)


@dataclass(frozen=True)
class Runs:
    """Makes runs, or reads those that were made with the same model, frames and settings."""

    detector: Detector
    folder: Path

    def get(
        self, clip: Clip, name: str, online: OnlineSettings, detector: Detector | None = None
    ) -> Run:
        """`name` must tell apart what the settings do not: another cascade, or frozen regressions."""
        settings = {key: value for key, value in vars(online).items() if key != "frozen"}
        key = digest(
            [
                identity(self.detector),
                Fingerprint.of(clip.source.files).contents,
                list(clip.labels),
                name,
                settings,
            ]
        )
        path = self.folder / f"{key}.json"
        if not path.exists():
            self.folder.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps(asdict(_measure(detector or self.detector, clip, online))))
        return Run(**json.loads(path.read_text()))


def _measure(detector: Detector, clip: Clip, online: OnlineSettings) -> Run:
    reports: list[FrameReport] = []
    waiting: list[Tensor] = []
    stream = detector.stream((waiting.pop() for _ in clip.labels), online, observer=reports.append)
    scored = []
    seconds = 0.0
    peer = []
    for frame, labels in clip.frames():
        if not scored:
            list(detector.stream([frame.pixels[:, :256, :256]] * 2, "3reg"))  # Loads the kernels.
        if len(scored) % _YARDSTICK_EVERY == 0:
            peer.append(seconds_each({"": yardstick}, [frame.pixels])[""])
        waiting.append(frame.pixels)
        started = time.perf_counter()
        scored.append((labels, next(stream)))
        seconds += time.perf_counter() - started
    curve = evaluate(scored, PROTOCOLS["mot"])
    windows = [report.windows for report in reports]
    steps = [report.seconds for report in reports]
    return Run(
        [curve.recall_at(fppi) for fppi in FPPI],
        windows,
        steps,
        seconds / len(scored),
        statistics.mean(peer),
    )
