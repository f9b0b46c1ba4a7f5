"""Text files, the values in them, and saying what is wrong with them."""

import json
import logging
import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..errors import InputError, reason
from ..files import refuse_special

FLAGS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
_NAMES_SHOWN = 10  # In a message; the rest are counted.
_EXPLAINED = ValueError, SyntaxError, OverflowError  # Their messages are about the content.
_UNEXPLAINED = LookupError, TypeError, AttributeError, RuntimeError  # Theirs are about Python.

log = logging.getLogger(__name__)


class Notes(list[str]):
    """What a reader left out or had to assume. Each note is logged too, unless `quiet`."""

    def __init__(self, quiet: bool = False) -> None:
        super().__init__()
        self._quiet = quiet

    def add(self, note: str) -> None:
        """Record a note, once."""
        if note not in self:
            self.append(note)
            if not self._quiet:
                log.warning("%s", note)


def listing(names: Iterable[object]) -> str:
    """The first few names, and how many more there are."""
    texts = list(map(str, names))
    more = f" and {len(texts) - _NAMES_SHOWN:,} more" if len(texts) > _NAMES_SHOWN else ""
    return ", ".join(texts[:_NAMES_SHOWN]) + more


def read_text(path: Path) -> str:
    """A file's text. Only ASCII matters in these formats, so other bytes need not decode."""
    try:
        refuse_special(path)
        return path.read_text("utf-8-sig", "replace")
    except OSError as error:
        raise InputError(f"{path}: {reason(error)}") from error


def as_number(value: object, name: str) -> float:
    """A field's finite value, whether it is written as a number or as text."""
    try:
        number = float(value) if isinstance(value, int | float | str) else math.nan
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise ValueError(f"{name} must be a number, not {_shown(value)}")
    return number


def as_flag(value: object, name: str) -> bool:
    """A field that says yes or no, as 1, `true` or `yes` does. An empty one says no."""
    text = "" if value is None else str(value).strip().lower()
    return bool(text and (FLAGS[text] if text in FLAGS else as_number(text, name)))


def _shown(value: object) -> str:
    return json.dumps(value, default=str)[:40]


def as_objects(content: object, key: str) -> list[dict[str, Any]]:
    """The list of objects under a key of a JSON object."""
    if not isinstance(content, dict):
        raise ValueError(f"expected an object with {key!r}, not {_shown(content)}")
    entries = content[key]
    if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
        raise ValueError(f"{key!r} must be a list of objects, not {_shown(entries)}")
    return entries


def as_box(value: object, name: str) -> list[float]:
    """A JSON list of four numbers."""
    if not isinstance(value, list) or len(value) != 4:
        raise ValueError(f"{name} must be four numbers, not {_shown(value)}")
    return [as_number(side, f"each side of {name}") for side in value]


@contextmanager
def malformed(path: Path, what: str, *others: type[Exception]) -> Iterator[None]:
    """Report a missing field or a wrong value, met while interpreting a file, as that file's fault."""
    explained: tuple[type[Exception], ...] = (*_EXPLAINED, *others)
    try:
        yield
    except InputError:
        raise
    except KeyError as error:
        raise InputError(f"{path}: not valid {what}: {error} is missing") from error
    except explained as error:
        raise InputError(f"{path}: not valid {what}: {reason(error)}") from error
    except _UNEXPLAINED as error:
        raise InputError(
            f"{path}: not valid {what}: a field is empty, or holds the wrong kind of value"
        ) from error
