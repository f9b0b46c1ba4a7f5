"""Score models, or result files, against labels."""

import json
import math
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from PIL import Image

from ..boxes import Detections
from ..data.labels import Dataset, Labels, read_dataset
from ..data.results import pair_results
from ..evaluation import PROTOCOLS, Curve, detect_labelled, evaluate
from ..evaluation.plots import curve_figure, mistake_sheet
from ..files import replacing
from .options import MODEL_HELP, UsageError, add_search_options, load_detector

_FPPI = 0.01, 0.1, 1.0, 1.5


def add_arguments(parser: ArgumentParser) -> None:
    """Declare the command's options."""
    add = parser.add_argument
    several: dict[str, Any] = {"nargs": "+", "action": "extend", "default": []}
    add(
        "--data", type=Path, required=True, metavar="DIR", help="labels, in any layout that is read"
    )
    add("--model", metavar="NAME|FILE", help=f"one or more: {MODEL_HELP}", **several)
    add(
        "--results",
        metavar="DIR",
        help="one or more folders of result files; no images are needed",
        **several,
    )
    add(
        "--protocol",
        choices=list(PROTOCOLS),
        metavar="NAME",
        help=f"{', '.join(PROTOCOLS)} (default: by the data's layout)",
    )
    add_search_options(parser, "100 under inria, else the model's")
    add(
        "--out",
        type=Path,
        metavar="DIR",
        help="save curve.png, and mistakes.png for the first detector",
    )
    add("--json", action="store_true", help="print the figures as one JSON object")


def _figures(curve: Curve) -> dict[str, Any]:
    return {
        "log_average_miss_rate": curve.log_average_miss_rate,
        "recall_at_fppi": {f"{fppi:g}": curve.recall_at(fppi) for fppi in _FPPI},
        "ap50": curve.average_precision,
    }


def _print(curves: dict[str, Curve], protocol: str, as_json: bool) -> None:
    first = next(iter(curves.values()))
    if as_json:
        shared = {"protocol": protocol, "people": first.people, "images": first.images}
        each = {"detectors": {name: _figures(curve) for name, curve in curves.items()}}
        print(json.dumps(_figures(first) | shared | (each if len(curves) > 1 else {})))
        return
    print(f"{first.people} people in {first.images} images, protocol {protocol}; recall by FPPI")
    print(
        "".join(
            f"{title:>10}" for title in ("miss rate", "AP50", *(f"at {fppi:g}" for fppi in _FPPI))
        )
    )
    for name, curve in curves.items():
        values = curve.log_average_miss_rate, curve.average_precision, *map(curve.recall_at, _FPPI)
        print("".join(f"{value:10.2%}" for value in values), "", name)


def _sources(
    options: Namespace, dataset: Dataset
) -> dict[str, Iterator[tuple[Labels, Detections]]]:
    """Each detector's frames, not yet computed, so that a bad model is found before any work."""
    if not options.model and any(
        value is not None for value in (options.min_height, options.max_height, options.online)
    ):
        raise UsageError(
            "--min-height, --max-height and --online set a model's search, so they need --model"
        )
    if options.min_height is None:
        options.min_height = PROTOCOLS[options.protocol].search_from
    models = {
        name: detect_labelled(
            load_detector(name, options, -math.inf), dataset.clips, options.online
        )
        for name in options.model
    }
    return models | {
        f"{name}/" if name in models else name: pair_results(dataset, Path(name))
        for name in options.results
    }


def run(options: Namespace) -> int:
    """Evaluate, and print the figures."""
    if not options.model and not options.results:
        raise UsageError("give --model or --results")
    dataset = read_dataset(options.data)
    options.protocol = options.protocol or dataset.protocol
    protocol = PROTOCOLS[options.protocol]
    frames = {name: list(own) for name, own in _sources(options, dataset).items()}
    curves = {name: evaluate(own, protocol) for name, own in frames.items()}
    _print(curves, options.protocol, options.json)
    if options.out:
        with replacing(options.out / "curve.png") as draft:
            curve_figure(curves).savefig(draft, dpi=150)
        if all(clip.source.files[0].is_file() for clip in dataset.clips):
            sheet = mistake_sheet(dataset.clips, next(iter(frames.values())), protocol)
            with replacing(options.out / "mistakes.png") as draft:
                Image.fromarray(sheet.permute(1, 2, 0).numpy()).save(draft)
    return 0
