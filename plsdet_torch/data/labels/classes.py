"""Which of a data set's classes are people: the one place that decides, for every layout."""

import re
from collections import Counter
from collections.abc import Iterable
from enum import Enum
from functools import cache
from pathlib import Path
from typing import NamedTuple

from ...errors import InputError
from ..text import Notes, listing, read_text


class Role(Enum):
    """What a class's boxes are to a detector of people."""

    PERSON = "people"
    IGNORED = "ignored"
    BACKGROUND = "background"


@cache
def _plain(name: str) -> str:
    """`Person_sitting` and `person sitting` are one name; Caltech's `person?` is not `person`."""
    return re.sub(r"[\s_'\"-]", "", name).casefold()


_PEOPLE = frozenset({"person", "pedestrian", "human"})
# Neither people to find nor background, in Caltech, CityPersons, KITTI, MOTChallenge and VisDrone.
_LOOKALIKES = frozenset(
    map(
        _plain,
        (
            *("people", "person?", "person-fa", "ignore"),
            *("ignore region", "rider", "sitting person", "other person", "people group"),
            *("cyclist", "person sitting", "don't care"),
            *("person on vehicle", "static person", "distractor", "reflection", "crowd"),
            *("ignored", "ignored region", "ignored regions"),
        ),
    )
)


class Class(NamedTuple):
    """A class by its name, its number, or both. `role` is the layout's own word on it, if any."""

    name: str | None
    number: int | str | None = None
    role: Role | None = None

    def __str__(self) -> str:
        if self.name is None or self.number is None:
            return str(self.number if self.name is None else self.name)
        return f"{self.name} ({self.number})"


class Classes:
    """The role of each class that is met. `wanted` names or numbers those that are people."""

    def __init__(self, wanted: Iterable[str | int] = ()) -> None:
        self.wanted = [str(name) for name in ([wanted] if isinstance(wanted, str) else wanted)]
        self._wanted = set(map(_plain, self.wanted))
        self._boxes: Counter[Class] = Counter()

    @staticmethod
    def _spellings(kind: Class) -> set[str]:
        return {_plain(str(part)) for part in (kind.name, kind.number) if part is not None}

    def role(self, kind: Class, boxes: int = 1) -> Role:
        """A class's role. It is remembered, with its number of boxes, for `report`."""
        self._boxes[kind] += boxes
        if self._wanted and self._wanted & self._spellings(kind):
            return Role.PERSON
        name = _plain(kind.name or "")
        usual = Role.IGNORED if name in _LOOKALIKES else Role.BACKGROUND
        usual = kind.role or (Role.PERSON if name in _PEOPLE else usual)
        # People who were not asked for are still no background.
        return Role.IGNORED if self._wanted and usual is Role.PERSON else usual

    def roles(self) -> dict[Class, Role]:
        """Every class that was met."""
        return {kind: self.role(kind, 0) for kind in list(self._boxes)}

    def report(self, place: Path, notes: Notes) -> None:
        """Refuse labels in which no class is people, and say which classes are taken for background."""
        roles = self.roles()
        commonest = [kind for kind, _ in self._boxes.most_common()]
        met = {spelling for kind in roles for spelling in self._spellings(kind)}
        absent = [name for name in self.wanted if _plain(name) not in met]
        if roles and Role.PERSON not in roles.values():
            asked = " or ".join(self.wanted) or "person, pedestrian or human"
            raise InputError(
                f"{place}: no class is named {asked}. Its classes are: {listing(commonest)}. "
                "Name those that are people with --classes"
            )
        if absent:
            notes.add(f"{place}: has no class {listing(absent)}")
        others = [
            kind for kind in commonest if roles[kind] is Role.BACKGROUND and self._boxes[kind]
        ]
        if others:
            notes.add(
                f"{place}: these classes are taken for background, unless --classes names them: "
                f"{listing(others)}"
            )


def read_class_list(path: Path, first: int) -> dict[int, str]:
    """A name on each line, numbered from `first`. Blank lines take no number."""
    names = filter(None, map(str.strip, read_text(path).splitlines()))
    return dict(enumerate(names, first))
