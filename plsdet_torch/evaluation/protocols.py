"""Protocols: which people must be found, and which detections are counted."""

import math
from dataclasses import dataclass, replace

import torch

from ..boxes import Detections, with_aspect
from ..data.labels import Labels

_HEIGHT_SLACK = 1.25  # The Caltech benchmark's.


@dataclass(frozen=True)
class Protocol:
    """Rules applied before matching. Truth that fails one is ignored, not removed.

    Args:
        heights: People count from the first height up to, but not including, the second.
        visibility: People count whose visible share lies in this closed range.
        bounds: People count only if they lie wholly inside this `xyxy` box.
        height_slack: Detections are dropped outside `heights` widened by this factor; None keeps all.
        aspect: Counted people and detections are given this width for their height; None keeps widths.
        overlap: The least overlap of a match.
        search_from: The `min_height` at which the protocol's figures are quoted, if it has one.
    """

    heights: tuple[float, float] = (0, math.inf)
    visibility: tuple[float, float] = (-math.inf, math.inf)
    bounds: tuple[float, float, float, float] = (-math.inf, -math.inf, math.inf, math.inf)
    height_slack: float | None = None
    aspect: float | None = 0.41
    overlap: float = 0.5
    search_from: float | None = None

    def from_height(self, height: float) -> Protocol:
        """The same rules for a search from `height`: smaller people and detections do not count."""
        heights = height, self.heights[1]
        return replace(self, heights=heights, height_slack=_HEIGHT_SLACK, search_from=height)

    def _for_pixels(self, aspect: float) -> Protocol:
        """The rules, which are about the picture as it is shown, in stored pixels of that shape."""
        if aspect == 1:
            return self
        least, most = (height * min(aspect, 1) for height in self.heights)
        return replace(self, heights=(least, most), aspect=self.aspect and self.aspect / aspect)

    def applied(self, labels: Labels, found: Detections) -> tuple[Labels, Detections]:
        """One frame's truth and detections, as they are matched."""
        rules = self._for_pixels(labels.pixel_aspect)
        return rules.truth(labels), rules.detections(found)

    def truth(self, labels: Labels) -> Labels:
        """The labels as they are matched."""
        boxes = labels.boxes
        bounds = boxes.new_tensor(self.bounds)
        counted = (
            ~labels.ignore
            & (labels.heights >= self.heights[0])
            & (labels.heights < self.heights[1])
        )
        counted &= (labels.visibility >= self.visibility[0]) & (
            labels.visibility <= self.visibility[1]
        )
        counted &= ((boxes[:, :2] >= bounds[:2]) & (boxes[:, 2:] <= bounds[2:])).all(1)
        if self.aspect:
            boxes = torch.where(counted[:, None], with_aspect(boxes, self.aspect), boxes)
        return replace(labels, boxes=boxes, ignore=~counted)

    def detections(self, found: Detections) -> Detections:
        """The detections as they are matched: on the CPU, in float64, best first."""
        boxes = found.boxes.cpu().double()
        scores = found.scores.cpu().double()
        found = Detections(with_aspect(boxes, self.aspect) if self.aspect else boxes, scores)
        if slack := self.height_slack:
            height = boxes[:, 3] - boxes[:, 1]
            found = found[(height >= self.heights[0] / slack) & (height < self.heights[1] * slack)]
        return found.best_first()


# The benchmark's 5..635 and 5..475 are in one-based pixels.
_CALTECH = Protocol(bounds=(4, 4, 634, 474), height_slack=_HEIGHT_SLACK)
_UNOCCLUDED = replace(_CALTECH, visibility=(1, math.inf))

PROTOCOLS = {
    "inria": Protocol(search_from=100),
    "mot": Protocol(heights=(50, math.inf)),
    "plain": Protocol(aspect=None),
    "citypersons": Protocol(
        heights=(50, math.inf), visibility=(0.65, math.inf), height_slack=_HEIGHT_SLACK
    ),
    "caltech-reasonable": replace(_CALTECH, heights=(50, math.inf), visibility=(0.65, math.inf)),
    "caltech-all": replace(_CALTECH, heights=(20, math.inf), visibility=(0.2, math.inf)),
    "caltech-large": replace(_UNOCCLUDED, heights=(100, math.inf)),
    "caltech-near": replace(_UNOCCLUDED, heights=(80, math.inf)),
    "caltech-medium": replace(_UNOCCLUDED, heights=(30, 80)),
    "caltech-far": replace(_UNOCCLUDED, heights=(20, 30)),
    "caltech-partial": replace(
        _CALTECH, heights=(50, math.inf), visibility=(0.65, math.nextafter(1, 0))
    ),
    "caltech-heavy": replace(_CALTECH, heights=(50, math.inf), visibility=(0.2, 0.65)),
}
