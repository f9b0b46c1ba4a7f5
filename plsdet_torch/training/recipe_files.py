"""Reading recipes from YAML files, which may extend each other, and from the command line."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import is_dataclass
from difflib import get_close_matches
from os import PathLike
from pathlib import Path
from typing import Any, Literal, get_args, get_origin, get_type_hints

import yaml

from ..data.text import read_text
from ..errors import InputError, reason
from ..settings import describe_settings, parse_settings
from .recipe import KINDS, Recipe

# Names that release 0.1 had for a setting or for a group.
_FORMER_NAMES = {
    "batch": "batch_size",
    "calibration": "cascade",
    "fitting": "optimiser",
    "least_presence": "min_objectness",
    "most_views": "most_samples",
    "passes": "epochs",
    "random_views": "random_samples",
    "views": "per_person",
}


class _StrictLoader(yaml.SafeLoader):
    """YAML lets the last of a repeated key win, which would drop settings without a word."""

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        lines: dict[str, int] = {}
        for key, _ in node.value:
            line = key.start_mark.line + 1
            if isinstance(key, yaml.ScalarNode):
                if key.value in lines:
                    raise ValueError(
                        f"{key.value} is given twice, on lines {lines[key.value]} and {line}"
                    )
                lines[key.value] = line
        return node


def _types(kind: type, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, hint in get_type_hints(kind).items():
        yield prefix + name, hint
        if isinstance(hint, type) and is_dataclass(hint):
            yield from _types(hint, f"{prefix}{name}.")


class _Schema:
    """The settings and groups of one kind of recipe, by their dotted names."""

    def __init__(self, kind: type[Recipe]) -> None:
        self._types = dict(_types(kind))

    def name(self, given: str) -> str:
        """A setting's present name."""
        if given in self._types:
            return given
        return ".".join(_FORMER_NAMES.get(word, word) for word in given.split("."))

    def value(self, name: str, given: Any) -> Any:
        """One of a setting's choices is meant whatever its letter case."""
        hint = self._types.get(name)
        is_choice = get_origin(hint) is Literal and str(given).lower() in get_args(hint)
        return given.lower() if is_choice and isinstance(given, str) else given

    def _entries(self, values: Mapping[Any, Any], prefix: str) -> Iterator[tuple[str, Any]]:
        for key, value in values.items():
            name = self.name(f"{prefix}{key}")
            if name not in self._types:
                hint = "".join(
                    f"; did you mean {near}?"
                    for near in get_close_matches(name.lower(), self._types, 1)
                )
                raise ValueError(f"{prefix}{key} is not a setting of this kind of recipe{hint}")
            if not is_dataclass(self._types[name]):
                yield name, self.value(name, value)
            elif isinstance(value, Mapping):
                yield from self._entries(value, f"{name}.")
            else:
                raise ValueError(f"{name} must be a group of settings")

    def flattened(self, values: Mapping[Any, Any], path: Path) -> dict[str, Any]:
        """A file's settings by their dotted names."""
        flat: dict[str, Any] = {}
        try:
            for name, value in self._entries(values, ""):
                if name in flat:
                    raise ValueError(f"{name} is given twice")
                flat[name] = value
        except ValueError as error:
            raise InputError(f"{path}: {error}") from error
        return flat

    def arguments(self, overrides: Sequence[str]) -> Iterator[str]:
        """`--name value` and `--name=value`, with present names and choices."""
        name = ""
        for word in overrides:
            if word.startswith("--"):
                given, equals, value = word[2:].partition("=")
                name = self.name(given)
                yield f"--{name}{equals}{self.value(name, value)}"
            else:
                yield self.value(name, word)


def _nested(flat: Mapping[str, Any]) -> dict[str, Any]:
    nested: dict[str, Any] = {}
    for dotted, value in flat.items():
        *groups, name = dotted.split(".")
        place = nested
        for group in groups:
            place = place.setdefault(group, {})
        place[name] = value
    return nested


def shipped_recipes() -> dict[str, Path]:
    """The recipes in `configs/`, which a wheel holds inside the package and a checkout beside it."""
    package = Path(__file__).parents[1]
    folder = package / "configs" if (package / "configs").is_dir() else package.parent / "configs"
    return {path.stem: path for path in sorted(folder.glob("*.yaml"))}


def _locate(config: str | PathLike[str], folder: Path) -> Path:
    shipped = shipped_recipes()
    path = shipped[config] if isinstance(config, str) and config in shipped else folder / config
    if not path.exists():
        path = shipped.get(str(config).lower(), path)
    if not path.is_file():
        raise InputError(f"{path}: no such recipe; the shipped recipes are {', '.join(shipped)}")
    return path


def _read(path: Path) -> dict[Any, Any]:
    text = read_text(path)
    try:
        values = yaml.load(text, _StrictLoader)
    except (yaml.YAMLError, RecursionError) as error:
        cause = reason(error).replace('in "<unicode string>", ', "on ")
        raise InputError(f"{path}: not valid YAML: {cause}") from error
    except ValueError as error:
        raise InputError(f"{path}: {error}") from error
    if not isinstance(values, dict):
        raise InputError(f"{path}: a recipe must be a mapping of settings")
    return values


def _lineage(path: Path) -> dict[Path, dict[Any, Any]]:
    """A recipe's settings, then those of the one that it extends, and so on."""
    files: dict[Path, dict[Any, Any]] = {}
    while not any(path.samefile(earlier) for earlier in files):
        files[path] = _read(path)
        if "extends" not in files[path]:
            return files
        parent = files[path].pop("extends")
        if not isinstance(parent, str):
            raise InputError(f"{path}: extends must name one recipe")
        path = _locate(parent, path.parent)
    raise InputError(f"{path}: extends itself")


def load_recipe(config: str | PathLike[str], overrides: Sequence[str] = ()) -> Recipe:
    """Read a shipped recipe by name, or a YAML file; `overrides` are as on the command line."""
    path = _locate(config, Path())
    files = _lineage(path)
    kind = next((values["kind"] for values in files.values() if "kind" in values), "channel")
    if not isinstance(kind, str) or kind.lower() not in KINDS:
        raise InputError(f"{path}: kind must be one of {', '.join(KINDS)}")
    schema = _Schema(KINDS[kind.lower()])
    flat: dict[str, Any] = {}
    for file, values in reversed(files.items()):
        flat |= schema.flattened(values, file)
    arguments = list(schema.arguments(overrides))
    return parse_settings(KINDS[kind.lower()], _nested(flat), arguments, origin=path)


def settings_help() -> str:
    """An explanation of every setting that a recipe can hold."""
    return "\n".join(
        f"Recipes of kind {name}\n\n{describe_settings(kind)}" for name, kind in KINDS.items()
    )
