"""Searching a very large image in tiles, so that memory does not grow with it."""

import math
from itertools import product
from typing import NamedTuple

import torch

from ..boxes import Detections

_SPAN = 4  # Tiles are searched for people up to this many times the smallest height.
_CONTEXT = 0.75  # Of the tallest such person: what a tile needs around a person's centre.


class Tile(NamedTuple):
    """A part of an image, the heights to search it for, and the `xyxy` region whose people are its own."""

    rows: slice
    columns: slice
    heights: tuple[float, float]
    core: tuple[float, float, float, float]

    def claim(self, found: Detections) -> Detections:
        """Its detections in the whole image's pixels, less those that belong to a neighbour."""
        boxes = found.boxes + found.boxes.new_tensor([self.columns.start, self.rows.start] * 2)
        centres = (boxes[:, :2] + boxes[:, 2:]) / 2
        core = boxes.new_tensor(self.core)
        return Detections(boxes, found.scores)[
            torch.all((centres >= core[:2]) & (centres < core[2:]), 1)
        ]


def _spans(length: int, side: float, overlap: int) -> list[tuple[slice, float, float]]:
    """Equal stretches of an axis, each with the limits of its core."""
    count = math.ceil(length / side)
    edges = [length * part // count for part in range(count + 1)]
    limits = [-math.inf, *edges[1:-1], math.inf]
    return [
        (
            slice(max(edges[part] - overlap, 0), min(edges[part + 1] + overlap, length)),
            limits[part],
            limits[part + 1],
        )
        for part in range(count)
    ]


def tiles(
    size: tuple[int, int], heights: tuple[float, float], person: float, budget: float
) -> list[Tile]:
    """Tiles of about `budget` pixels or fewer, once scaled so that their smallest person is `person` tall."""
    least, greatest = heights
    side = math.sqrt(budget) * least / person
    if size[0] * size[1] <= side * side:
        everywhere = -math.inf, -math.inf, math.inf, math.inf
        return [Tile(slice(0, size[0]), slice(0, size[1]), heights, everywhere)]
    tallest = min(least * _SPAN, greatest)
    overlap = math.ceil(tallest * _CONTEXT)
    spans = (_spans(length, max(side - 2 * overlap, overlap), overlap) for length in size)
    small = [
        Tile(rows, columns, (least, tallest), (left, top, right, bottom))
        for (rows, top, bottom), (columns, left, right) in product(*spans)
    ]
    return small + (tiles(size, (tallest, greatest), person, budget) if tallest < greatest else [])
