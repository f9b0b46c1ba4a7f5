"""Laying a pyramid's levels out on one canvas."""

import math
from collections.abc import Sequence
from typing import NamedTuple

_WIDTHS_TRIED = 8


class Layout(NamedTuple):
    """The canvas's size, and each level's top left corner; pairs are (y, x)."""

    size: tuple[int, int]
    corners: list[tuple[int, int]]


class _Gap(NamedTuple):
    top: int
    left: int
    rows: int
    columns: int


def _fill(sizes: Sequence[tuple[int, int]], width: int) -> Layout:
    """Each level takes the highest gap that holds it, and leaves one beside it and one below."""
    gaps = [_Gap(0, 0, sum(rows for rows, _ in sizes), width)]
    corners = []
    bottom = right = 0
    for rows, columns in sizes:
        gap = min(gap for gap in gaps if rows <= gap.rows and columns <= gap.columns)
        gaps.remove(gap)
        gaps.append(_Gap(gap.top, gap.left + columns, rows, gap.columns - columns))
        gaps.append(_Gap(gap.top + rows, gap.left, gap.rows - rows, gap.columns))
        corners.append((gap.top, gap.left))
        bottom = max(bottom, gap.top + rows)
        right = max(right, gap.left + columns)
    return Layout((bottom, right), corners)


def pack(sizes: Sequence[tuple[int, int]], align: tuple[int, int]) -> Layout:
    """Place levels, largest first, with corners and the canvas at multiples of `align`."""
    rounded = [
        (-(-rows // align[0]) * align[0], -(-columns // align[1]) * align[1])
        for rows, columns in sizes
    ]
    widest = max(columns for _, columns in rounded)
    widths = [widest, *(widest + columns for _, columns in rounded[1:_WIDTHS_TRIED])]
    return min(
        (_fill(rounded, width) for width in widths), key=lambda layout: math.prod(layout.size)
    )
