"""The online-regression paper's Tables 1–4 and Figs. 5 and 7–12, for any labelled sequences.

    python benchmarks/online.py --data MOT15 --out out/online

Tables are printed and figures saved. Runs are kept in the output folder, so the command resumes.
"""

import argparse
import math
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import torch
from common import print_table
from haar_gate import HaarStage
from matplotlib.figure import Figure
from online_runs import FPPI, Runs

import plsdet_torch as plsdet
from plsdet_torch import OnlineSettings
from plsdet_torch.data.labels import Clip, read_dataset
from plsdet_torch.online import SETUPS, Scene
from plsdet_torch.online.location import corrected

STEPS = "overhead", "update", "regression", "stage 1", "stage 2"
VARIANTS = *SETUPS, "2reg-paper", "3reg-paper"  # With a suffix, by the paper's own rules.
OPENING = 10  # Frames after which regressions are frozen, or a picture is taken.


def panels(count: int, columns: int | None = None) -> tuple[Figure, list]:
    """A figure with some axes."""
    columns = columns or count
    figure = Figure((4.2 * columns, 3.3 * math.ceil(count / columns)), layout="constrained")
    return figure, [
        figure.add_subplot(math.ceil(count / columns), columns, index + 1) for index in range(count)
    ]


def settings_of(variant: str) -> OnlineSettings:
    """One of `VARIANTS`."""
    setup, _, rules = variant.partition("-")
    return OnlineSettings(setup, rules=rules or "safe")


def setups(runs: Runs, clips: list[Clip], options: argparse.Namespace) -> None:
    """Tables 2 to 4, and Figs. 10 to 12."""
    table = {
        (clip.source.name, setup): runs.get(clip, "", settings_of(setup))
        for clip in clips
        for setup in options.setups
    }
    points = (0, 0.5, 1, 1.5, 2)
    first = options.setups[0]
    rows = ([*key, *(f"{run.recall(fppi):.3f}" for fppi in points)] for key, run in table.items())
    print_table("Table 2: recall by FPPI", ["Sequence", "Set-up", *points], rows)
    rows = (
        [*key, *(f"{1e3 * run.mean_seconds(step):.0f}" for step in STEPS)]
        for key, run in table.items()
    )
    print_table("Table 3: ms a frame", ["Sequence", "Set-up", *STEPS], rows)
    rows = (
        [
            *(name, setup, f"{run.recall():.3f}", f"{1e3 * run.seconds:.0f}"),
            *(
                f"{table[name, first].seconds / run.seconds:.1f}×",
                f"{run.yardstick / run.seconds:.2f}×",
            ),
            ""
            if setup == "orig"
            else f"{1 - run.mean_windows('gate 1') / run.mean_windows('input'):.1%}",
            f"{run.mean_windows('stage 2'):.0f}",
        ]
        for (name, setup), run in table.items()
    )
    header = [
        "Sequence",
        "Set-up",
        "Recall at 1.5",
        "ms",
        f"Against {first}",
        "Against HOG",
        "Gate I rejects",
        "Stage 2 windows",
    ]
    print_table("Table 4: summary", header, rows)
    for clip in clips:
        figure, all_axes = panels(len(options.setups), 3)
        for axes, setup in zip(all_axes, options.setups, strict=True):
            windows = table[clip.source.name, setup].windows
            for step in windows[0]:
                axes.plot([frame.get(step, 0) for frame in windows], label=step)
            axes.set(
                yscale="log",
                title=f"{clip.source.name}, {setup}",
                xlabel="frame",
                ylabel="windows passed",
            )
            axes.legend(fontsize="small")
        figure.savefig(options.out / f"fig10-12-{clip.source.name}.png")


def haar(runs: Runs, clips: list[Clip], options: argparse.Namespace) -> None:
    """Table 1."""
    rows = []
    for clip in clips:
        for stages in 5, 10, 15, 20, 25, 30:
            detector = runs.detector.with_stages(
                [HaarStage(stages), *runs.detector.stages], -math.inf
            )
            run = runs.get(clip, f"haar {stages}", OnlineSettings("orig"), detector)
            rows.append((clip, f"Haar, {stages} stages", run, "stage 1"))
        rows.append((clip, "1reg", runs.get(clip, "", OnlineSettings("1reg")), "gate 1"))
    cells = (
        [
            clip.source.name,
            gate,
            f"{run.recall():.3f}",
            f"{1e3 * run.seconds:.0f}",
            f"{run.mean_windows(step):.0f}",
        ]
        for clip, gate, run, step in rows
    )
    print_table(
        "Table 1: a Haar cascade as gate I",
        ["Sequence", "Gate", "Recall at 1.5", "ms", "Windows"],
        cells,
    )


def intervals(runs: Runs, clips: list[Clip], options: argparse.Namespace) -> None:
    """Figs. 7 and 8, on the last sequence."""
    figure, (times, recalls) = panels(2)
    counts, (windows,) = panels(1)
    for interval in 1, 10, 20:
        run = runs.get(clips[-1], "", OnlineSettings("3reg", interval))
        label = f"update{interval}"
        times.bar(label, 1e3 * run.seconds)
        recalls.plot(FPPI, run.recalls, label=label)
        windows.plot([frame["gate 1"] for frame in run.windows], label=label)
    times.set(ylabel="ms a frame")
    recalls.set(xlabel="FPPI", ylabel="recall")
    windows.set(xlabel="frame", ylabel="windows passed by gate I", yscale="log")
    recalls.legend()
    windows.legend()
    figure.savefig(options.out / "fig7.png")
    counts.savefig(options.out / "fig8.png")


def opening(clip: Clip) -> list[torch.Tensor]:
    """A sequence's first frames."""
    return [frame.pixels for frame, _ in islice(clip.frames(), OPENING)]


def offline(runs: Runs, clips: list[Clip], options: argparse.Namespace) -> None:
    """Fig. 9: regressions frozen after each sequence's opening, with gate I at three thresholds."""
    learned = {
        clip.source.name: runs.detector.learn_regressions(opening(clip), "2reg") for clip in clips
    }
    figure, all_axes = panels(len(clips))
    for axes, clip in zip(all_axes, clips, strict=True):
        for setup in "1reg", "2reg", "3reg":
            run = runs.get(clip, "", OnlineSettings(setup))
            axes.plot(1e3 * run.seconds, run.recall(), "*", markersize=12, label=f"online {setup}")
        for name, frozen in learned.items():
            curve = [
                runs.get(
                    clip, name, OnlineSettings(frozen=frozen, first_margin=margin, rules="paper")
                )
                for margin in (-2, 0, 3)
            ]
            axes.plot(
                [1e3 * run.seconds for run in curve],
                [run.recall() for run in curve],
                "o-",
                label=f"from {name}",
            )
        axes.set(title=clip.source.name, xlabel="ms a frame", ylabel="recall at 1.5 FPPI")
        axes.legend(fontsize="small")
    figure.savefig(options.out / "fig9.png")


@dataclass
class Witness:
    """A stage that keeps what reaches it."""

    threshold: float = -math.inf
    gate_threshold: float = -math.inf
    seen: list[torch.Tensor] = field(default_factory=list)

    def score(self, scene: Scene, windows: torch.Tensor) -> torch.Tensor:
        """See `Stage.score`."""
        self.seen = [scene.boxes(windows), scene.features(windows)]
        return torch.zeros(len(windows), device=windows.device)


def centroids(runs: Runs, clips: list[Clip], options: argparse.Namespace) -> None:
    """Fig. 5, on the last sequence."""
    *earlier, frame = opening(clips[-1])
    witness = Witness()
    regression = runs.detector.learn_regressions(earlier).location
    runs.detector.with_stages([runs.detector.stages[0], witness], 0)(frame)
    boxes, features = witness.seen
    _, height, width = frame.shape
    figure, (picture, *maps) = panels(3)
    picture.imshow(frame.permute(1, 2, 0).numpy())
    stages = {
        "after stage 1": boxes,
        "after the location regression": corrected(boxes, regression.predict(features)),
    }
    for axes, (title, shown) in zip(maps, stages.items(), strict=True):
        x, y = shown.cpu().reshape(-1, 2, 2).mean(1).T.numpy()
        axes.hist2d(x, y, (width // 8, height // 8), range=[[0, width], [0, height]], cmap="turbo")
        axes.set(title=title, ylim=(height, 0), aspect="equal")
    figure.savefig(options.out / "fig5.png")


def main() -> None:
    """Run the chosen parts."""
    parts = {part.__name__: part for part in (setups, haar, intervals, offline, centroids)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, nargs="+", required=True, help="MOT or .idl sequences")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument(
        "--setups", nargs="+", choices=VARIANTS, default=VARIANTS, help="of Tables 2 to 4"
    )
    parser.add_argument(
        "--frames", type=int, help="use only so many labelled frames of each sequence"
    )
    parser.add_argument("--model", default="pls")
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    torch.set_num_threads(1)
    options.out.mkdir(parents=True, exist_ok=True)
    clips = [
        clip.only(islice(clip.labels, options.frames))
        for place in options.data
        for clip in read_dataset(place).clips
    ]
    runs = Runs(
        plsdet.load(options.model, device=options.device, max_height=500, threshold=-math.inf),
        options.out / "runs",
    )
    for name in options.parts:
        parts[name](runs, clips, options)


if __name__ == "__main__":
    main()
