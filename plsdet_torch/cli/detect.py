"""Find people in images and videos."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ..batch import STATUSES, Output, detect_files
from ..data.frames import ALL_FRAMES
from ..data.results import FORMATS
from .options import MODEL_HELP, UsageError, add_search_options, load_detector, natural, positive


def add_arguments(parser: ArgumentParser) -> None:
    """Declare the command's options."""
    add = parser.add_argument
    add(
        "sources",
        nargs="+",
        metavar="SOURCE",
        help="an image, a video, a folder, a MOT sequence, a pattern or a .txt list",
    )
    add("--out", type=Path, required=True, metavar="DIR", help="where results go; a rerun resumes")
    add("--model", default="default", metavar="NAME|FILE", help=MODEL_HELP)
    add("--format", choices=list(FORMATS), default="jsonl", help="of the results (default: jsonl)")
    add("--draw", action="store_true", help="also write images or videos with the boxes drawn on")
    add_search_options(parser, "the model's, which is 50 in shipped ones")
    add(
        "--threshold",
        type=float,
        metavar="SCORE",
        help="the lowest score to report; -inf for all (default: the model's)",
    )
    add("--start", type=natural, default=0, metavar="N", help="the first frame, counted from 0")
    add(
        "--stop",
        type=positive,
        default=ALL_FRAMES.stop,
        metavar="N",
        help="the frame before which to stop",
    )
    add("--stride", type=positive, default=1, metavar="N", help="detect in every Nth frame")
    add(
        "--sequence",
        action="store_true",
        help="treat each folder of images as the frames of one video",
    )
    add(
        "--logdir",
        type=Path,
        metavar="DIR",
        help="log speed, counts and sample frames for TensorBoard",
    )
    add("--json", action="store_true", help="print the summary as JSON on standard output")


def run(options: Namespace) -> int:
    """Detect, and print the summary."""
    if options.start >= options.stop:
        raise UsageError("--stop must be greater than --start")
    frames = range(options.start, min(options.stop, ALL_FRAMES.stop), options.stride)
    summary = detect_files(
        load_detector(options.model, options, options.threshold),
        options.sources,
        Output(options.out, options.format, frames, options.draw),
        online=options.online,
        as_sequences=options.sequence,
        logdir=options.logdir,
    )
    if summary is None:
        return 0
    totals = summary.totals()
    counts = ", ".join(f"{totals[status]} {status}" for status in STATUSES if totals[status])
    line = (
        f"{counts or 'nothing to do'}: {totals['detections']} boxes in {totals['frames']} frames, "
        f"{totals['seconds']} s ({totals['frames_per_second']} frames/s); results in {options.out}"
    )
    print(summary.to_json() if options.json else line)
    return 1 if summary.problems else 0
