"""A cascade of any stages, with a learned gate before each and a location regression before the last."""

import math
from collections.abc import Sequence
from contextlib import nullcontext
from typing import NamedTuple

import torch
from torch import Tensor

from ..backend.compaction import Compactor
from ..boxes import NMS, Detections, nms_mask
from . import location
from .gates import first_gate, is_trained, later_gate
from .protocols import Scene, SharingStage, Stage
from .report import timed
from .state import OnlineState
from .trail import best_of_each


class _Candidates(NamedTuple):
    """Windows on their way through the cascade. Slots that are not `valid` are padding."""

    windows: Tensor
    valid: Tensor
    scores: Tensor  # By the last stage that ran.
    responses: Tensor | None = None  # (N, C): F2 times `Regressions.later_coefficients`.

    def keep(self, compactor: Compactor, name: str, marked: Tensor) -> _Candidates:
        slots, valid = compactor.select(name, marked & self.valid)
        responses = None if self.responses is None else self.responses[slots]
        return _Candidates(self.windows[slots], valid, self.scores[slots], responses)


class GatedCascade:
    """The flow of the online-regression paper's Fig. 1.

    Args:
        stages: Two or more classifiers, cheapest first.
        state: The video's regressions, and its set-up.
        suppression: How the last stage's survivors become detections.
        threshold: The score from which a detection teaches the location regression.
    """

    def __init__(
        self, stages: Sequence[Stage], state: OnlineState, suppression: NMS, threshold: float
    ) -> None:
        self.stages = stages
        self.state = state
        self.settings = state.settings
        self.regressions = state.regressions
        self.suppression = suppression
        self.threshold = threshold

    def __call__(self, scene: Scene, compactor: Compactor) -> Detections:
        """The last stage's survivors; others score -inf. If a buffer overflows, nothing is learned."""
        device = scene.windows.device
        report = self.state.report
        everything = torch.ones_like(scene.windows, dtype=torch.bool)
        candidates = _Candidates(scene.windows, everything, everything.float())
        self._count("input", everything)

        scored = []
        for index, stage in enumerate(self.stages):
            name = f"stage {index + 1}"
            with timed(report, "regression", device):
                if index == 1 and self.regressions.later and candidates.responses is None:
                    features = scene.features(candidates.windows)
                    responses = features @ self.regressions.later_coefficients()
                    candidates = candidates._replace(responses=responses)
                arrived = candidates
                candidates = self._admit(index, scene, candidates, compactor)
            with timed(report, name, device):
                candidates = self._score(index, scene, candidates)
                scored.append(candidates)
                survives = candidates.scores >= stage.threshold
                candidates = candidates.keep(compactor, f"after {name}", survives)
            self._count(name, candidates.valid)

        scores = candidates.scores.where(candidates.valid, -math.inf)
        found = Detections(scene.boxes(candidates.windows), scores)
        if self.regressions.gates:
            with timed(report, "update", device) if self.state.is_learning else nullcontext():
                self._learn(scene, scored, arrived, found, compactor.complete(device))
        return found

    def _count(self, step: str, marked: Tensor) -> None:
        if self.state.report:
            self.state.report.windows[step] = int(marked.sum())

    def _score(self, index: int, scene: Scene, candidates: _Candidates) -> _Candidates:
        stage = self.stages[index]
        if index == 0 and self.regressions.later and isinstance(stage, SharingStage):
            coefficients = self.regressions.later_coefficients()
            scores, responses = stage.score_and_project(scene, candidates.windows, coefficients)
            return candidates._replace(scores=scores, responses=responses)
        return candidates._replace(scores=stage.score(scene, candidates.windows))

    def _admit(
        self, index: int, scene: Scene, candidates: _Candidates, compactor: Compactor
    ) -> _Candidates:
        """The candidates that are worth a stage."""
        passes = candidates.valid
        count = self.settings.follow
        near = None
        if index and count and self.regressions.later:
            near = self.state.trail.near(scene.boxes(candidates.windows))

        def with_followers(before: Tensor, after: Tensor) -> Tensor:
            if near is None:
                return after
            return after | best_of_each(near & (before ^ after), candidates.scores, count)

        if index < len(self.regressions.gates):
            passes = with_followers(passes, self._gate(index, scene, candidates))
            self._count(f"gate {index + 1}", passes)
        if index == len(self.stages) - 1 and self.settings.setup in ("nms", "3reg"):
            passes = with_followers(passes, self._suppress(scene, candidates, passes))
            self._count("suppression", passes)
        if passes is candidates.valid:
            return candidates
        return candidates.keep(compactor, f"before stage {index + 1}", passes)

    def _gate(self, index: int, scene: Scene, candidates: _Candidates) -> Tensor:
        """Algorithm 2: which candidates are predicted to score well enough."""
        gate = self.regressions.gates[index]
        threshold = self.stages[index].gate_threshold
        if candidates.responses is None:
            predicted = scene.cheap_responses(gate.coefficients[:, 0]) + gate.intercept
            threshold -= self.settings.first_margin
            passes = first_gate(gate, predicted, threshold, self.settings.floor(len(predicted)))
            if self.settings.follow and self.regressions.later:
                passes |= scene.near(*self.state.trail.people)
            return passes
        predicted = self.regressions.predict(gate, candidates.responses)[:, 0]
        return later_gate(
            gate,
            predicted,
            threshold,
            self.settings.later_floor,
            scene.boxes(candidates.windows),
            candidates.scores,
            candidates.valid,
        )

    def _suppress(self, scene: Scene, candidates: _Candidates, passes: Tensor) -> Tensor:
        """Section 3.3.2: of the candidates that pass the last gate, those worth the last stage."""
        settings = self.settings
        regression = self.regressions.location
        boxes = scene.boxes(candidates.windows)
        if regression is None or candidates.responses is None:
            return nms_mask(boxes, candidates.scores, passes, settings.overlap)
        deltas = self.regressions.predict(regression, candidates.responses)
        boxes = location.corrected(boxes, deltas)
        predicted = self.regressions.predict(self.regressions.gates[-1], candidates.responses)[:, 0]
        certain = predicted >= self.threshold + settings.certainty
        ranks = predicted if settings.rules == "paper" else candidates.scores
        kept = location.thin_out(boxes, ranks, passes, certain, settings.overlap, settings.rounds)
        return kept.where(is_trained(regression, location.ENOUGH_PAIRS), passes)

    def _learn(
        self,
        scene: Scene,
        scored: list[_Candidates],
        arrived: _Candidates,
        found: Detections,
        complete: Tensor,
    ) -> None:
        """Algorithm 2's update, from what each stage `scored` and what `arrived` at the last gate."""
        people = found.scores.isfinite()
        if self.regressions.later:
            people &= found.scores >= min(self.stages[-1].gate_threshold, self.threshold)
            nms = self.suppression
            people = nms_mask(found.boxes, found.scores, people, nms.overlap, nms.over)
            self.state.trail.update(found, people, complete)
        if self.state.is_learning:
            for index in range(len(self.regressions.gates)):
                self._teach_gate(index, scene, scored[index], complete)
            teachers = people & (found.scores >= self.threshold)
            self._teach_location(scene, arrived, found.boxes, teachers, complete)
            self.regressions.count_update(complete)

    def _teach_gate(self, index: int, scene: Scene, scored: _Candidates, complete: Tensor) -> None:
        def samples(chosen: Tensor) -> tuple[Tensor, Tensor]:
            responses = scored.scores[chosen, None]
            if index:
                return scene.features(scored.windows[chosen]), responses
            # How far background lies below the threshold would otherwise take up the whole fit.
            middle = self.stages[0].gate_threshold
            responses = responses.clamp(middle - self.settings.clip, middle + self.settings.clip)
            return scene.cheap_features(scored.windows[chosen]), responses

        valid = scored.valid & complete & scored.scores.isfinite()
        gate = self.regressions.gates[index]
        self.regressions.learn(gate, scored.windows, valid, scored.scores, samples)

    def _teach_location(
        self, scene: Scene, arrived: _Candidates, found: Tensor, teachers: Tensor, complete: Tensor
    ) -> None:
        """Learn from windows as they were before suppression, after which few are still off centre."""
        if self.regressions.location is None or not len(found):
            return
        boxes = scene.boxes(arrived.windows)
        targets, matched = location.nearest_detections(boxes, found, teachers)

        def samples(chosen: Tensor) -> tuple[Tensor, Tensor]:
            deltas = location.BOX_CODER.encode(boxes[chosen], targets[chosen])
            return scene.features(arrived.windows[chosen]), deltas

        valid = arrived.valid & matched & complete
        self.regressions.learn(self.regressions.location, arrived.windows, valid, None, samples)
