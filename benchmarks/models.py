"""Speed and miss rate of every shipped model beside OpenCV's HOG, as tables and a plot.

    python benchmarks/models.py --data DATA --plot docs/images/speed.png

DATA holds INRIAPerson/, MOT15/ and ETH-Bahnhof/. Speed is for one thread, from uint8 frames to final
boxes, with `threshold=-inf`.
"""

import argparse
import math
from collections.abc import Callable, Iterator
from itertools import count
from pathlib import Path

import torch
from common import print_table, read_frames, seconds_each, yardstick
from matplotlib.figure import Figure
from torch.nn import functional

import plsdet_torch as plsdet
from plsdet_torch.boxes import NMS
from plsdet_torch.data.labels import read_dataset
from plsdet_torch.evaluation import PROTOCOLS, detect_labelled, evaluate

HOG = "OpenCV HOG"
MODELS = "default", "acf", "ldcf", "dwspls", "pls"
LARGE_SIZES = (1080, 1920), (2160, 3840)
# Each labelled set, and the height from which it is searched.
SETS = {
    "INRIAPerson": 100,
    "MOT15/TUD-Campus": 100,
    "MOT15/TUD-Stadtmitte": 100,
    "MOT15/PETS09-S2L1": 50,
}


def load(name: str, min_height: float) -> plsdet.Detector:
    """A model that keeps its whole curve."""
    return plsdet.load(name, device="cpu", min_height=min_height, threshold=-math.inf)


def speeds(frames: list[torch.Tensor], models: list[str], min_height: float) -> dict[str, float]:
    """Seconds a frame. Each model runs as a stream, so one with gates has its default set-up."""

    def streaming(name: str) -> Callable[[torch.Tensor], object]:
        waiting: list[torch.Tensor] = []
        results = load(name, min_height).stream(waiting.pop() for _ in count())
        return lambda frame: (waiting.append(frame), next(results))

    return seconds_each({HOG: yardstick} | {name: streaming(name) for name in models}, frames)


def miss_rate(name: str, folder: Path, min_height: float) -> float:
    """Under the protocol of the data's layout."""
    dataset = read_dataset(folder)
    if name == HOG:  # A low threshold, and suppression in place of grouping, give it a whole curve.
        labelled = (item for clip in dataset.clips for item in clip.frames())
        frames = (
            (
                labels,
                NMS().apply(yardstick(frame.pixels, hitThreshold=-0.5, groupThreshold=0)),
            )
            for frame, labels in labelled
        )
    else:
        frames = detect_labelled(load(name, min_height), dataset.clips)
    return evaluate(frames, PROTOCOLS[dataset.protocol]).log_average_miss_rate


def growth(frame: torch.Tensor) -> Iterator[list[str]]:
    """The default model on one scene in more pixels, and on a mosaic, which has more people too."""
    detector = load("default", 100)
    for size in LARGE_SIZES:
        images = {
            "original": frame.contiguous(),
            "enlarged": functional.interpolate(frame[None], size, mode="bilinear")[0].contiguous(),
            "mosaic": frame.repeat(1, 5, 6)[:, : size[0], : size[1]].contiguous(),
        }
        runs = {name: lambda _, image=image: detector(image) for name, image in images.items()}
        base, *others = (
            seconds / images[name].numel()
            for name, seconds in seconds_each(runs, range(20)).items()
        )
        yield [f"{size[1]}×{size[0]}", *(f"{other / base:.2f}" for other in others)]


def plot(points: dict[str, tuple[float, float]], path: Path) -> None:
    """Miss rate against speed."""
    figure = Figure((6, 3.8), layout="constrained")
    axes = figure.subplots()
    for index, (name, point) in enumerate(points.items()):
        axes.scatter(*point, label=name, marker="so^vDP"[index % 6], s=50)
    axes.set(xscale="log", xlabel="speed, × OpenCV HOG (one thread, 640×480, from 100 px)")
    axes.set(ylabel="INRIA Test miss rate, %", ylim=(0, None))
    axes.set_xticks([0.5, 1, 2, 5, 10, 20], ["0.5", "1", "2", "5", "10", "20"])
    axes.minorticks_off()
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(path, dpi=110)


def _speed_cell(seconds: dict[str, float], name: str) -> str:
    if name not in seconds:
        return ""
    return f"{seconds[HOG] / seconds[name]:.1f}× ({1e3 * seconds[name]:.1f} ms)"


def main() -> None:
    """Run the benchmark."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--models", nargs="+", default=list(MODELS), help="names or files")
    parser.add_argument("--plot", type=Path, help="where to save miss rate against speed")
    parser.add_argument("--speed-only", action="store_true", help="skip the miss rates")
    options = parser.parse_args()
    cores = torch.get_num_threads()
    names = [*options.models, HOG]

    torch.set_num_threads(1)
    crowd, street = (
        read_frames(options.data / name) for name in ("MOT15/TUD-Stadtmitte", "ETH-Bahnhof")
    )
    channel_models = [name for name in options.models if name != "pls"]
    times = {
        "TUD-Stadtmitte, from 100 px": speeds(crowd, options.models, 100),
        "TUD-Stadtmitte, from 50 px": speeds(crowd[::3], channel_models, 50),
        "ETH, from 100 px": speeds(street * 4, channel_models, 100),
    }
    cells = (
        [
            name,
            *(_speed_cell(seconds, name) for seconds in times.values()),
        ]
        for name in names
    )
    print_table("Speed, as a multiple of the yardstick's", ["", *times], cells)
    print_table(
        "The default model's time a pixel, against 640×480",
        ["Size", "Enlarged", "Mosaic"],
        growth(crowd[0]),
    )
    if options.speed_only:
        return

    torch.set_num_threads(cores)
    rates = {
        name: {
            place: miss_rate(name, options.data / place, least)
            for place, least in SETS.items()
            if name not in (HOG, "pls") or place == "INRIAPerson"
        }
        for name in names
    }
    cells = (
        [name, *(f"{100 * by_set[place]:.1f}" if place in by_set else "" for place in SETS)]
        for name, by_set in rates.items()
    )
    print_table("Log-average miss rate, %", ["", *(Path(place).name for place in SETS)], cells)
    if options.plot:
        seconds = next(iter(times.values()))
        plot(
            {
                name: (seconds[HOG] / seconds[name], 100 * rates[name]["INRIAPerson"])
                for name in names
            },
            options.plot,
        )


if __name__ == "__main__":
    main()
