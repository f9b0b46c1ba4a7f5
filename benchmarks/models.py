"""Speed and miss rate of every shipped model beside YOLOX-nano and OpenCV's HOG, as tables and a plot.

    python benchmarks/models.py --data DATA --ignore UNLABELLED --yolox yolox_nano.onnx --plot speed.png

DATA holds INRIAPerson/, MOT15/ and ETH-Bahnhof/, and UNLABELLED a table of ignored regions for each
labelled set. Speed is for one thread, from uint8 frames to final boxes, with `threshold=-inf`.
"""

import argparse
import math
import statistics
from collections.abc import Callable, Iterator
from itertools import count
from pathlib import Path

import torch
from common import print_table, read_frames, seconds_each, yardstick
from matplotlib.figure import Figure
from torch import Tensor
from torch.nn import functional
from yolox import SIDES, Detect, yolox

import plsdet_torch as plsdet
from plsdet_torch.boxes import NMS, Detections, box_iou
from plsdet_torch.data.labels import Labels, read_dataset, with_ignored
from plsdet_torch.evaluation import PROTOCOLS, detect_labelled, evaluate

Peers = dict[str, Detect]

HOG = "OpenCV HOG"
INRIA = "INRIAPerson"
MEAN = "Mean"
PUBLISHED = "INRIA, published labels"
TIGHT = "INRIA, % with a tight box"
MODELS = "default", "acf", "ldcf", "dwspls", "pls"
LARGE_SIZES = (1080, 1920), (2160, 3840)
# Each labelled set, and the height from which it is searched.
SETS = {
    INRIA: 100,
    "MOT15/TUD-Campus": 100,
    "MOT15/TUD-Stadtmitte": 100,
    "MOT15/PETS09-S2L1": 50,
    "MOT15/ETH-Sunnyday": 50,
}
_LIKELY = 0.3
_TIGHT = 0.75  # IoU.


def load(name: str, min_height: float) -> plsdet.Detector:
    """A model that keeps its whole curve."""
    return plsdet.load(name, device="cpu", min_height=min_height, threshold=-math.inf)


def speeds(
    frames: list[Tensor], models: list[str], peers: Peers, min_height: float
) -> dict[str, float]:
    """Seconds a frame. Each model runs as a stream, so one with gates has its default set-up."""

    def streaming(name: str) -> Callable[[Tensor], object]:
        waiting: list[Tensor] = []
        results = load(name, min_height).stream(waiting.pop() for _ in count())
        return lambda frame: (waiting.append(frame), next(results))

    return seconds_each(
        {HOG: yardstick} | peers | {name: streaming(name) for name in models}, frames
    )


def whole_hog(frame: Tensor) -> Detections:
    """A low threshold, and suppression in place of grouping, give it a whole curve."""
    return NMS().apply(yardstick(frame, hitThreshold=-0.5, groupThreshold=0))


def tight_share(frames: list[tuple[Labels, Detections]]) -> float:
    """Of the people, those who get a likely box that fits closely as it is drawn."""
    is_tight = [
        (box_iou(labels.boxes[~labels.ignore], found.boxes[found.scores > _LIKELY]) > _TIGHT).any(1)
        for labels, found in frames
    ]
    return float(torch.cat(is_tight).float().mean())


def accuracy(name: str, peers: Peers, data: Path, ignore: Path | None) -> dict[str, float]:
    """Miss rates in % by column: fair ones if there are regions to `ignore`. Slow models get only INRIA's."""
    cells = {}
    for place, least in SETS.items():
        if name in (HOG, "pls") and place != INRIA:
            continue
        dataset = fair = read_dataset(data / place)
        protocol = PROTOCOLS[dataset.protocol]
        if ignore:
            fair = with_ignored(
                dataset, ignore / f"{'inria' if place == INRIA else Path(place).name}.csv"
            )
        if detect := (peers | {HOG: whole_hog}).get(name):
            frames = [
                (labels, detect(frame.pixels))
                for clip in fair.clips
                for frame, labels in clip.frames()
            ]
        else:
            frames = list(detect_labelled(load(name, least), fair.clips))
        rules = protocol.from_height(least) if ignore else protocol
        cells[Path(place).name] = 100 * evaluate(frames, rules).log_average_miss_rate
        if place == INRIA:
            published = [
                (clip.labels[0], found)
                for clip, (_, found) in zip(dataset.clips, frames, strict=True)
            ]
            cells[PUBLISHED] = 100 * evaluate(published, protocol).log_average_miss_rate
            if name in peers or name == "default":  # The others' scores are no probabilities.
                cells[TIGHT] = 100 * tight_share(published)
    columns = [Path(place).name for place in SETS]
    if all(column in cells for column in columns):
        cells[MEAN] = statistics.mean(cells[column] for column in columns)
    return cells


def growth(frame: Tensor) -> Iterator[list[str]]:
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
    axes.set(ylabel="mean miss rate on five sets, %", ylim=(0, None))
    axes.set_xticks([2, 3, 5, 10, 15, 20], ["2", "3", "5", "10", "15", "20"])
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
    parser.add_argument(
        "--ignore", type=Path, help="tables of unlabelled people, for the fair protocol"
    )
    parser.add_argument("--yolox", type=Path, help="YOLOX-nano's ONNX file")
    parser.add_argument("--plot", type=Path, help="where to save miss rate against speed")
    parser.add_argument("--speed-only", action="store_true", help="skip the miss rates")
    options = parser.parse_args()
    cores = torch.get_num_threads()
    peers = {
        f"YOLOX-nano, {side} px": yolox(options.yolox, side) for side in SIDES if options.yolox
    }
    names = [options.models[0], *peers, *options.models[1:], HOG]

    torch.set_num_threads(1)
    crowd, street = (
        read_frames(options.data / name) for name in ("MOT15/TUD-Stadtmitte", "ETH-Bahnhof")
    )
    channel_models = [name for name in options.models if name != "pls"]
    times = {
        "TUD-Stadtmitte, from 100 px": speeds(crowd, options.models, peers, 100),
        "TUD-Stadtmitte, from 50 px": speeds(crowd[::3], channel_models, peers, 50),
        "ETH, from 100 px": speeds(street * 4, channel_models, peers, 100),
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
    rates = {name: accuracy(name, peers, options.data, options.ignore) for name in names}
    columns = [*(Path(place).name for place in SETS), MEAN, PUBLISHED, TIGHT]
    cells = (
        [name, *(f"{found[column]:.1f}" if column in found else "" for column in columns)]
        for name, found in rates.items()
    )
    print_table("Log-average miss rate, %", ["", *columns], cells)
    if options.plot:
        seconds = next(iter(times.values()))
        points = {
            name: (seconds[HOG] / seconds[name], found[MEAN])
            for name, found in rates.items()
            if MEAN in found
        }
        plot(points, options.plot)


if __name__ == "__main__":
    main()
