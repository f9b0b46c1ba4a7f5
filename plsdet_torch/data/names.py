"""Finding the file that goes with a name, when folders, suffixes and letter case may differ."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Generic, TypeVar

from ..errors import InputError
from .sources import MEDIA_SUFFIXES

Value = TypeVar("Value")


def _split(name: str) -> tuple[tuple[str, ...], str]:
    """A name's words from last to first, and its image or video suffix."""
    name = name.casefold()
    stem, dot, suffix = name.rpartition(".")
    stem, suffix = (stem, suffix) if dot + suffix in MEDIA_SUFFIXES else (name, "")
    return tuple(reversed(re.split(r"[/\\_]", stem))), suffix


class NameIndex(Generic[Value]):
    """Two names match when one ends with the other, counting `/` and `_` alike between words.

    So `set06/V003.seq` finds `HOG/set06/V003` and `HOG_set06_V003`, and `left/7.png` finds `7.jpg`.
    """

    def __init__(self, entries: Iterable[tuple[str, Value]]) -> None:
        self._whole: dict[tuple[str, ...], list[tuple[str, Value]]] = defaultdict(list)
        self._endings: dict[tuple[str, ...], list[tuple[str, Value]]] = defaultdict(list)
        for entry in entries:
            words, _ = _split(entry[0])
            self._whole[words].append(entry)
            for length in range(1, len(words)):
                self._endings[words[:length]].append(entry)

    def find(self, name: str) -> Value | None:
        """The value of the closest match, if there is one; a tie is an error."""
        words, suffix = _split(name)
        file_words = len(_split(re.split(r"[/\\]", name)[-1])[0])
        shorter = (
            self._whole.get(words[:length]) for length in range(len(words) - 1, file_words - 1, -1)
        )
        matches = (
            self._whole.get(words) or self._endings.get(words) or next(filter(None, shorter), [])
        )
        for closer in (
            lambda other: len(_split(re.split(r"[/\\]", other)[-1])[0]) == file_words,
            lambda other: _split(other)[1] == suffix,
        ):
            matches = [entry for entry in matches if closer(entry[0])] or matches
        if len(matches) > 1:
            raise InputError(f"{name}: both {matches[0][1]} and {matches[1][1]} could belong to it")
        return matches[0][1] if matches else None
