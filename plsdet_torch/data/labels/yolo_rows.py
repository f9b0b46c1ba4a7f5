"""The rows of a YOLO label file: boxes, with or without ids or key points, or outlines."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ...errors import InputError
from ..frame_rows import FIELDS, OVERHANG, corners
from ..tables import Table

_BOX_ROW = 5  # A class, a centre and a size.
_ROTATED_ROW = 9  # A class and four corners.
_COCO_POSE_ROW = _BOX_ROW + 17 * 3
_MARGIN = 0.05  # Of the image, by which a key point may miss its box.
_FIELDS = FIELDS | {  # In this layout a plain x and y are the centre.
    "left": [name for name in FIELDS["left"] if name != "x"],
    "top": [name for name in FIELDS["top"] if name != "y"],
    "centre_x": [*FIELDS["centre_x"], "x"],
    "centre_y": [*FIELDS["centre_y"], "y"],
}

Row = Sequence[float]


class Box(NamedTuple):
    """A class's number, and a box in shares of the image."""

    kind: int
    left: float
    top: float
    width: float
    height: float


def read_rows(path: Path) -> list[Row]:
    """A file's rows, each starting with its class."""
    table = Table(path)
    if header := table.header(_FIELDS):
        if "class" not in header:
            raise InputError(f"{path}: the header names no class column")
        named = zip(table.numbers(header["class"]), corners(table, header), strict=True)
        return [
            [kind, (left + right) / 2, (top + bottom) / 2, right - left, bottom - top]
            for kind, (left, top, right, bottom) in named
        ]
    rows = [table.row(index) for index in range(len(table))]
    for index, row in enumerate(rows):
        if len(row) < _BOX_ROW:
            raise table.fault(index, f"{len(row)} columns, but {_BOX_ROW} are needed")
        if row[0] % 1 or row[0] < 0:
            raise table.fault(index, f"{row[0]:g} is not a class's number")
        if max(row[1:_BOX_ROW]) > OVERHANG:
            raise table.fault(index, "centres and sizes must be shares of the image, from 0 to 1")
    return list(rows)


def _holds_its_points(row: Row) -> bool:
    x, y, width, height = row[1:_BOX_ROW]
    points = zip(row[_BOX_ROW::2], row[_BOX_ROW + 1 :: 2], strict=True)
    return all(
        abs(across - x) <= width / 2 + _MARGIN and abs(down - y) <= height / 2 + _MARGIN
        for across, down in points
        if across or down  # A point that was not placed is at 0, 0.
    )


def are_key_points(rows: Sequence[Row]) -> bool:
    """Whether a whole set's rows are boxes with bare key points, which singly pass for outlines."""
    lengths = set(map(len, rows))
    if len(lengths) != 1 or len(rows) < 2 or min(lengths) <= _ROTATED_ROW or min(lengths) % 2 == 0:
        return False
    return all(map(_holds_its_points, rows))


def _starts_with_a_box(row: Row) -> bool:
    """After a box may come a score, an id, both, or key points that each end in a 0, 1 or 2."""
    more = row[_BOX_ROW:]
    if len(more) <= 1 or len(row) == _COCO_POSE_ROW:
        return True
    if len(more) == 2:
        return more[1] >= 1 and more[1] % 1 == 0
    marks = set(more[2::3])
    # An outline that touches the image's edge has 0s and 1s too, and an odd length.
    return len(more) % 3 < 2 and marks <= {0, 1, 2} and (2 in marks or len(row) % 2 == 0)


def box_of(row: Row, has_key_points: bool) -> Box:
    """A row's box, or the box around its outline."""
    if has_key_points or _starts_with_a_box(row):
        x, y, width, height = row[1:_BOX_ROW]
        return Box(int(row[0]), x - width / 2, y - height / 2, width, height)
    down = row[2::2]
    across = row[1::2][: len(down)]  # An id or a score may follow.
    left, top = min(across), min(down)
    return Box(int(row[0]), left, top, max(across) - left, max(down) - top)
