"""Follow people through videos, and give each an id."""

from argparse import ArgumentParser, Namespace

from ..batch import track_files
from .batch import add_batch_options, output_of, report, run_options
from .options import UsageError, load_detector


def add_arguments(parser: ArgumentParser) -> None:
    """Declare the command's options."""
    add_batch_options(parser)


def run(options: Namespace) -> int:
    """Track, and print the summary."""
    output = output_of(options)
    if options.online not in (None, "orig"):
        raise UsageError(f"--online {options.online} learns from frame to frame, so needs detect")
    detector = load_detector(options.model, options, options.threshold)
    return report(track_files(detector, options.sources, output, **run_options(options)), options)
