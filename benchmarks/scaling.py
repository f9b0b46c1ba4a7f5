"""Every command and public function, on a usual input and on one ten times as large.

    python benchmarks/scaling.py

It needs only the demo clip. Commands run within this process, so start-up is left out; see
throughput.py for that. A ratio well above 10 is a fault.
"""

import argparse
import contextlib
import io
import math
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import count
from pathlib import Path

import torch
from common import CLIP, print_table, read_frames, repeat_clip, write_jpeg

import plsdet_torch as plsdet
from plsdet_torch import cli
from plsdet_torch.batch import Output, detect_files
from plsdet_torch.boxes import NMS, from_xywh, to_xywh
from plsdet_torch.data.labels import read_dataset
from plsdet_torch.data.results import pair_results
from plsdet_torch.data.video import read_video
from plsdet_torch.evaluation import PROTOCOLS, detect_labelled, evaluate
from plsdet_torch.learn.pls import Moments, fit_pls
from plsdet_torch.learn.sparse import Sparsity, dwspls, spca, spls

Cases = Iterator[tuple[str, Callable[[], object]]]
TIMES = 10
LEARNING_SAMPLES = 12_000
SCORED_FRAMES = 2000
IMAGES = 100
SHORT_RECIPES = {
    "acf": "--rounds [32,128]",
    "finetune": "--rounds 1 --sampling.frames 100 --sampling.most_samples 4000",
}
_REPEATS = 5
_RUNS = count()


def _command(*arguments: object) -> None:
    with contextlib.redirect_stdout(io.StringIO()):
        if cli.main([*map(str, arguments), "--device", "cpu"]):
            raise SystemExit(f"{arguments} failed")


def _fresh(folder: Path) -> Path:
    return folder / f"out-{next(_RUNS)}"


def _people(number: int) -> torch.Tensor:
    """Left, top, width and height of random people in a frame."""
    return torch.rand(number, 4) * torch.tensor([700, 450, 20, 50]) + torch.tensor([1, 1, 25, 60])


def _write_rows(path: Path, frames: int, boxes: Callable[[int], torch.Tensor]) -> None:
    """A MOT table, which serves as labels or as results."""
    path.parent.mkdir(parents=True)
    path.write_text(
        "".join(
            f"{frame + 1},-1,{left:.1f},{top:.1f},{width:.1f},{height:.1f},{1 + left:.2f},-1,-1,-1\n"
            for frame in range(frames)
            for left, top, width, height in boxes(frame).tolist()
        )
    )


def detecting(times: int, folder: Path) -> Cases:
    """The Python interface of the detectors."""
    clip = read_frames(CLIP)
    frames = (clip * 20 * times)[: 20 * times]
    wide = clip[0].repeat(1, *((1, 1) if times == 1 else (2, 5)))
    for name in "default", "acf", "ldcf", "dwspls", "pls":
        detector = plsdet.load(name, device="cpu", min_height=80, max_height=320)
        yield f"`{name}` on a frame of 768×576", partial(detector, wide)
    default = plsdet.load(device="cpu")
    pls = detector
    yield "A batch of 20 frames", partial(default, torch.stack(frames))
    yield "`stream`, 20 frames", lambda: list(default.stream(frames))
    yield "`track`, 20 frames", lambda: list(default.track(frames, fps=10))
    sizes = [frame[:, : 400 - at // 20, : 500 + at % 20] for at, frame in enumerate(frames)]
    yield "`each`, 20 sizes", lambda: list(default.each(sizes))
    few = [frame[:, :300, -400:] for frame in frames[: 4 * times]]
    yield "`stream` with `3reg`, 4 frames", lambda: list(pls.stream(few, "3reg"))
    yield "`streams`, 4 videos", lambda: list(pls.streams([[frame] for frame in few]))
    yield "`learn_regressions`, 4 frames", partial(pls.learn_regressions, few)
    model = default if times == 1 else pls
    yield "`save`, `default` and then `pls`", partial(plsdet.save, model, folder / "model")
    yield "`load`, likewise", partial(plsdet.load, folder / "model", device="cpu")
    boxes = _people(1000 * times)
    boxes[:, 0] *= times
    found = plsdet.Detections(from_xywh(boxes), torch.rand(len(boxes)))
    yield "`NMS.apply`, 1,000 boxes", partial(NMS(0.5, "union").apply, found)


def files(times: int, folder: Path) -> Cases:
    """`detect`, `evaluate` and `train`, on a video that is labelled with `default`'s own boxes."""
    clip = read_frames(CLIP)
    detector = plsdet.load(device="cpu")
    walk = folder / "walk"
    frames = 2 * len(clip) * times
    truth = [to_xywh(found.boxes) for found in detector(clip)]
    _write_rows(walk / "gt/gt.txt", frames, lambda frame: truth[frame % len(clip)])
    video = repeat_clip(walk / "walk.mp4", frames)
    size = f"{2 * len(clip)} frames"
    (images := folder / "images").mkdir()
    for number in range(IMAGES * times):
        write_jpeg(images / f"{number}.jpg", clip[0][:, -240:, -320:])

    def detect(*arguments: object) -> Callable[[], None]:
        return lambda: _command("detect", *arguments, "--out", _fresh(folder))

    yield f"`read_video`, {size}", lambda: sum(1 for _ in read_video(video))
    yield "`detect_files`", lambda: detect_files(detector, [video], Output(_fresh(folder)))
    yield "`plsdet detect`", detect(video)
    yield "… `--draw`", detect(video, "--draw")
    yield "`plsdet track`", lambda: _command("track", video, "--out", _fresh(folder))
    yield f"`plsdet detect` on {IMAGES} images, as COCO", detect(images, "--format", "coco")
    _command("detect", images, "--out", folder / "done")
    yield "… on them again", partial(_command, "detect", images, "--out", folder / "done")
    clips = read_dataset(walk).clips
    yield f"`detect_labelled`, {size}", lambda: list(detect_labelled(detector, clips))
    scoring = "evaluate", "--data", walk, "--model", "default", "--out", folder / "plots"
    yield "`plsdet evaluate --model --out`", partial(_command, *scoring)
    for config, short in SHORT_RECIPES.items():
        call = "train", "--config", config, "--data", walk, *short.split(), "--out"
        yield (
            f"`plsdet train`, a short `{config}`",
            lambda call=call: _command(*call, _fresh(folder)),
        )


def scoring(times: int, folder: Path) -> Cases:
    """Labels and results alone."""
    data = folder / "long"
    results = folder / "results"
    frames = SCORED_FRAMES * times
    _write_rows(data / "gt/gt.txt", frames, lambda _: _people(8))
    _write_rows(results / "long.txt", frames, lambda _: _people(12))
    yield f"`read_dataset`, {SCORED_FRAMES:,} frames", partial(read_dataset, data)
    pairs = list(pair_results(read_dataset(data), results))
    yield "`evaluate`", partial(evaluate, pairs, PROTOCOLS["mot"])
    call = "evaluate", "--data", data, "--results", results
    yield "`plsdet evaluate --results`", partial(_command, *call)


def learning(times: int, _: Path) -> Cases:
    """PLS and its relatives."""
    x = torch.randn(LEARNING_SAMPLES * times, 1000)
    y = x[:, :5].sum(1)
    sparsity = Sparsity(level=0.25)
    yield f"`fit_pls`, {LEARNING_SAMPLES:,} × 1,000", partial(fit_pls, x, y, 10)
    model = fit_pls(x, y, 10)
    moments = Moments(1000, 1)
    yield (
        "`predict`, `transform` and `vip`",
        lambda: (model.predict(x), model.transform(x), model.vip()),
    )
    yield "`Moments.add` and `fit`", lambda: (moments.add(x, y), moments.fit(10))
    yield "`spls`", partial(spls, x, y, 4, sparsity)
    yield "`dwspls`", partial(dwspls, x, y > 0, 4, sparsity)
    yield "`spca`", partial(spca, x, 4, sparsity)


def _seconds(run: Callable[[], object]) -> float:
    """The best of several runs, within a few seconds. There are at least two, so one is warm."""
    best = math.inf
    spent = 0.0
    for repeat in range(_REPEATS):
        started = time.perf_counter()
        run()
        seconds = time.perf_counter() - started
        best = min(best, seconds)
        spent += seconds
        if repeat and spent > 3:
            break
    return best


def _rows(group: Callable[[int, Path], Cases]) -> Iterator[list[str]]:
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        for (name, usual), (_, large) in zip(
            group(1, Path(first)), group(TIMES, Path(second)), strict=True
        ):
            short = _seconds(usual)
            long = _seconds(large)
            yield [name, f"{short:.3g}", f"{long:.3g}", f"{long / short:.1f}"]


def main() -> None:
    """Run the benchmark."""
    groups = {group.__name__: group for group in (detecting, files, scoring, learning)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--groups", nargs="+", choices=list(groups), default=list(groups))
    torch.set_num_threads(1)
    torch.manual_seed(0)
    for name in parser.parse_args().groups:
        print_table(
            name.capitalize(), ["Usual input", "Seconds", "Ten times", "Ratio"], _rows(groups[name])
        )


if __name__ == "__main__":
    main()
