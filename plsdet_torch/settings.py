"""Strict parsing of settings, which are frozen dataclasses, from recipes and model files."""

from argparse import SUPPRESS, ArgumentError
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from jsonargparse import ArgumentParser, Namespace

from .errors import InputError, reason, require

Settings = TypeVar("Settings")


def _parser(kind: type) -> ArgumentParser:
    parser = ArgumentParser(exit_on_error=False, add_help=False, allow_abbrev=False, usage=SUPPRESS)
    parser.add_class_arguments(kind)
    return parser


def describe_settings(kind: type) -> str:
    """Each setting's name, meaning and default, from the dataclasses' docstrings."""
    return _parser(kind).format_help()


def _refuse_loopholes(values: Mapping[str, Any], defaults: Namespace) -> None:
    """The parser would let any setting be empty, and take text for a group as a file to read."""
    for name, value in dict(values).items():
        default = defaults.get(str(name))
        require(value is not None or default is None, f"{name} needs a value")
        if isinstance(default, Namespace):
            require(isinstance(value, Mapping), f"{name} must be a group of settings")
            _refuse_loopholes(value, default)


def parse_settings(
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
        _refuse_loopholes(values, parser.get_defaults())
        parsed = parser.parse_args(list(overrides), parser.parse_object(dict(values)))
        _refuse_loopholes(parsed.as_dict(), parser.get_defaults())
        return kind(**parser.instantiate(parsed))
    except (ArgumentError, TypeError, ValueError) as error:
        raise InputError(f"{origin}: {reason(error)}") from error
