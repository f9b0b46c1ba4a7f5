"""The scene prior: how tall people are whose feet are on each row, learned from the video."""

import numpy as np
import torch
from numpy.typing import NDArray

from ..online.ring import RingRegression

_CAPACITY = 256  # Sure boxes that are remembered.
_ENOUGH = 16  # Of them, for a first fit. Later ones wait for half as many as the ring holds.
_LEAST_SPREAD = 0.06  # Of the log heights on one row: adults differ by this much.
_TOLERANCE = 2.0  # Spreads by which a box may be off, undoubted.
_DOUBT_PER_SPREAD = 2.0  # Evidence lost for each further one.
_MOST_DOUBT = 4.0


class ScenePrior:
    """On level ground, height is linear in the foot's row. A ring regression follows that line."""

    def __init__(self) -> None:
        self._regression: RingRegression | None = None
        self._waiting: list[NDArray] = []
        self._wanted = _ENOUGH
        self._slope = self._intercept = self._usual_row = self._row_spread = self._spread = 0.0

    def learn(self, boxes: NDArray) -> None:
        """Take in the boxes `(N, 4)` of people."""
        if not len(boxes):
            return
        self._waiting.append(boxes)
        self._wanted -= len(boxes)
        if self._wanted > 0:
            return
        people = torch.from_numpy(np.concatenate(self._waiting)[-_CAPACITY:])
        self._waiting.clear()
        ring = self._regression or RingRegression(_CAPACITY, 1, 1, 1, people.device)
        self._regression = ring
        ring.add(people[:, 3:], people[:, 3:] - people[:, 1:2], people[:, 3] > people[:, 1])
        ring.refit()
        rows, heights, present = (part.numpy() for part in ring.contents())
        rows = rows[present]
        self._wanted = max(len(rows) // 2, _ENOUGH)
        self._slope = float(ring.coefficients)
        self._intercept = float(ring.intercept)
        self._usual_row = float(rows.mean())
        self._row_spread = max(float(rows.std()), 1.0)
        self._spread = max(float(self._misfit(rows, heights[present]).std()), _LEAST_SPREAD)

    def _misfit(self, rows: NDArray, heights: NDArray) -> NDArray:
        return np.log(heights / np.maximum(self._slope * rows + self._intercept, 1))

    def doubt(self, boxes: NDArray) -> NDArray:
        """`(N,)`: the evidence that each box loses for being too tall or short for its row."""
        if self._regression is None:
            return np.zeros(len(boxes))
        rows = boxes[:, 3].astype(np.float64)
        # Little is known of rows far from those on which people have been.
        spread = self._spread * np.hypot(1, (rows - self._usual_row) / (2 * self._row_spread))
        excess = np.abs(self._misfit(rows, rows - boxes[:, 1])) / spread - _TOLERANCE
        return np.minimum(np.maximum(_DOUBT_PER_SPREAD * excess, 0), _MOST_DOUBT)
