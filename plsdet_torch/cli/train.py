"""Train a detector on labelled images."""

import json
from argparse import Action, ArgumentParser, Namespace
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..data.labels import read_dataset
from ..data.printing import printable
from .evaluate import add_label_options, print_table
from .options import device_of, usage

_SHARES = {
    "miss rate": "log_average_miss_rate",
    "AP50": "ap50",
    "precision": "precision",
    "recall": "recall",
    "F1": "f1",
}


class _ListSettings(Action):
    def __call__(self, parser: ArgumentParser, *_: object) -> None:
        from ..training.recipe_files import settings_help

        print(settings_help())
        parser.exit()


def add_arguments(parser: ArgumentParser) -> None:
    """Declare the command's options."""
    parser.epilog = (
        "Any setting of the recipe can be overridden, as in --seed 1 --boosting.depth 3."
    )
    add = parser.add_argument
    add(
        "--config",
        required=True,
        metavar="NAME|FILE",
        help="a shipped recipe's name, or a YAML file",
    )
    add(
        "--data",
        type=Path,
        required=True,
        nargs="+",
        action="extend",
        metavar="DIR",
        help="one or more sets of labelled images or videos",
    )
    add(
        "--unlabelled",
        type=Path,
        default=[],
        nargs="+",
        action="extend",
        metavar="DIR",
        help="folders of images for the recipe's teacher to label",
    )
    add_label_options(parser, "train")
    add("--out", type=Path, required=True, metavar="DIR", help="where the model and its log go")
    add("--help-settings", action=_ListSettings, nargs=0, help="explain every setting, and exit")
    parser.set_defaults(overrides=[])


def _print(metrics: Mapping[str, Any], model: Path) -> None:
    people = metrics["validation"]["people"]
    frames = metrics["data"]["held_out_frames"]
    print(f"{people} people in {frames} held-out frames; precision, recall and F1 at the threshold")
    scores = {
        "base": metrics.get("base"),
        "new model": metrics.get("rejected", metrics["validation"]),
    }
    rows = {
        name: [*(f"{score[key]:.2%}" for key in _SHARES.values()), f"{score['threshold']:.3g}"]
        for name, score in scores.items()
        if score
    }
    print_table([*_SHARES, "threshold"], rows)
    if "rejected" in metrics:
        print(printable(f"The new model is worse, so {model} is the base, unchanged."))
    else:
        print(printable(f"The new model is {model}"))


def run(options: Namespace) -> int:
    """Train, and print the figures on the held-out frames."""
    from ..training import load_recipe, train  # Detection need not wait for these imports.
    from ..training.run import METRICS_FILE, MODEL_FILE

    # A fault in the file is bad input; one in an override is a wrong call.
    load_recipe(options.config)
    with usage():
        recipe = load_recipe(options.config, options.overrides)
    device = device_of(options)
    datasets = [
        read_dataset(place, options.split, options.classes, options.unlisted)
        for place in options.data
    ]
    train(recipe, datasets, options.out, device, options.unlabelled)
    _print(json.loads((options.out / METRICS_FILE).read_text()), options.out / MODEL_FILE)
    return 0
