"""A scene prior, for the ablation: how tall people are whose feet are on each row.

It does not pay, so the package has none.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import torch

from plsdet_torch.online.ring import RingRegression
from plsdet_torch.video.spans import SURE, Span

_CAPACITY = 256  # Sure boxes that are remembered.
_ENOUGH = 16  # Of them, for a first fit.
_LEAST_SPREAD = 0.06  # Of the log heights on one row: adults differ by this much.
_TOLERANCE = 2.0  # Spreads by which a box may be off, undoubted.
_DOUBT_PER_SPREAD = 2.0  # Evidence lost for each further one.
_MOST_DOUBT = 4.0


def _misfit(ring: RingRegression, rows: torch.Tensor, heights: torch.Tensor) -> torch.Tensor:
    return (heights / ring.predict(rows).clamp_min(1)).log()


def with_scene_prior(spans: Iterable[Span]) -> Iterator[Span]:
    """Mark down boxes that are off the line from foot row to height that earlier spans give."""
    ring = RingRegression(_CAPACITY, 1, 1, 1, torch.device("cpu"))
    for span in spans:
        boxes = torch.from_numpy(span.boxes)
        rows = boxes[:, 3:]
        heights = rows - boxes[:, 1:2]
        doubt = torch.zeros_like(rows)
        if ring.count >= _ENOUGH:
            ring.refit()
            known_rows, known_heights, present = ring.contents()
            known_rows = known_rows[present]
            spread = (
                _misfit(ring, known_rows, known_heights[present]).std().clamp_min(_LEAST_SPREAD)
            )
            # Little is known of rows far from those on which people have been.
            distance = (rows - known_rows.mean()) / (2 * known_rows.std().clamp_min(1))
            excess = _misfit(ring, rows, heights).abs() / (spread * (1 + distance**2).sqrt())
            doubt = (_DOUBT_PER_SPREAD * (excess - _TOLERANCE)).clamp(0, _MOST_DOUBT)
        sure = torch.from_numpy(span.evidence >= SURE)
        ring.add(rows[-_CAPACITY:], heights[-_CAPACITY:], sure[-_CAPACITY:])
        yield replace(span, evidence=span.evidence - doubt[:, 0].numpy())
