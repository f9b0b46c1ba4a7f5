"""Score a model, or result files, against labels."""

import json
from argparse import ArgumentParser, Namespace
from pathlib import Path

from ..data.labels import read_dataset
from ..data.results import pair_results
from ..evaluation import PROTOCOLS, detect_labelled, evaluate
from .options import MODEL_HELP, UsageError, add_search_options, load_detector

_FPPI = 0.01, 0.1, 1.0, 1.5


def add_arguments(parser: ArgumentParser) -> None:
    """Declare the command's options."""
    add = parser.add_argument
    add(
        "--data", type=Path, required=True, metavar="DIR", help="labels, in any layout that is read"
    )
    scored = parser.add_mutually_exclusive_group(required=True)
    scored.add_argument("--model", metavar="NAME|FILE", help=MODEL_HELP)
    scored.add_argument(
        "--results", type=Path, metavar="DIR", help="result files; no images are needed"
    )
    add(
        "--protocol",
        choices=list(PROTOCOLS),
        metavar="NAME",
        help=f"{', '.join(PROTOCOLS)} (default: by the data's layout)",
    )
    add_search_options(parser, "100 under inria, else the model's")
    add("--json", action="store_true", help="print the figures as one JSON object")


def run(options: Namespace) -> int:
    """Evaluate, and print the figures."""
    dataset = read_dataset(options.data)
    name = options.protocol or dataset.protocol
    protocol = PROTOCOLS[name]
    if options.model:
        options.min_height = (
            protocol.search_from if options.min_height is None else options.min_height
        )
        frames = detect_labelled(load_detector(options), dataset.clips)
    elif options.min_height is None and options.max_height is None:
        frames = pair_results(dataset, options.results)
    else:
        raise UsageError(
            "--min-height and --max-height limit a model's search, so they need --model"
        )
    curve = evaluate(frames, protocol)
    recalls = {f"{fppi:g}": curve.recall_at(fppi) for fppi in _FPPI}
    if options.json:
        figures = {
            "log_average_miss_rate": curve.log_average_miss_rate,
            "recall_at_fppi": recalls,
            "ap50": curve.average_precision,
            "protocol": name,
            "people": curve.people,
            "images": curve.images,
        }
        print(json.dumps(figures))
        return 0
    print(f"{curve.people} people in {curve.images} images, protocol {name}")
    print(f"{'log-average miss rate':24}{curve.log_average_miss_rate:8.2%}")
    print(f"{'AP50':24}{curve.average_precision:8.2%}")
    for fppi, recall in recalls.items():
        print(f"{f'recall at {fppi} FPPI':24}{recall:8.2%}")
    return 0
