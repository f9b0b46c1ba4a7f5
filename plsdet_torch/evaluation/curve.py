"""Recall against false positives per image (FPPI), and the figures read from that curve."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

REFERENCE_FPPI = 10 ** np.linspace(-2, 0, 9)
_LEAST_MISS_RATE = 1e-10  # Keeps the logarithm finite.


class OperatingPoint(NamedTuple):
    """What one threshold gives."""

    precision: float
    recall: float
    f1: float
    fppi: float


@dataclass(frozen=True, eq=False)
class Curve:
    """Every counted detection of a data set, best first, and whether it is a hit."""

    scores: NDArray
    hits: NDArray
    people: int
    images: int

    @property
    def recall(self) -> NDArray:
        """After each detection."""
        return self.hits.cumsum() / self.people

    @cached_property
    def fppi(self) -> NDArray:
        """After each detection."""
        return (~self.hits).cumsum() / self.images

    @property
    def precision(self) -> NDArray:
        """After each detection."""
        return self.hits.cumsum() / np.arange(1, len(self.hits) + 1)

    @property
    def end(self) -> OperatingPoint:
        """With every detection accepted."""
        return self.at_threshold(-math.inf)

    def at_threshold(self, threshold: float) -> OperatingPoint:
        """With the detections that score at least `threshold`."""
        accepted = self.hits[self.scores >= threshold]
        hits = int(accepted.sum())
        return OperatingPoint(
            precision=hits / max(len(accepted), 1),
            recall=hits / self.people,
            f1=2 * hits / (len(accepted) + self.people),
            fppi=(len(accepted) - hits) / self.images,
        )

    @property
    def _envelope(self) -> NDArray:
        return np.maximum.accumulate(self.precision[::-1])[::-1]

    def precision_at(self, recall: NDArray) -> NDArray:
        """The best precision that comes with at least each recall; 0 past the curve's end."""
        return np.append(self._envelope, 0)[np.searchsorted(self.recall, recall)]

    def _accepted(self, fppi: float) -> int:
        return int(np.searchsorted(self.fppi, fppi, "right"))

    def recall_at(self, fppi: float) -> float:
        """Recall at the last point with no more than `fppi`, without interpolation."""
        return float(self.hits[: self._accepted(fppi)].sum() / self.people)

    def threshold_at(self, fppi: float) -> float:
        """The lowest float32 threshold that gives no more than `fppi`; -inf if every one does."""
        accepted = self._accepted(fppi)
        if accepted == len(self.scores):
            return -math.inf
        return float(np.nextafter(np.float32(self.scores[accepted]), np.float32(math.inf)))

    @property
    def log_average_miss_rate(self) -> float:
        """The geometric mean of the miss rates at nine FPPI from 0.01 to 1."""
        misses = np.array([1 - self.recall_at(fppi) for fppi in REFERENCE_FPPI])
        return float(np.exp(np.log(misses.clip(_LEAST_MISS_RATE)).mean()))

    @property
    def average_precision(self) -> float:
        """The area under the precision envelope, over all points, as in PASCAL VOC from 2010."""
        return float(self._envelope[self.hits].sum() / self.people)
