"""Score models, or result files, against labels."""

import json
import math
from argparse import ArgumentParser, Namespace
from collections.abc import Mapping
from pathlib import Path
from typing import Any, get_args

from ..data.labels import Dataset, Split, Unlisted, read_dataset, with_ignored
from ..data.printing import printable
from ..data.results import find_results, paired, searched_part
from ..data.text import Notes
from ..evaluation import PROTOCOLS, Protocol, detect_labelled
from ..evaluation.report import QUOTED_FPPI, Report, log_reports, save_pictures
from .options import MODEL_HELP, UsageError, add_search_options, load_detector, positive

_SEVERAL: dict[str, Any] = {"nargs": "+", "action": "extend", "default": []}


def add_label_options(parser: ArgumentParser, split: Split) -> None:
    """Add `--split`, `--classes` and `--unlisted`, which are `read_dataset`'s arguments."""
    add = parser.add_argument
    add(
        "--split",
        choices=get_args(Split),
        default=split,
        help=f"which part of the data, if it has several (default: {split})",
    )
    add(
        "--classes",
        metavar="NAME",
        help="the classes that are people, by name or number (default: person, pedestrian, human)",
        **_SEVERAL,
    )
    add(
        "--unlisted",
        choices=get_args(Unlisted),
        help="whether frames with no MOT row or YOLO file hold nobody, or were not labelled "
        "(default: as the labels suggest)",
    )


def add_arguments(parser: ArgumentParser) -> None:
    """Declare the command's options."""
    add = parser.add_argument
    add(
        "--data", type=Path, required=True, metavar="DIR", help="labels, in any layout that is read"
    )
    add("--model", metavar="NAME|FILE", help=f"one or more: {MODEL_HELP}", **_SEVERAL)
    add(
        "--results",
        metavar="DIR",
        help="one or more folders of result files; no images are needed",
        **_SEVERAL,
    )
    add_label_options(parser, "test")
    add(
        "--unlisted-results",
        choices=get_args(Unlisted),
        help="whether a bare table's frames with no rows were searched in vain, or those outside "
        "its first and last and off its step were not searched (default: as the rows suggest)",
    )
    add(
        "--protocol",
        choices=list(PROTOCOLS),
        metavar="NAME",
        help=f"{', '.join(PROTOCOLS)} (default: by the data's layout)",
    )
    add(
        "--people-from",
        type=positive,
        metavar="PX",
        help="count people from this height, and detections from 0.8 of it (default: the protocol's)",
    )
    add("--ignore", type=Path, metavar="FILE|DIR", help="a table of more regions to ignore")
    add_search_options(parser, "--people-from, 100 under inria, else the model's")
    add(
        "--out",
        type=Path,
        metavar="DIR",
        help="save the curves, and mistakes.png for the first detector",
    )
    add("--logdir", type=Path, metavar="DIR", help="log a TensorBoard run for each detector")
    add("--json", action="store_true", help="print the figures as one JSON object")


def _reports(
    options: Namespace, dataset: Dataset, protocol: Protocol, notes: Notes
) -> dict[str, Report]:
    """Every detector on the same frames. All are opened first, so that a bad one wastes no work."""
    if options.min_height is None:
        options.min_height = protocol.search_from
    detectors = {name: load_detector(name, options, -math.inf) for name in options.model}
    runs = {
        name: find_results(dataset, Path(name), notes, options.unlisted_results)
        for name in options.results
    }
    dataset = searched_part(dataset, list(runs.values()), notes)
    reports = {}
    for name, detector in detectors.items():
        frames = list(detect_labelled(detector, dataset.clips, options.online))
        reports[name] = Report(dataset, protocol, frames, notes)
    for name, run in runs.items():
        cut = max((part.threshold for part in run if part.threshold is not None), default=None)
        report = Report(dataset, protocol, list(paired(dataset, run)), notes, cut)
        report.note_early_end(name)
        reports[f"{name}/" if name in reports else name] = report
    return reports


def print_table(titles: list[str], rows: Mapping[str, list[str]]) -> None:
    """Print columns of figures, with each row's name after them."""
    print("".join(f"{title:>10}" for title in titles))
    for name, cells in rows.items():
        print("".join(f"{cell:>10}" for cell in cells), "", printable(name))


def _print(reports: Mapping[str, Report], protocol: str) -> None:
    first = next(iter(reports.values())).curve
    print(f"{first.people} people in {first.images} images, protocol {protocol}; recall by FPPI")
    rows = {}
    for name, report in reports.items():
        curve = report.curve
        values = curve.log_average_miss_rate, curve.average_precision
        rows[name] = [f"{value:.2%}" for value in (*values, *map(curve.recall_at, QUOTED_FPPI))]
    print_table(["miss rate", "AP50", *(f"at {fppi:g}" for fppi in QUOTED_FPPI)], rows)
    tracked = {
        name: [*(f"{value:.2%}" for value in scores[:3]), *map(str, scores[3:])]
        for name, report in reports.items()
        if (scores := report.identity)
    }
    if tracked:
        print_table(["IDF1", "HOTA", "MOTA", "switches", "ids", "labelled"], tracked)


def run(options: Namespace) -> int:
    """Evaluate, and print the figures."""
    if not options.model and not options.results:
        raise UsageError("give --model or --results")
    search = options.min_height, options.max_height, options.online
    if not options.model and any(value is not None for value in search):
        raise UsageError(
            "--min-height, --max-height and --online set a model's search, so they need --model"
        )
    dataset = read_dataset(options.data, options.split, options.classes, options.unlisted)
    if options.ignore:
        dataset = with_ignored(dataset, options.ignore)
    protocol_name = options.protocol or dataset.protocol
    protocol = PROTOCOLS[protocol_name]
    if options.people_from:
        protocol = protocol.from_height(options.people_from)
    notes = Notes()
    reports = _reports(options, dataset, protocol, notes)
    figures = {name: report.figures() for name, report in reports.items()}
    first = next(iter(reports))
    curve = reports[first].curve
    shared = {"protocol": protocol_name, "people": curve.people, "images": curve.images}
    if options.json:
        each = {"detectors": figures} if len(figures) > 1 else {}
        print(json.dumps(figures[first] | shared | {"notes": [*dataset.notes, *notes]} | each))
    else:
        _print(reports, protocol_name)
    if options.out:
        save_pictures(reports, options.out)
    if options.logdir:
        log_reports(
            reports, options.logdir, {"data": options.data, "split": options.split} | shared
        )
    return 0
