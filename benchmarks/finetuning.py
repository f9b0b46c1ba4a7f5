"""Fine-tune on a few frames of a video's first half, score its second half, and print a table.

    python benchmarks/finetuning.py MOT15/PETS09-S2L1 MOT15/ETH-Sunnyday --photographs INRIAPerson

Each sequence is used as it is, and as a hard copy: grey, dark, noisy and heavily compressed.
`--photographs` shows how much each new model has forgotten of other scenes.
"""

import argparse
import math
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import av
import numpy as np
from common import print_table

from plsdet_torch import Detector, load
from plsdet_torch.data.labels import Clip, Dataset, read_dataset
from plsdet_torch.data.sources import Source
from plsdet_torch.evaluation import PROTOCOLS, Curve, detect_labelled, evaluate
from plsdet_torch.training import load_recipe, train

LUMA = np.array([0.299, 0.587, 0.114], np.float32)
BRIGHTNESS = 0.35
NOISE = 6.0  # One deviation, in levels of 255.
QUALITY = {"crf": "35", "threads": "1"}


def hard_copy(clip: Clip, path: Path) -> Clip:
    """The same labels on a video that is grey, dark, noisy and heavily compressed."""
    random = np.random.default_rng(0)
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", rate=10, options=QUALITY)
        for frame in clip.source.frames():
            grey = frame.pixels.permute(1, 2, 0).numpy() @ LUMA
            noisy = BRIGHTNESS * grey + NOISE * random.standard_normal(grey.shape, np.float32)
            if not frame.number:
                stream.codec_context.height, stream.codec_context.width = grey.shape
            picture = av.VideoFrame.from_ndarray(noisy.clip(0, 255).round().astype("u1"), "gray")
            container.mux(stream.encode(picture))
        container.mux(stream.encode())
    return replace(clip, source=Source(path, path.stem))


def halves(clip: Clip, count: int) -> tuple[Clip, Clip]:
    """`count` evenly spaced frames of the first half, and all of the second."""
    numbers = sorted(clip.labels)
    middle = len(numbers) // 2
    chosen = [numbers[index] for index in np.linspace(0, middle - 1, count).round().astype(int)]
    return clip.only(chosen), clip.only(numbers[middle:])


def curve_of(model: Path | str, dataset: Dataset, device: str | None) -> Curve:
    """As `plsdet evaluate` gives it."""
    protocol = PROTOCOLS[dataset.protocol]
    detector = load(model, device=device, min_height=protocol.search_from, threshold=-math.inf)
    return evaluate(detect_labelled(detector, dataset.clips), protocol)


def change(before: float, after: float) -> str:
    """Two shares, as percentages."""
    return f"{100 * before:.1f} → {100 * after:.1f}"


def rows(options: argparse.Namespace, overrides: Sequence[str], work: Path) -> Iterator[list[str]]:
    """One for each sequence, and one for its hard copy."""
    recipe = load_recipe("finetune", overrides)
    base: Detector = load(recipe.base, device="cpu")
    photographs = options.photographs and read_dataset(options.photographs)
    known = photographs and curve_of(recipe.base, photographs, options.device)
    for folder in options.sequences:
        dataset = read_dataset(folder)
        (original,) = dataset.clips
        hard = hard_copy(original, work / f"{folder.name}.mp4")
        for name, clip in (folder.name, original), (f"{folder.name}, hard", hard):
            labelled, later = (
                replace(dataset, clips=[part]) for part in halves(clip, options.frames)
            )
            started = time.perf_counter()
            tuned = train(recipe, labelled, work / name, options.device)
            seconds = time.perf_counter() - started
            model = work / name / "model.safetensors"
            before = curve_of(recipe.base, later, options.device)
            after = curve_of(model, later, options.device)
            row = [
                name,
                change(before.log_average_miss_rate, after.log_average_miss_rate),
                change(
                    before.at_threshold(base.threshold).f1, after.at_threshold(tuned.threshold).f1
                ),
                f"{seconds:.0f}",
                "",
            ]
            if photographs:
                remembered = curve_of(model, photographs, options.device)
                row[-1] = change(known.log_average_miss_rate, remembered.log_average_miss_rate)
            yield row


def main() -> None:
    """Run the comparison."""
    parser = argparse.ArgumentParser(
        description=__doc__, epilog="Other options override the recipe."
    )
    parser.add_argument("sequences", type=Path, nargs="+", help="folders in the MOT layout")
    parser.add_argument("--photographs", type=Path, help="a labelled set of other scenes")
    parser.add_argument("--frames", type=int, default=30, help="to train and validate on")
    parser.add_argument("--out", type=Path, help="a folder in which to keep the runs")
    parser.add_argument("--device", help="by default CUDA where there is one")
    options, overrides = parser.parse_known_args()
    header = "Video", "Miss rate %", "F1 % at own threshold", "Seconds", "Photographs' miss rate %"
    with tempfile.TemporaryDirectory() as scratch:
        work = options.out or Path(scratch)
        work.mkdir(parents=True, exist_ok=True)
        print_table("The base → the new model", header, rows(options, overrides, work))


if __name__ == "__main__":
    main()
