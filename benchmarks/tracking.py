"""The speed and accuracy of `track`, each part's share of them, and its behaviour on unruly video.

    python benchmarks/tracking.py --data MOT15 --ignore UNLABELLED

Times are of the process's one thread, from uint8 frames to final tracks, with `threshold=-inf`.
`--tables device` gives a GPU's speed instead.
"""

import math
import time
from argparse import ArgumentParser, Namespace
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cache, partial
from itertools import cycle, islice
from pathlib import Path
from statistics import fmean

import numpy as np
import torch
from common import print_table, yardstick
from tracking_prior import with_scene_prior
from tracking_videos import Video, read_videos

import plsdet_torch as plsdet
from plsdet_torch import Detections, TrackSettings
from plsdet_torch.runtime import tracking
from plsdet_torch.video import Linker

Tracker = Callable[[Video], list[Detections]]

_TIMED_VIDEO = "TUD-Stadtmitte"
_ROUNDS = 3  # Of timing, of which the quickest counts.
_YARDSTICK_FRAMES = 6
_START_STEP = 4  # Frames between the ablation's starts.
_DISTURBED_FRAMES = 200  # Of a video that is shuffled or panned.


@cache
def load(min_height: float, device: str = "cpu") -> plsdet.Detector:
    """The default model, keeping its whole curve."""
    return plsdet.load(device=device, min_height=min_height, threshold=-math.inf)


def tracking_with(settings: TrackSettings) -> Tracker:
    """`track` itself."""
    return lambda video: list(load(video.min_height).track(video.timed, settings=settings))


def _with_prior(video: Video) -> list[Detections]:
    detector = load(video.min_height)
    linker = Linker(TrackSettings())
    spans = with_scene_prior(tracking.observe(detector, video.timed, TrackSettings()))
    tracked = [part for span in spans for part in linker.add(span)]
    return tracking.present(detector, tracked + linker.finish())


def _timed_video(videos: list[Video]) -> Video:
    return next((video for video in videos if video.name == _TIMED_VIDEO), videos[0])


def _speed(run: Callable[[], object], video: Video) -> str:
    """Against the yardstick, with which it takes turns."""
    sample = video.frames[:: -(-len(video.frames) // _YARDSTICK_FRAMES)]
    theirs = ours = math.inf
    for _ in range(_ROUNDS):
        started = time.process_time()
        deque(map(yardstick, sample), 0)
        middle = time.process_time()
        run()
        theirs = min(theirs, (middle - started) / len(sample))
        ours = min(ours, (time.process_time() - middle) / len(video.frames))
    return f"{theirs / ours:.0f}× ({1e3 * ours:.2f} ms)"


def speed(videos: list[Video], options: Namespace) -> None:
    """From a list, and from an iterator, whose frames must be copied."""
    video = _timed_video(videos)

    def row(min_height: float) -> list[str]:
        detector = load(min_height)
        runs = (
            lambda: list(detector.track(video.timed)),
            lambda: list(detector.track(iter(video.timed))),
            lambda: list(detector.stream(video.frames)),
        )
        return [f"From {min_height} px", *(_speed(run, video) for run in runs)]

    header = "", "`track`, a list", "`track`, an iterator", "`stream`"
    print_table(f"Speed on {video.name}, × the yardstick", header, map(row, (100, 50)))


def device(videos: list[Video], options: Namespace) -> None:
    """On one long video, played to and fro. It turns at key frames, where that is no jump."""
    video = _timed_video(videos)
    detector = load(100, options.device)
    frames = [frame.contiguous().to(detector.device) for frame in video.frames]
    span = round(25 * TrackSettings().key_interval)
    turn = (len(frames) - 1) // span * span
    walk = list(islice(cycle(frames[:turn] + frames[turn:0:-1]), options.frames))

    def row(batch_size: int | None) -> list[object]:
        for _ in range(2):  # The first pass compiles and captures.
            started = time.perf_counter()
            results = detector.track(walk, 25, batch_size=batch_size)
            deque(results, 1)[0].to("cpu")
        return [batch_size or "default", f"{len(walk) / (time.perf_counter() - started):,.0f}"]

    title = f"{video.name} from 100 px, with frames and results on {detector.device}"
    print_table(title, ("`batch_size`", "Frames/s"), map(row, (1, 256, None)))


def accuracy(videos: list[Video], options: Namespace) -> None:
    """Beside the same model on every frame."""

    def rows() -> Iterator[list[object]]:
        table = []
        for video in videos:
            detector = load(video.min_height)
            threshold = detector.model.default_limits.threshold
            *scores, ids = video.scores(list(detector.track(video.timed)), threshold)
            table.append([video.miss_rate(detector.stream(video.frames)), *scores])
            people = torch.cat([labels.ids[~labels.ignore] for labels in video.labels]).unique()
            yield [video.name, *(f"{value:.1f}" for value in table[-1]), ids, len(people)]
        yield ["Mean", *(f"{value:.1f}" for value in np.mean(table, 0)), "", ""]

    header = "", "Miss rate, `stream`", "Miss rate, `track`", "IDF1", "HOTA", "Ids", "Labelled"
    print_table("Accuracy, %", header, rows())


def comparison(
    title: str, videos: list[Video], contenders: Iterable[tuple[str, Tracker, float]]
) -> None:
    """A row for each name, tracker and threshold."""
    timed = _timed_video(videos)

    def row(name: str, tracker: Tracker, threshold: float) -> list[object]:
        miss_rates, idf1, _, ids = zip(
            *(video.scores(tracker(video), threshold) for video in videos), strict=True
        )
        pace = _speed(partial(tracker, timed), timed)
        return [name, f"{fmean(miss_rates):.1f}", f"{fmean(idf1):.1f}", f"{fmean(ids):.1f}", pace]

    header = "", "Mean miss rate", "Mean IDF1", "Mean ids", f"Speed on {timed.name}"
    print_table(title, header, (row(*contender) for contender in contenders))


def ablation(videos: list[Video], options: Namespace) -> None:
    """The parts are added one by one, and then left out one by one."""
    whole = TrackSettings()
    without = {
        "appearance": {"appearance": False},
        "the camera's motion": {"camera_motion": False},
        "checks": {"checks": 0},
        "joins across gaps": {"memory": 0},
        "the delay": {"delay": 0},
    }
    missing = {name: value for change in without.values() for name, value in change.items()}
    trackers = {
        "Key frames, linked by motion, scores pooled": tracking_with(replace(whole, **missing))
    }
    for part, change in without.items():
        missing = {name: value for name, value in missing.items() if name not in change}
        trackers[f"+ {part}"] = tracking_with(replace(whole, **missing))
    trackers["+ a scene prior"] = _with_prior
    for part, change in list(without.items())[:-1]:
        trackers[f"`track` without {part}"] = tracking_with(replace(whole, **change))
    threshold = load(100).model.default_limits.threshold
    # Which frames happen to be key frames matters as much as some of the parts do.
    starts = range(0, _START_STEP * options.starts, _START_STEP)
    runs = [video.pick(range(start, len(video.frames))) for start in starts for video in videos]
    comparison("Ablation", runs, ((*item, threshold) for item in trackers.items()))


def disturbances(videos: list[Video], options: Namespace) -> None:
    """Frames that do not follow from each other, or only just."""

    def every(step: int, true_times: bool, video: Video) -> list[Video]:
        starts = range(0, min(step, len(video.frames)), -(-step // 4))
        numbers = (range(start, len(video.frames), step) for start in starts)
        return [video.pick(run, true_times=true_times) for run in numbers]

    def shuffled(video: Video) -> list[Video]:
        order = np.random.default_rng(0).permutation(len(video.frames))
        return [video.pick(order[:_DISTURBED_FRAMES])]

    def panned(video: Video) -> list[Video]:
        return [video.pick(range(len(video.frames))[:_DISTURBED_FRAMES]).panned(1)]

    def cell(runs: list[Video]) -> str:
        detector = load(runs[0].min_height)
        pooled = replace(runs[0], labels=[labels for run in runs for labels in run.labels])
        searched = pooled.miss_rate(found for run in runs for found in detector.stream(run.frames))
        tracked = pooled.miss_rate(found for run in runs for found in detector.track(run.timed))
        return f"{tracked - searched:+.1f}"

    ways = {"Shuffled": shuffled, "A pan of one view a second": panned}
    ways |= {f"Time-lapse, {step}×": partial(every, step, False) for step in (2, 3, 5, 12)}
    ways |= {f"Stride {step}, with times": partial(every, step, True) for step in (5, 12)}
    rows = ([name, *(cell(way(video)) for video in videos)] for name, way in ways.items())
    header = "", *(video.name for video in videos)
    print_table("The miss rate of `track` less that of `stream`", header, rows)


def parse(
    description: str, arguments: list[str] | None, more: Callable[[Callable], object]
) -> tuple[Namespace, list[Video]]:
    """The options, to which `more` adds, and the videos that they name."""
    parser = ArgumentParser(description=description)
    parser.add_argument("--data", type=Path, required=True, help="MOT sequences")
    parser.add_argument("--ignore", type=Path, help="a folder of NAME.csv, for the fair protocol")
    more(parser.add_argument)
    options = parser.parse_args(arguments)
    torch.set_num_threads(1)
    return options, read_videos(options.data, options.ignore)


def main(arguments: list[str] | None = None) -> None:
    """Print the tables."""
    tables = {table.__name__: table for table in (speed, accuracy, ablation, disturbances, device)}

    def more(add: Callable) -> None:
        add("--tables", nargs="+", choices=list(tables), default=list(tables)[:-1])
        add("--starts", type=int, default=3, help="runs of each video in the ablation")
        add("--device", default="cuda", help="for the table `device`")
        add("--frames", type=int, default=12_800, help="in that table's video")

    options, videos = parse(__doc__, arguments, more)
    for name in options.tables:
        tables[name](videos, options)


if __name__ == "__main__":
    main()
