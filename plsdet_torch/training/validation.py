"""Scoring a detector on the held-out frames, and charting the result."""

import copy
import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..data.labels import Labels
from ..errors import InputError
from ..evaluation import Curve, Protocol, evaluate
from ..evaluation.scoring import NobodyCountsError
from ..feeding import detect_frames
from ..logger import Logger
from ..runtime.detector import Detector
from .loading import FrameLoader
from .split import Part, count_frames

QUOTED_FPPI = 0.1  # Where recall is quoted, if the recipe sets no other rate.
_REACH = -0.1, 0, 0.1, 0.7  # In heights of the part.
_EVERYWHERE = torch.tensor([[-1e9, -1e9, 1e9, 1e9]])


class Score(NamedTuple):
    """A model's curve on the held-out frames, and its own threshold."""

    curve: Curve
    threshold: float

    @property
    def f1(self) -> float:
        """At its own threshold."""
        return self.curve.at_threshold(self.threshold).f1

    def is_as_good_as(self, other: Score) -> bool:
        """Both as a curve and at their own thresholds."""
        misses_no_more = self.curve.log_average_miss_rate <= other.curve.log_average_miss_rate
        return misses_no_more and self.f1 >= other.f1

    def figures(self, fppi: float | None) -> dict[str, float]:
        """By their names in `metrics.json`."""
        curve = self.curve
        # With no threshold the lowest score stands for it, as JSON has no infinity.
        threshold = self.threshold if math.isfinite(self.threshold) else curve.scores.min(initial=0)
        return {
            "log_average_miss_rate": curve.log_average_miss_rate,
            "ap50": curve.average_precision,
            "recall_at_fppi": curve.recall_at(QUOTED_FPPI if fppi is None else fppi),
            "threshold": float(threshold),
            **curve.at_threshold(self.threshold)._asdict(),
            "people": curve.people,
        }


def choose_threshold(curve: Curve, fppi: float | None) -> float:
    """The lowest that gives no more than `fppi`. With None, the middle of the range with the best F1."""
    if fppi is not None:
        return curve.threshold_at(fppi)
    if not len(curve.scores):
        return -math.inf
    f1 = curve.hits.cumsum() / (np.arange(1, len(curve.hits) + 1) + curve.people)
    last = int(f1.argmax())
    return float(curve.scores[last : last + 2].mean())


def _reach(labels: Labels) -> Tensor:
    """Where the whole bodies may be of the ignored people of whom a part is boxed."""
    parts = labels.boxes[labels.ignore & labels.is_truncated]
    return parts + (parts[:, 3:] - parts[:, 1:2]) * parts.new_tensor(_REACH)


def validate(
    detector: Detector,
    held_out: Part,
    loader: FrameLoader,
    threshold: float = -math.inf,
    overlap: float = 0.5,
) -> Curve:
    """A detector's curve, searching as it does by default, over the people tall enough for that."""
    min_height = detector.settings.min_height
    searching = copy.copy(detector).configure(min_height=min_height, threshold=threshold)
    frames = (
        (
            frame,
            labels.ignoring(_EVERYWHERE if clip.source in held_out.incomplete else _reach(labels)),
        )
        for frame, labels, clip in loader.frames(held_out.backgrounds + held_out.clips)
    )
    pairs = ((labels, found) for _, labels, found in detect_frames(searching, frames))
    try:
        curve = evaluate(pairs, Protocol(heights=(min_height, math.inf), overlap=overlap))
    except NobodyCountsError as error:
        raise InputError(
            f"nobody in the held-out frames is {min_height:g} px tall; lower detector.min_height"
        ) from error
    return replace(curve, images=count_frames(held_out.complete))


def log_curve(logger: Logger, curve: Curve, step: int) -> None:
    """A point on the charts of the miss rate and of AP, and the precision-recall curve."""
    figures = {"miss_rate": curve.log_average_miss_rate, "ap50": curve.average_precision}
    logger.scalars("validation", figures, step)
    logger.precision_recall("validation/precision_recall", curve.hits, curve.people, step)
