"""The one reader of tables, however a program or a spreadsheet saved them."""

import csv
import math
import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ..errors import InputError
from .text import FLAGS, listing, read_text

_PADDING = ";\t|, "
_CONTENT = re.compile(r'[^\s,;|"]')
# `#REF!`, `#N/A` and the like are cells that a spreadsheet lost, not comments.
_LOST_CELL = re.compile(r'\s*"?#(?:[^\s,;|]*[!?]|N/?[ADV]|#+(?=[,;|\t]))"?(?:[,;|\t]|$| +[-\d#])')
_COMMENT = re.compile(r'\s*"?#')
_NUMBERS_BETWEEN_BLANKS = re.compile(r"\s*(?:-?\d+(?:,\d+)?(?: +|$)){4,}")
_DECIMAL_COMMA = re.compile(r"[-+]?\d*,\d+(?:[eE][-+]?\d+)?")
_THOUSANDS = re.compile(r"-?[1-9]\d{0,2},\d{3}")
_USUAL_UNIT = (
    r"[(\[](?!\s*(?:[mµμun]s|milli|micro|nano|min|h)).*[)\]]"  # Any but other times than seconds.
)
_PREFIX = re.compile("^(?:bbox|box|bb|detection|det|pred)")  # As in `bbox_x1` and `det_score`.
_BOX_CELLS = 4  # Every table holds boxes, so a row has this many numbers and a header these names.


def _separator(line: str) -> str | None:
    """None stands for blanks."""
    mark = next((mark for mark in ";\t|," if mark in line), None)
    return None if mark == "," and _NUMBERS_BETWEEN_BLANKS.fullmatch(line) else mark


def _cells(line: str) -> list[str]:
    separator = _separator(line)
    if separator and '"' in line and len(line) < csv.field_size_limit():
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    else:
        cells = line.split(separator)
    cells = [cell.strip().strip("\"'") for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _number(cell: str) -> float:
    """NaN for a cell that holds none."""
    try:
        return float(cell)
    except ValueError:
        cell = cell.replace("\N{MINUS SIGN}", "-")
    if _DECIMAL_COMMA.fullmatch(cell) or re.fullmatch(r"-[\d]+\.?\d*", cell):
        return float(cell.replace(",", "."))
    return FLAGS.get(cell.lower(), math.nan)


def _numbers_the_columns(cells: Sequence[str]) -> bool:
    """Whether it is the header that pandas gives to columns without names."""
    names = cells[1:] if cells and not cells[0] else cells
    return len(names) > _BOX_CELLS and list(names) == list(map(str, range(len(names))))


def _is_row(line: str) -> bool:
    """Whether a line is the first of the data, sound or not, as opposed to a title or a header."""
    cells = _cells(line)
    if _LOST_CELL.match(line):
        return True
    if not cells or _COMMENT.match(line) or _numbers_the_columns(cells):
        return False
    numeric = [not math.isnan(_number(cell)) for cell in cells]
    starts_as_one = numeric[0] and (2 * sum(numeric) > len(cells) or _separator(line) is not None)
    return sum(numeric) >= _BOX_CELLS or all(numeric) or (starts_as_one and len(cells) > _BOX_CELLS)


def first_row(faulty: NDArray) -> int | None:
    """Where a column of faults first has one."""
    return int(faulty.argmax()) if faulty.any() else None


def _plain(name: str) -> str:
    """A column's name without punctuation or capitals, and without a unit that is ours anyway."""
    return re.sub(rf"{_USUAL_UNIT}|[\W_]", "", name.casefold())


class Table:
    """The rows of a text file, below any title and header and without blank rows or `#` comments."""

    def __init__(self, path: Path) -> None:
        self.path = path
        text = read_text(path)
        if "\0" in text:
            raise InputError(f"{path}: not UTF-8 text; save it as that")
        lines = [line.rstrip(_PADDING) for line in text.splitlines()]
        filled = [index for index, line in enumerate(lines) if _CONTENT.search(line)]
        start = next((at for at, index in enumerate(filled) if _is_row(lines[index])), len(filled))
        self._above = [lines[index] for index in filled[:start]]
        repeated = set(self._above)  # Files that were joined repeat their header.
        self._indices = [
            index
            for index in filled[start:]
            if (line := lines[index]) not in repeated
            and ("#" not in line or not _COMMENT.match(line) or _LOST_CELL.match(line))
        ]
        self._rows = [lines[index] for index in self._indices]
        last = _cells(self._above[-1]) if self._above else []
        self._first_column = int(_numbers_the_columns(last) and not last[0])  # After an index.

    def __len__(self) -> int:
        return len(self._rows)

    def fault(self, row: int, problem: str) -> InputError:
        """The error for something wrong in a row."""
        return InputError(f"{self.path}: line {self._indices[row] + 1}: {problem}")

    def cells(self, row: int) -> list[str]:
        """One row's text, up to its last cell that is not empty."""
        return _cells(self._rows[row])[self._first_column :]

    def _not_a_number(self, row: int, column: int) -> InputError:
        cell = "".join(self.cells(row)[column : column + 1])
        what = f"{cell[:40]!r} is not a number" if cell else f"column {column + 1} is empty"
        return self.fault(row, what)

    def row(self, row: int) -> list[float]:
        """One row of numbers, for a table whose rows differ in length."""
        values = list(map(_number, self.cells(row)))
        for column, value in enumerate(values):
            if not math.isfinite(value):
                raise self._not_a_number(row, column)
        return values

    @cached_property
    def _values(self) -> tuple[NDArray, NDArray]:
        """Every cell, NaN where it holds no number, and each row's length."""
        if not self._rows:
            return np.empty((0, 0)), np.empty(0, int)
        try:  # Ten times as fast, for the usual table of nothing but numbers.
            separator = _separator(self._rows[0])
            values = np.loadtxt(self._rows, delimiter=separator, comments=None, ndmin=2)
            values = values[:, self._first_column :]
            return values, np.full(len(values), values.shape[1])
        except ValueError:
            rows = [self.cells(row) for row in range(len(self))]
        self._check_commas(rows)
        lengths = np.array(list(map(len, rows)))
        values = np.full((len(rows), lengths.max()), math.nan)
        for row, cells in enumerate(rows):
            values[row, : len(cells)] = list(map(_number, cells))
        return values, lengths

    def _check_commas(self, rows: list[list[str]]) -> None:
        """A comma is a decimal mark only if some number shows that it does not mark thousands."""
        first = None
        for row, cells in enumerate(rows):
            for cell in cells:
                if "," in cell and _DECIMAL_COMMA.fullmatch(cell):
                    if not _THOUSANDS.fullmatch(cell):
                        return
                    first = first or (row, cell)
        if first:
            raise self.fault(
                first[0], f"the comma in {first[1]!r} may mark decimals or thousands; remove it"
            )

    def width(self) -> int:
        """The length of the rows, which in a table with no header must all be equal."""
        lengths = self._values[1]
        if (row := first_row(lengths != lengths[:1])) is not None:
            raise self.fault(row, f"{lengths[row]} columns, after rows of {lengths[0]}")
        return self._values[0].shape[1]

    def numbers(self, column: int) -> NDArray:
        """A column of finite numbers, as float64."""
        values = self._column(column)
        if (row := first_row(~np.isfinite(values))) is not None:
            raise self._not_a_number(row, column)
        return values

    def _column(self, column: int) -> NDArray:
        values = self._values[0]
        return values[:, column] if column < values.shape[1] else np.full(len(self), math.nan)

    def has_numbers(self, column: int) -> bool:
        """Whether any cell of a column is a number."""
        return bool(np.isfinite(self._column(column)).any())

    def texts(self, column: int) -> list[str]:
        """A column as it is written."""
        return ["".join(self.cells(row)[column : column + 1]) for row in range(len(self))]

    def header(self, vocabulary: Mapping[str, Sequence[str]]) -> dict[str, int] | None:
        """The column of each field that the header names; None if the table has no header.

        `vocabulary` gives each field's names, the surest first, in lower case and without punctuation.
        """
        known = {name for names in vocabulary.values() for name in names}
        for line in reversed(self._above):
            names = [_plain(cell) for cell in _cells(line.lstrip("#% "))]
            names = [name if name in known else _PREFIX.sub("", name) for name in names]
            if len(known.intersection(names)) >= _BOX_CELLS:
                names = self._aligned(names)
                return {
                    field: names.index(present[0])
                    for field, spellings in vocabulary.items()
                    if (present := [name for name in spellings if name in names])
                }
        self._check_titles(vocabulary)
        return None

    def _aligned(self, names: list[str]) -> list[str]:
        """A name for each column. R and pandas may leave out that of the rows' own numbers."""
        values, lengths = self._values
        shortest = lengths.min() if len(self) else 0
        is_numbered = shortest == len(names) + 1 and (np.diff(values[:, 0]) == 1).all()
        if is_numbered and values[0, 0] == 0:
            return ["", *names]
        # Rows counted from 1 may as well be frames, and a row longer than the rest may hold a
        # decimal comma between commas.
        longest = len(names) if is_numbered and values[0, 0] == 1 else max(len(names), shortest)
        if (row := first_row(lengths > longest)) is not None:
            raise self.fault(row, f"{lengths[row]} columns, but the header names {len(names)}")
        return names

    def _check_titles(self, vocabulary: Mapping[str, Sequence[str]]) -> None:
        """Refuse text above the rows that cannot be passed over as a title."""
        titles = [line for line in self._above if not _COMMENT.match(line)]
        if titles and not self._rows:
            raise InputError(
                f"{self.path}: holds text but no rows of numbers; is it saved as UTF-8?"
            )
        cells = _cells(titles[-1]) if titles and _separator(titles[-1]) else []
        if cells and len(cells) == len(self.cells(0)) and not _numbers_the_columns(cells):
            raise InputError(
                f"{self.path}: the header ({listing(cells)}) does not say where the boxes are; "
                f"name the columns from: {', '.join(vocabulary)}"
            )
