"""The `plsdet` command: argument parsing and printing, and nothing else."""

import logging
import sys
from argparse import ArgumentParser
from collections.abc import Sequence
from importlib.metadata import version

import torch

from ..errors import InputError, reason
from . import detect, evaluate, train
from .options import UsageError, add_machine_options

_COMMANDS = {"detect": detect, "train": train, "evaluate": evaluate}
_INTERRUPTED = 130


def _parser() -> ArgumentParser:
    parser = ArgumentParser("plsdet", description="Fast pedestrian detection.", allow_abbrev=False)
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
    parser = _parser()
    options, unknown = parser.parse_known_args(arguments)
    if unknown and "overrides" not in options:
        parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    options.overrides = unknown
    logging.basicConfig(format="%(message)s")
    logging.getLogger("plsdet_torch").setLevel(logging.INFO)
    if options.threads:
        torch.set_num_threads(options.threads)
    try:
        return int(options.run(options))
    except (UsageError, InputError) as error:
        status, message = 2 if isinstance(error, UsageError) else 1, str(error)
    except OSError as error:
        status, message = (
            1,
            f"{error.filename or getattr(options, 'out', 'error')}: {reason(error)}",
        )
    except KeyboardInterrupt:
        status, message = _INTERRUPTED, "interrupted"
    print(f"plsdet {options.command}: {message}", file=sys.stderr)
    return status
