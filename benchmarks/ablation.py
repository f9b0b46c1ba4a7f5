"""Rerun the DWSPLS paper's ablations on one pool of features, as a table and as its Figs. 2 to 6.

    python benchmarks/ablation.py --data INRIAPerson --out out/ablation

The pool is mined once, with no selection, so that it favours no method. Every variant then selects
features, boosts a fresh ensemble and is calibrated as a whole training run would be. Fig. 6
is of the shipped models.
"""

import argparse
import math
import statistics
from dataclasses import replace
from pathlib import Path

from matplotlib.figure import Figure
from PIL import Image

import plsdet_torch as plsdet
from plsdet_torch.data.labels import Dataset, read_dataset
from plsdet_torch.evaluation import PROTOCOLS, Curve, detect_labelled, evaluate
from plsdet_torch.evaluation.plots import curve_figure
from plsdet_torch.runtime.loading import choose_device
from plsdet_torch.training import load_recipe
from plsdet_torch.training.channel import ChannelTrainer
from plsdet_torch.training.feature_maps import feature_maps
from plsdet_torch.training.feature_selection import FeatureSelection
from plsdet_torch.training.split import split
from plsdet_torch.training.trainer import Workspace

AS_IN_THE_PAPER = (
    "--selection.opening_trees=0",
    "--detector.peak_trees=0",
    "--detector.coarse_to_fine=false",
)
PAPER = FeatureSelection("dwspls", components=4, sparsity=0.25)
SPCA = replace(PAPER, method="spca")
VARIANTS = [
    FeatureSelection("none"),
    *(
        replace(PAPER, method=method, weigh_trees=weigh)
        for method in ("spca", "spls", "dwspls")
        for weigh in (False, True)
    ),
    *(replace(PAPER, components=count) for count in (1, 2, 6)),
    *(replace(SPCA, components=count) for count in (1, 2, 6)),
    *(replace(PAPER, sparsity=level) for level in (0.05, 0.1, 0.5, 1.0)),
]


def spread(values: list[float]) -> str:
    """Percentages as their mean, and their range if there are several."""
    limits = f" ({100 * min(values):.1f}–{100 * max(values):.1f})" if len(values) > 1 else ""
    return f"{100 * statistics.mean(values):.1f}{limits}"


def save_figures(curves: dict[FeatureSelection, list[Curve]], out: Path) -> None:
    """The first repeat's test curves by components and by sparsity, and the methods' mean miss rates."""

    def along(setting: str, centre: FeatureSelection) -> dict[float, list[Curve]]:
        """The variants that differ from `centre` in one setting at most, by its value."""
        usual = {setting: getattr(centre, setting)}
        alike = (variant for variant in curves if replace(variant, **usual) == centre)
        return dict(sorted((getattr(variant, setting), curves[variant]) for variant in alike))

    for name, setting, centre in (
        ("3", "components", PAPER),
        ("4", "sparsity", PAPER),
        ("5a", "components", SPCA),
    ):
        named = {
            f"{centre.method}, {setting} {value:g}": some[0]
            for value, some in along(setting, centre).items()
        }
        curve_figure(named).savefig(out / f"fig{name}.png")
    figure = Figure(layout="constrained")
    axes = figure.subplots()
    for centre in SPCA, PAPER:
        by_count = along("components", centre)
        means = [100 * statistics.mean(miss_rates(some)) for some in by_count.values()]
        axes.plot(list(by_count), means, "o-", label=centre.method)
    axes.set(xlabel="components", ylabel="INRIA Test miss rate, %")
    axes.legend()
    figure.savefig(out / "fig5b.png")


def save_comparison(test: Dataset, out: Path) -> None:
    """Fig. 6: the shipped channel models."""
    protocol = PROTOCOLS[test.protocol]
    curves = {}
    for name in "acf", "ldcf", "dwspls":
        detector = plsdet.load(name, min_height=protocol.search_from, threshold=-math.inf)
        curves[name] = evaluate(detect_labelled(detector, test.clips), protocol)
    curve_figure(curves).savefig(out / "fig6.png")


def miss_rates(curves: list[Curve]) -> list[float]:
    """The log-average ones."""
    return [curve.log_average_miss_rate for curve in curves]


def main() -> None:
    """Run the sweep."""
    parser = argparse.ArgumentParser(
        description=__doc__, epilog="Other options override the recipe."
    )
    parser.add_argument("--data", type=Path, required=True, help="a folder with Train and Test")
    parser.add_argument("--out", type=Path, help="a folder for the figures")
    parser.add_argument("--trees", type=int, default=512, help="in each variant's ensemble")
    parser.add_argument("--repeats", type=int, default=2, help="ensembles for each variant")
    parser.add_argument("--variants", type=int, help="run only so many, from the first")
    parser.add_argument("--device", help="by default CUDA where there is one")
    options, overrides = parser.parse_known_args()
    if options.out:
        options.out.mkdir(parents=True, exist_ok=True)
    recipe = load_recipe("dwspls", ["--selection.method", "none", *AS_IN_THE_PAPER, *overrides])
    test = read_dataset(options.data, "test")
    protocol = PROTOCOLS[test.protocol]
    parts = split([read_dataset(options.data, "train")], recipe.validation_share, recipe.seed)
    trainer = ChannelTrainer(recipe, Workspace(*parts, choose_device(options.device)))
    detector = trainer.start()
    for number in range(1, trainer.rounds):
        detector = trainer.run_round(number, detector)
    trainer.sample(trainer.rounds, detector, {})

    print("| Selection | Components | Sparsity | Weighted | Features | Validation % | Test % |")
    print("|---|---|---|---|---|---|---|")
    curves: dict[FeatureSelection, list[Curve]] = {}
    for selection in VARIANTS[: options.variants]:
        chosen = selection.fit(trainer.pool.samples, trainer.pool.is_positive)
        if chosen and selection == PAPER and options.out:
            maps = feature_maps(chosen.weights, trainer.features.shape)
            Image.fromarray(maps.permute(1, 2, 0).numpy()).save(options.out / "fig2.png")
        validation = []
        tested = curves[selection] = []
        for repeat in range(options.repeats):
            generator = trainer.generator("repeat", repeat)
            forest, _ = trainer.boost(options.trees, chosen, selection.weigh_trees, generator)
            outcome = trainer.finish(trainer.miner(forest))
            detector = outcome.detector
            detector.configure(min_height=protocol.search_from, threshold=-math.inf)
            validation.append(outcome.score.curve.log_average_miss_rate)
            tested.append(evaluate(detect_labelled(detector, test.clips), protocol))
        settings = (
            selection.components,
            f"{selection.sparsity:.0%}",
            "yes" if selection.weigh_trees else "no",
        )
        features = len(chosen.selected()) if chosen else trainer.features.count
        cells = (
            selection.method,
            *(settings if chosen else "–––"),
            f"{features:,}",
            spread(validation),
            spread(miss_rates(tested)),
        )
        print("|", " | ".join(map(str, cells)), "|", flush=True)
    if options.out:
        save_figures(curves, options.out)
        save_comparison(test, options.out)


if __name__ == "__main__":
    main()
