"""The options and the report of the commands that run over files: `detect` and `track`."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from ..batch import OUTPUT_FORMATS, STATUSES, Output, RunOptions, Summary
from ..data.frames import ALL_FRAMES
from ..data.live import TIMEOUT
from ..data.printing import printable
from .options import (
    INTERRUPTED,
    MODEL_HELP,
    UsageError,
    above_zero,
    add_search_options,
    natural,
    positive,
)

_NAMED = 3  # Files that a note names; the summary has all.


def add_batch_options(parser: ArgumentParser) -> None:
    """Add the options that `output_of`, `run_options` and `report` read."""
    add = parser.add_argument
    add(
        "sources",
        nargs="+",
        metavar="SOURCE",
        help="an image, a video, a folder, a MOT sequence, a pattern or a .txt list; "
        "or live: a URL, a named pipe, or - for standard input",
    )
    add("--out", type=Path, required=True, metavar="DIR", help="where results go; a rerun resumes")
    add("--model", default="default", metavar="NAME|FILE", help=MODEL_HELP)
    add("--format", choices=OUTPUT_FORMATS, default="jsonl", help="of the results (default: jsonl)")
    add("--draw", action="store_true", help="also write images or videos with the boxes drawn on")
    add("--crops", action="store_true", help="also write a picture of each person in each frame")
    add(
        "--labels",
        type=Path,
        metavar="FILE",
        help="COCO labels whose image ids --format coco is to use (default: any beside the images)",
    )
    add_search_options(parser, "the model's: 50, and 60 for pls")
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
    add("--stride", type=positive, default=1, metavar="N", help="use every Nth frame")
    add(
        "--sequence",
        action="store_true",
        help="treat each folder of images as the frames of one video",
    )
    add(
        "--fps",
        type=above_zero,
        metavar="RATE",
        help="frames a second, for videos and sequences that have no times",
    )
    add(
        "--timeout",
        type=above_zero,
        default=TIMEOUT,
        metavar="SECONDS",
        help=f"after which a silent live source is given up (default: {TIMEOUT:g})",
    )
    add(
        "--logdir",
        type=Path,
        metavar="DIR",
        help="log speed, counts and sample frames for TensorBoard",
    )
    add("--json", action="store_true", help="print the summary as JSON on standard output")


def output_of(options: Namespace) -> Output:
    """What to write."""
    if options.start >= options.stop:
        raise UsageError("--stop must be greater than --start")
    if max(options.start, options.stride) >= ALL_FRAMES.stop:
        raise UsageError(f"--start and --stride must be below {ALL_FRAMES.stop}")
    if options.labels and options.format != "coco":
        raise UsageError("--labels gives image ids to COCO results, so it needs --format coco")
    if options.labels and not options.labels.is_file():
        raise UsageError(f"--labels {options.labels}: no such file")
    frames = range(options.start, min(options.stop, ALL_FRAMES.stop), options.stride)
    return Output(options.out, options.format, frames, options.draw, options.crops, options.labels)


def run_options(options: Namespace) -> RunOptions:
    """How to read and what to log."""
    return RunOptions(
        as_sequences=options.sequence,
        logdir=options.logdir,
        model_name=options.model,
        fps=options.fps,
        timeout=options.timeout,
    )


def _note(title: str, names: list[str]) -> None:
    if names:
        more = f" and {len(names) - _NAMED} more, listed in the summary" * (len(names) > _NAMED)
        print(printable(f"{title}: {', '.join(names[:_NAMED])}{more}"), file=sys.stderr)


def report(summary: Summary | None, options: Namespace) -> int:
    """Print how a run went, and give its exit status."""
    if summary is None:
        return 0
    _note(f"earlier files are kept in {options.out}", summary.replaced)
    totals = summary.totals()
    counts = [f"{totals[status]} {status}" for status in STATUSES if totals[status]]
    if summary.unread:
        counts.append(f"{len(summary.unread)} not read (listed in the summary)")
    skipped = f" ({totals['frames_skipped']} more skipped)" * bool(totals["frames_skipped"])
    line = (
        f"{', '.join(counts) or 'nothing to do'}: "
        f"{totals['detections']} boxes in {totals['frames']} frames{skipped}, "
        f"{totals['seconds']} s ({totals['frames_per_second']} frames/s); results in {options.out}"
    )
    print(summary.to_json() if options.json else printable(line))
    if summary.interrupted:
        return INTERRUPTED
    return 1 if summary.problems else 0
