"""Train a detector on labelled images."""

from argparse import Action, ArgumentParser, Namespace
from pathlib import Path

from .options import device_of, usage


class _ListSettings(Action):
    def __call__(self, parser: ArgumentParser, *_: object) -> None:
        from ..training.recipe import settings_help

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
    add("--data", type=Path, required=True, metavar="DIR", help="labelled images or videos")
    add("--out", type=Path, required=True, metavar="DIR", help="where the model and its log go")
    add("--help-settings", action=_ListSettings, nargs=0, help="explain every setting, and exit")
    parser.set_defaults(overrides=[])


def run(options: Namespace) -> int:
    """Train."""
    from ..training import load_recipe, train  # Detection need not wait for these imports.

    load_recipe(
        options.config
    )  # A fault in the file is bad input; one in an override is a wrong call.
    with usage():
        recipe = load_recipe(options.config, options.overrides)
    train(recipe, options.data, options.out, device_of(options))
    return 0
