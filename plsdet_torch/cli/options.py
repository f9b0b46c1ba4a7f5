"""Options that several commands share."""

import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from ..batch.sharding import Worker
from ..errors import InputError
from ..online import SETUPS
from ..runtime.detector import Detector
from ..runtime.loading import choose_device, load, shipped_models

INTERRUPTED = 130  # The exit status after Ctrl-C.
MODEL_HELP = f"a model file, or one of {', '.join(shipped_models())}"
_LEAST = 1e-6
_MOST = 1e6
_MOST_THREADS = 1024


class UsageError(Exception):
    """The call is wrong, as opposed to one of its inputs."""


@contextmanager
def usage() -> Iterator[None]:
    """Count bad values met within as a wrong call."""
    try:
        yield
    except InputError as error:
        raise UsageError(str(error)) from error


def natural(text: str) -> int:
    """An argument type: a whole number from 0."""
    if not text.isdecimal():
        raise ArgumentTypeError(f"{text!r} is not a whole number")
    return int(text)


def positive(text: str) -> int:
    """An argument type: a whole number from 1."""
    if not natural(text):
        raise ArgumentTypeError("must be at least 1")
    return int(text)


def above_zero(text: str) -> float:
    """An argument type: a rate or a duration."""
    if not _LEAST <= float(text) <= _MOST:
        raise ArgumentTypeError(f"must be at least {_LEAST:g} and at most {_MOST:,.0f}")
    return float(text)


def _threads(text: str) -> int:
    if positive(text) > _MOST_THREADS:
        raise ArgumentTypeError(f"{text} is past the limit of {_MOST_THREADS}")
    return int(text)


def add_machine_options(parser: ArgumentParser) -> None:
    """Add `--device` and `--threads`."""
    parser.add_argument("--device", help="cpu, cuda or cuda:N (default: CUDA if there is one)")
    parser.add_argument(
        "--threads", type=_threads, metavar="N", help="CPU cores to use (default: all)"
    )
    # Without this, argparse takes the value in `--threshold -inf` for an option.
    parser._negative_number_matcher = re.compile(r"-(inf|\.?\d)", re.IGNORECASE)


def add_search_options(parser: ArgumentParser, default_min_height: str) -> None:
    """Add the options that `load_detector` reads."""
    parser.add_argument(
        "--min-height",
        type=float,
        metavar="PX",
        help=f"the smallest person to search for (default: {default_min_height})",
    )
    parser.add_argument(
        "--max-height",
        type=float,
        metavar="PX",
        help="the tallest person to search for (default: any)",
    )
    parser.add_argument(
        "--online",
        choices=SETUPS,
        help="the online regressions on video, for a model with gates (default: 2reg)",
    )


def device_of(options: Namespace) -> torch.device:
    """The chosen device. Workers under `torchrun` take the machine's GPUs in turn."""
    with usage():
        name = options.device
        worker = Worker.from_environment()
        if name in (None, "cuda") and worker.count > 1 and torch.cuda.is_available():
            name = f"cuda:{worker.local_rank % torch.cuda.device_count()}"
        return choose_device(name)


def load_detector(model: str, options: Namespace, threshold: float | None) -> Detector:
    """A model, with the options' search limits."""
    detector = load(model, device=device_of(options))
    with usage():
        detector.online_settings(options.online)  # Refuses a set-up that the model cannot run.
        return detector.configure(
            min_height=options.min_height, max_height=options.max_height, threshold=threshold
        )
