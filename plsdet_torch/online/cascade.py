"""A cascade of any stages, with a learned gate before each and a location regression before the last."""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from ..backend.compaction import Compactor
from ..boxes import NMS, Detections, nms_mask
from . import location
from .gates import first_gate, is_trained, later_gate
from .regressions import Regressions
from .settings import OnlineSettings


class Scene(Protocol):
    """One frame's windows, which are known by their numbers `(N,)`."""

    windows: Tensor  # All of the numbers, in order.

    def boxes(self, windows: Tensor) -> Tensor:
        """`(N, 4)` person boxes in the source image."""

    def crops(self, windows: Tensor) -> Tensor:
        """`(N, 3, h, w)` uint8 RGB: the windows' pixels."""

    def cheap_features(self, windows: Tensor) -> Tensor:
        """`(N, F1)`: what the first gate sees."""

    def cheap_responses(self, coefficients: Tensor) -> Tensor:
        """Every window's cheap features times `(F1,)` coefficients."""

    def features(self, windows: Tensor) -> Tensor:
        """`(N, F2)`: what later gates and the location regression see."""


class Stage(Protocol):
    """A classifier of windows. Those that score below `threshold` are dropped."""

    @property
    def threshold(self) -> float:
        """The lowest score that survives."""

    @property
    def gate_threshold(self) -> float:
        """The lowest predicted score for which this stage is worth running."""

    def score(self, scene: Scene, windows: Tensor) -> Tensor:
        """`(N,)` scores; N may be zero."""


@dataclass
class FrameReport:
    """How many windows passed each step of one frame, and the seconds that the steps took."""

    windows: dict[str, int] = field(default_factory=dict)
    seconds: dict[str, float] = field(default_factory=dict)


@contextmanager
def timed(report: FrameReport | None, step: str, device: torch.device) -> Iterator[None]:
    """Add the block's time to a report, if there is one."""
    started = time.perf_counter()
    yield
    if report:
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        report.seconds[step] = report.seconds.get(step, 0) + time.perf_counter() - started


class _Batch(NamedTuple):
    """Windows on their way through the cascade. Slots that are not `valid` are padding."""

    windows: Tensor
    valid: Tensor
    scores: Tensor  # By the last stage that ran.
    features: Tensor | None  # Once some regression needs them.

    def keep(self, compactor: Compactor, name: str, marked: Tensor) -> "_Batch":
        positions, valid = compactor.select(name, marked & self.valid)
        features = None if self.features is None else self.features.index_select(0, positions)
        return _Batch(self.windows[positions], valid, self.scores[positions], features)


@dataclass(frozen=True)
class GatedCascade:
    """The flow of the online-regression paper's Fig. 1. It holds no state between frames.

    Args:
        stages: Two or more classifiers, cheapest first.
        settings: The set-up.
        suppression: How the last stage's survivors become detections.
        sure: The score from which a detection teaches the location regression.
    """

    stages: Sequence[Stage]
    settings: OnlineSettings
    suppression: NMS
    sure: float

    def _gate(self, index: int, scene: Scene, batch: _Batch, regressions: Regressions) -> Tensor:
        gate, threshold = regressions.gates[index], self.stages[index].gate_threshold
        if batch.features is None:
            predicted = scene.cheap_responses(gate.coefficients[:, 0]) + gate.intercept
            return first_gate(
                gate, predicted, threshold - self.settings.first_margin, self.settings.first_floor
            )
        predicted, boxes = gate.predict(batch.features)[:, 0], scene.boxes(batch.windows)
        return later_gate(
            gate, predicted, threshold, self.settings.later_floor, boxes, batch.scores, batch.valid
        )

    def _thin_out(
        self, scene: Scene, batch: _Batch, passes: Tensor, regressions: Regressions
    ) -> Tensor:
        """Of the windows that pass the last gate, those worth the last stage."""
        boxes, regression = scene.boxes(batch.windows), regressions.location
        if regression is None or batch.features is None:
            return nms_mask(boxes, batch.scores, passes, self.settings.overlap)
        boxes = location.corrected(boxes, regression.predict(batch.features))
        certain = (
            regressions.gates[-1].predict(batch.features)[:, 0]
            >= self.sure + self.settings.certainty
        )
        kept = location.thin_out(
            boxes, batch.scores, passes, certain, self.settings.overlap, self.settings.rounds
        )
        return torch.where(is_trained(regression, location.ENOUGH_PAIRS), kept, passes)

    def run(
        self,
        scene: Scene,
        regressions: Regressions,
        compactor: Compactor,
        learn: bool,
        report: FrameReport | None = None,
    ) -> Detections:
        """The last stage's survivors; others score -inf. If a buffer overflows, nothing is learned."""
        device, gates = scene.windows.device, len(regressions.gates)
        everything = torch.ones_like(scene.windows, dtype=torch.bool)
        batch, scored = _Batch(scene.windows, everything, everything.float(), None), []

        def count(step: str, marked: Tensor) -> None:
            if report:
                report.windows[step] = int(marked.sum())

        count("input", batch.valid)
        for index, stage in enumerate(self.stages):
            name, passes = f"stage {index + 1}", batch.valid
            with timed(report, "regression", device):
                if index and batch.features is None and gates > 1:
                    batch = batch._replace(features=scene.features(batch.windows))
                if index < gates:
                    passes = self._gate(index, scene, batch, regressions)
                    count(f"gate {index + 1}", passes)
                if index == len(self.stages) - 1 and self.settings.setup in ("nms", "3reg"):
                    passes = self._thin_out(scene, batch, passes, regressions)
                    count("suppression", passes)
                arrived = batch
                batch = (
                    batch
                    if passes is batch.valid
                    else batch.keep(compactor, f"before {name}", passes)
                )
            with timed(report, name, device):
                scored.append(batch := batch._replace(scores=stage.score(scene, batch.windows)))
                batch = batch.keep(compactor, f"after {name}", batch.scores >= stage.threshold)
            count(name, batch.valid)
        found = Detections(
            scene.boxes(batch.windows), batch.scores.masked_fill(~batch.valid, -math.inf)
        )
        if learn and gates:
            with timed(report, "update", device):
                complete = compactor.complete(device)
                for index in range(gates):
                    self._teach_gate(index, scene, scored[index], complete, regressions)
                self._teach_location(scene, arrived, found, complete, regressions)
                regressions.count_update(complete)
        return found

    def _teach_gate(
        self, index: int, scene: Scene, batch: _Batch, complete: Tensor, regressions: Regressions
    ) -> None:
        def samples(chosen: Tensor) -> tuple[Tensor, Tensor]:
            responses = batch.scores[chosen, None]
            if batch.features is not None:
                return batch.features[chosen], responses
            # How far background lies below the threshold would otherwise take up the whole fit.
            middle, reach = self.stages[0].gate_threshold, self.settings.clip
            return scene.cheap_features(batch.windows[chosen]), responses.clamp(
                middle - reach, middle + reach
            )

        valid = batch.valid & complete & batch.scores.isfinite()
        regressions.learn(regressions.gates[index], batch.windows, valid, batch.scores, samples)

    def _teach_location(
        self,
        scene: Scene,
        batch: _Batch,
        found: Detections,
        complete: Tensor,
        regressions: Regressions,
    ) -> None:
        """Learn from windows as they were before suppression, after which few are still off centre."""
        features = batch.features
        if regressions.location is None or features is None or not len(found):
            return
        sure = found.scores.isfinite() & (found.scores >= self.sure)
        real = nms_mask(
            found.boxes, found.scores, sure, self.suppression.overlap, self.suppression.over
        )
        boxes = scene.boxes(batch.windows)
        targets, matched = location.nearest_detections(boxes, found.boxes, real)
        regressions.learn(
            regressions.location,
            batch.windows,
            batch.valid & matched & complete,
            None,
            lambda chosen: (features[chosen], location.offsets(boxes[chosen], targets[chosen])),
        )
