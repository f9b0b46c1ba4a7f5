"""Laying a pyramid's levels out on one canvas."""

import math
from collections.abc import Sequence
from typing import NamedTuple

_WIDTHS_TRIED = 8


class Layout(NamedTuple):
    """The canvas's size, and each piece's top left corner; pairs are (y, x)."""

    size: tuple[int, int]
    corners: list[tuple[int, int]]


def _shelve(sizes: Sequence[tuple[int, int]], width: int) -> Layout:
    shelves: list[list[int]] = []  # Each one's top, height and used width.
    corners = []
    for rows, columns in sizes:
        shelf = next((own for own in shelves if rows <= own[1] and own[2] + columns <= width), None)
        if shelf is None:
            shelves.append(shelf := [sum(own[1] for own in shelves), rows, 0])
        corners.append((shelf[0], shelf[2]))
        shelf[2] += columns
    return Layout((sum(shelf[1] for shelf in shelves), max(shelf[2] for shelf in shelves)), corners)


def pack(sizes: Sequence[tuple[int, int]], align: tuple[int, int]) -> Layout:
    """Put pieces, largest first, on shelves, with corners and the canvas at multiples of `align`."""
    rounded = [
        (-(-rows // align[0]) * align[0], -(-columns // align[1]) * align[1])
        for rows, columns in sizes
    ]
    widest = max(columns for _, columns in rounded)
    widths = [widest, *(widest + columns for _, columns in rounded[1:_WIDTHS_TRIED])]
    return min(
        (_shelve(rounded, width) for width in widths), key=lambda layout: math.prod(layout.size)
    )
