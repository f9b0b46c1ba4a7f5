"""Finding the file that goes with a name, when folders, suffixes and letter case may differ."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ..errors import InputError
from .sources import MEDIA_SUFFIXES


class _Name(NamedTuple):
    endings: list[str]  # Longest first: `a/b/c.jpg` has `a_b_c`, `b_c` and `c`.
    suffix: str  # Of an image or a video.

    @classmethod
    def of(cls, name: str) -> _Name:
        name = unicodedata.normalize("NFC", name).casefold()  # macOS decomposes accents.
        stem, dot, suffix = name.rpartition(".")
        if dot + suffix not in MEDIA_SUFFIXES:
            stem = name
            suffix = ""
        parts = [part for part in re.split(r"[/\\]", stem) if part != "."] or [stem]
        return cls(["_".join(parts[start:]) for start in range(len(parts))], suffix)


class NameIndex[Value]:
    """Two paths match when one ends with the whole of the other, and `_` may stand for a `/`.

    So `left/7.png` finds `7.jpg`, `data/left/7.jpg` and `left_7.jpg`, but `7.png` never `left_7.jpg`.
    """

    def __init__(self, entries: Iterable[tuple[str, Value]]) -> None:
        self._whole: dict[str, list[tuple[_Name, Value]]] = defaultdict(list)
        self._endings: dict[str, list[tuple[_Name, Value]]] = defaultdict(list)
        for text, value in entries:
            name = _Name.of(text)
            self._whole[name.endings[0]].append((name, value))
            for ending in name.endings[1:]:
                self._endings[ending].append((name, value))

    def find(self, text: str) -> Value | None:
        """The value of the closest match, if there is one; a tie is an error."""
        whole, *shorter = _Name.of(text).endings
        levels = [self._whole.get(whole), self._endings.get(whole), *map(self._whole.get, shorter)]
        return self._best(text, next(filter(None, levels), []))

    def find_moved(self, text: str) -> Value | None:
        """The same file name in other folders, as many as possible of the nearest being the same."""
        levels = map(self._endings.get, _Name.of(text).endings)
        return self._best(text, next(filter(None, levels), []))

    def find_prefixed(self, text: str) -> Value | None:
        """The name after some word, as `set06/V003.seq` is in `HOG_set06_V003`."""
        ending = f"_{_Name.of(text).endings[0]}"
        keys = [key for key in self._whole if key.endswith(ending)]
        return self._best(text, [entry for key in keys for entry in self._whole[key]])

    @staticmethod
    def _best(text: str, matches: Sequence[tuple[_Name, Value]]) -> Value | None:
        name = _Name.of(text)
        matches = [
            entry for entry in matches if entry[0].endings[-1] == name.endings[-1]
        ] or matches
        matches = [entry for entry in matches if entry[0].suffix == name.suffix] or matches
        if len(matches) > 1:
            raise InputError(f"{text}: both {matches[0][1]} and {matches[1][1]} could belong to it")
        return matches[0][1] if matches else None
