"""Laying a pyramid's levels out on one canvas."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

_WIDTHS_TRIED = 8


class Layout(NamedTuple):
    """The canvas's size, and each level's top left corner; pairs are (y, x)."""

    size: tuple[int, int]
    corners: list[tuple[int, int]]


@dataclass
class _Shelf:
    top: int
    height: int
    used: int = 0  # Of its width.


def _shelve(sizes: Sequence[tuple[int, int]], width: int) -> Layout:
    shelves: list[_Shelf] = []
    corners = []
    bottom = 0
    for rows, columns in sizes:
        for shelf in shelves:
            if rows <= shelf.height and shelf.used + columns <= width:
                break
        else:
            shelf = _Shelf(bottom, rows)
            shelves.append(shelf)
            bottom += rows
        corners.append((shelf.top, shelf.used))
        shelf.used += columns
    return Layout((bottom, max(shelf.used for shelf in shelves)), corners)


def pack(sizes: Sequence[tuple[int, int]], align: tuple[int, int]) -> Layout:
    """Put levels, largest first, on shelves, with corners and the canvas at multiples of `align`."""
    rounded = [
        (-(-rows // align[0]) * align[0], -(-columns // align[1]) * align[1])
        for rows, columns in sizes
    ]
    widest = max(columns for _, columns in rounded)
    widths = [widest, *(widest + columns for _, columns in rounded[1:_WIDTHS_TRIED])]
    return min(
        (_shelve(rounded, width) for width in widths), key=lambda layout: math.prod(layout.size)
    )
