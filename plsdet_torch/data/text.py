"""Text files and the tables of numbers in them."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch
from torch import Tensor

from ..errors import InputError, reason

_FAULTS = (
    LookupError,
    TypeError,
    ValueError,
    AttributeError,
    SyntaxError,
    RuntimeError,
    OverflowError,
)


def read_text(path: Path) -> str:
    """A file's text. Only ASCII matters in these formats, so other bytes need not decode."""
    try:
        return path.read_text("utf-8-sig", "replace")
    except OSError as error:
        raise InputError(f"{path}: {reason(error)}") from error


def _number(field: str) -> float | None:
    try:
        return float(field.strip("\"' "))
    except ValueError:
        return None


def _fields(line: str) -> list[str]:
    """Split at the line's own separator, so that an empty cell or a decimal comma is noticed."""
    separator = next((mark for mark in ";\t|," if mark in line), None)
    return line.rstrip(";\t|, ").split(separator)


def read_table(path: Path, columns: int) -> Tensor:
    """Rows of at least `columns` numbers, all of one length, as float64.

    Blank rows, `#` comments, and a title or header above the first row of numbers are skipped.
    """
    rows: list[list[float | None]] = []
    skipped = False
    for number, line in enumerate(read_text(path).splitlines(), 1):
        if not re.search(r"[^\s,;|\"]", line) or line.lstrip().startswith("#"):
            continue
        fields = _fields(line)
        values = [_number(field) for field in fields]
        if not rows and values[0] is None and 2 * values.count(None) >= len(values):
            skipped = True
            continue
        for field, value in zip(fields, values, strict=True):
            if value is None or not math.isfinite(value):
                raise InputError(f"{path}: line {number}: {field.strip()[:40]!r} is not a number")
        if len(values) < columns:
            raise InputError(
                f"{path}: line {number}: {len(values)} columns, but {columns} are needed"
            )
        if rows and len(values) != len(rows[0]):
            raise InputError(
                f"{path}: line {number}: {len(values)} columns, after rows of {len(rows[0])}"
            )
        rows.append(values)
    if skipped and not rows:
        raise InputError(f"{path}: holds text but no rows of numbers; is it saved as UTF-8?")
    return (
        torch.tensor(rows, dtype=torch.float64)
        if rows
        else torch.empty(0, columns, dtype=torch.float64)
    )


@contextmanager
def malformed(path: Path, what: str, *others: type[Exception]) -> Iterator[None]:
    """Report a missing field or a wrong value, met while interpreting a file, as that file's fault."""
    faults: tuple[type[Exception], ...] = (*_FAULTS, *others)
    try:
        yield
    except InputError:
        raise
    except faults as error:
        detail = f"{error} is missing" if isinstance(error, KeyError) else reason(error)
        raise InputError(f"{path}: not valid {what}: {detail}") from error
