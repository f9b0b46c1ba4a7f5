"""Strict parsing of settings, which are frozen dataclasses, from recipes and model files."""

from argparse import SUPPRESS, ArgumentError
from collections.abc import Mapping, Sequence
from dataclasses import is_dataclass
from types import NoneType
from typing import Any, get_args, get_type_hints

from jsonargparse import ArgumentParser

from .errors import InputError, reason, require


def _parser(kind: type) -> ArgumentParser:
    parser = ArgumentParser(exit_on_error=False, add_help=False, allow_abbrev=False, usage=SUPPRESS)
    parser.add_class_arguments(kind)
    return parser


def require_within(settings: object, **limits: tuple[float, float]) -> None:
    """Refuse named settings that lie outside their closed ranges. One that is None is not checked."""
    for name, (least, most) in limits.items():
        value = getattr(settings, name)
        for one in value if isinstance(value, tuple) else [value]:
            is_within = one is None or least <= one <= most
            require(is_within, f"{name} must be from {least:,} to {most:,}, not {one}")


def describe_settings(kind: type) -> str:
    """Each setting's name, meaning and default, from the dataclasses' docstrings."""
    return _parser(kind).format_help()


def _refuse_loopholes(values: Mapping[str, Any], kind: type) -> None:
    """The parser would let any setting be empty, and take text for a group as a file to read."""
    hints = get_type_hints(kind)
    for name, value in dict(values).items():
        hint = hints.get(name, Any | None)  # The parser refuses an unknown name.
        require(value is not None or NoneType in get_args(hint), f"{name} needs a value")
        if isinstance(hint, type) and is_dataclass(hint):
            require(isinstance(value, Mapping), f"{name} must be a group of settings")
            _refuse_loopholes(value, hint)


def parse_settings[Settings](
    kind: type[Settings],
    values: Mapping[str, Any],
    overrides: Sequence[str] = (),
    *,
    origin: object,
) -> Settings:
    """Build `kind` from nested `values`, then from overrides such as `["--boosting.depth", "3"]`.

    An unknown name or a value of the wrong type or range is an error that begins with `origin`.
    """
    parser = _parser(kind)
    try:
        _refuse_loopholes(values, kind)
        parsed = parser.parse_args(list(overrides), parser.parse_object(dict(values)))
        _refuse_loopholes(parsed.as_dict(), kind)
        return kind(**parser.instantiate(parsed))
    except (ArgumentError, TypeError, ValueError) as error:
        raise InputError(f"{origin}: {reason(error)}") from error
