"""Find people in images and videos."""

from argparse import ArgumentParser, Namespace

from ..batch import detect_files
from .batch import add_batch_options, output_of, report, run_options
from .options import UsageError, load_detector, positive


def add_arguments(parser: ArgumentParser) -> None:
    """Declare the command's options."""
    add_batch_options(parser)
    parser.add_argument(
        "--pick",
        type=positive,
        metavar="N",
        help="with --format yolo: write only the N frames that are most worth correcting",
    )


def run(options: Namespace) -> int:
    """Detect, and print the summary."""
    output = output_of(options)
    if options.pick and options.format != "yolo":
        raise UsageError("--pick chooses frames to label, so it needs --format yolo")
    detector = load_detector(options.model, options, options.threshold)
    summary = detect_files(
        detector,
        options.sources,
        output,
        online=options.online,
        pick=options.pick,
        **run_options(options),
    )
    return report(summary, options)
