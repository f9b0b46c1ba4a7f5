"""The `plsdet` command: argument parsing and printing, and nothing else."""

import gc
import logging
import sys
from argparse import ArgumentParser
from collections.abc import Sequence
from importlib.metadata import version
from typing import NoReturn

import torch

from ..data.printing import printable, without_secrets
from ..errors import InputError, reason
from . import count, detect, evaluate, track, train
from .options import INTERRUPTED, UsageError, add_machine_options

_COMMANDS = {"track": track, "detect": detect, "count": count, "train": train, "evaluate": evaluate}


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        super().error(printable(message))  # It quotes arguments, which may hold a password.


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return "\n".join(map(printable, super().format(record).split("\n")))


def _parser() -> ArgumentParser:
    parser = _Parser("plsdet", description="Fast pedestrian detection.", allow_abbrev=False)
    parser.add_argument("--version", action="version", version=version("plsdet-torch"))
    commands = parser.add_subparsers(dest="command", required=True)
    for name, module in _COMMANDS.items():
        command = commands.add_parser(
            name, help=module.__doc__, description=module.__doc__, allow_abbrev=False
        )
        module.add_arguments(command)
        add_machine_options(command)
        command.set_defaults(run=module.run)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command. The status is 0 if all was done, 1 if some input failed, 2 for a wrong call."""
    if arguments is None:  # As the program itself, spare the collector all that torch has made.
        gc.freeze()
    parser = _parser()
    options, unknown = parser.parse_known_args(arguments)
    if unknown and "overrides" not in options:
        parser.error(f"unrecognized arguments: {' '.join(map(without_secrets, unknown))}")
    options.overrides = unknown
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter())
    logging.basicConfig(handlers=[handler])
    logging.getLogger("plsdet_torch").setLevel(logging.INFO)
    if options.threads:
        torch.set_num_threads(options.threads)
    try:
        return int(options.run(options))
    except (UsageError, InputError) as error:
        status = 2 if isinstance(error, UsageError) else 1
        message = str(error)
    except OSError as error:
        status = 1
        message = f"{error.filename or getattr(options, 'out', 'error')}: {reason(error)}"
    except KeyboardInterrupt:
        status = INTERRUPTED
        message = "interrupted"
    print(printable(f"plsdet {options.command}: {message}"), file=sys.stderr)
    return status
