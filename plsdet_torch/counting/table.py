"""The table of counts, as CSV for a spreadsheet."""

import csv
import re
from collections.abc import Mapping
from pathlib import Path

from ..data.printing import printable
from .counts import Counts, Plan

# What a spreadsheet or pandas may take for a formula, a number, a date, a truth value or no value.
_NOT_TEXT = re.compile(
    r"[\W\d]|(true|false|n/?a|nan|null|none|inf(inity)?)$"
    r"|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*[\W\d]+$",
    re.IGNORECASE,
)


def _as_text(name: str) -> str:
    """A video's name is a relative path, so `./` keeps it text and still names the same file."""
    name = printable(name)
    return f"./{name}" if _NOT_TEXT.match(name) else name


def write_table(path: Path, plan: Plan, videos: Mapping[str, Counts]) -> None:
    """A row for each video and interval."""
    with path.open("w", encoding="utf-8-sig", newline="") as file:  # Excel needs the mark.
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow(["video", *map(printable, plan.columns())])
        for name, counts in videos.items():
            text = _as_text(name)
            writer.writerows([text, *row.values()] for row in counts.intervals)
