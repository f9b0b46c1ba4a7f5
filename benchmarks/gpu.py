"""Speed on CUDA beside torchvision's fastest detectors, from the demo clip alone.

The peers have one class and random weights, and run in fp16 at the 320 px that they are made for.
Each is timed as torchvision gives it. SSDlite's network is also timed alone, under a CUDA graph, with
no decoding of boxes or suppression: a bound on what any tuning of that code could reach.

With `--device cpu` the same code runs as a dry run.
"""

import argparse
import tempfile
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import torch
from common import print_table, read_frames, repeat_clip, street_frames
from gpu_check import describe
from torch import Tensor, nn
from torch.nn import functional
from torchvision.models import get_model

import plsdet_torch as plsdet
from plsdet_torch.backend.dispatch import FallbackWarning
from plsdet_torch.batch import Output, detect_files
from plsdet_torch.runtime.graphs import Replayer
from plsdet_torch.runtime.loading import choose_device

SSDLITE = "ssdlite320_mobilenet_v3_large"
FASTER_RCNN = "fasterrcnn_mobilenet_v3_large_320_fpn"
NETWORK_ALONE = "SSDlite's network alone"
CONTENDERS = SSDLITE, FASTER_RCNN, NETWORK_ALONE, "default", "track", "acf", "dwspls"

Contender = Callable[[list[Tensor], int], Iterable[object]]  # Takes frames and a batch size.


def rate(results: Callable[[], Iterable[object]], frames: int, device: torch.device) -> float:
    """Frames a second of a second pass; the first compiles and captures."""
    for _ in range(2):
        started = time.perf_counter()
        deque(results(), maxlen=0)
        if device.type == "cuda":
            torch.cuda.synchronize(device)
    return frames / (time.perf_counter() - started)


def _batches(frames: list[Tensor], size: int, device: torch.device) -> Iterator[Tensor]:
    for first in range(0, len(frames), size):
        yield torch.stack(frames[first : first + size]).to(device)


def _peer(name: str, device: torch.device) -> nn.Module:
    model = get_model(name, weights=None, weights_backbone=None, num_classes=2)
    return model.eval().requires_grad_(False).to(device, memory_format=torch.channels_last)


def _whole_peer(name: str, device: torch.device) -> Contender:
    model = torch.autocast(device.type, enabled=device.type == "cuda")(_peer(name, device))
    return lambda frames, size: (model(batch / 255) for batch in _batches(frames, size, device))


def _network_alone(device: torch.device) -> Contender:
    dtype = torch.float16 if device.type == "cuda" else torch.float32
    model = _peer(SSDLITE, device).to(dtype)
    replayers: dict[int, Replayer] = {}

    def network(images: Tensor) -> tuple[Tensor, ...]:
        scaled = functional.interpolate(images.to(dtype), (320, 320), mode="bilinear") / 255
        features = model.backbone(scaled.contiguous(memory_format=torch.channels_last))
        return tuple(model.head(list(features.values())).values())

    def run(frames: list[Tensor], size: int) -> Iterator[object]:
        replayer = replayers.setdefault(size, Replayer(capture=True))
        return (replayer(network, batch) for batch in _batches(frames, size, device))

    return run


def contender(name: str, device: torch.device) -> Contender:
    """One of `CONTENDERS`."""
    if name in (SSDLITE, FASTER_RCNN):
        return _whole_peer(name, device)
    if name == NETWORK_ALONE:
        return _network_alone(device)
    if name == "track":
        track = plsdet.load(device=device, min_height=100).track
        return lambda frames, size: track(frames, fps=25, batch_size=size, on_host=True)
    stream = plsdet.load(name, device=device, min_height=100).stream
    return lambda frames, size: stream(frames, batch_size=size)


def walk(frames: list[Tensor], count: int) -> list[Tensor]:
    """A video at 25 frames/s with no cut: the clip's frames, of which 10 fill a second, to and fro."""
    lap = frames + frames[::-1]
    return [lap[number * 10 // 25 % len(lap)] for number in range(count)]


def row(name: str, options: argparse.Namespace, device: torch.device) -> list[str]:
    """Frames a second at each batch size, and at the last with frames from the host."""
    run = contender(name, device)
    on_host = street_frames()
    on_device = [frame.to(device) for frame in on_host]
    trials = [(on_device, size) for size in options.batch_sizes]
    if name not in (SSDLITE, FASTER_RCNN, NETWORK_ALONE):  # Their uploads are not overlapped.
        trials.append((on_host, options.batch_sizes[-1]))
    cells = []
    for frames, size in trials:
        video = walk(frames, options.batches * max(size, options.batches))
        cells.append(f"{rate(partial(run, video, size), len(video), device):,.0f}")
    return [name, *cells]


def from_files(detector: plsdet.Detector, videos: int, frames: int) -> tuple[float, float]:
    """Frames a second from H.264 files: of decoding alone, and of the whole job."""
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(videos) as pool:
        paths = [repeat_clip(Path(scratch) / f"{number}.mp4", frames) for number in range(videos)]

        def decode() -> Iterable[object]:
            return pool.map(lambda path: len(read_frames(path)), paths)

        def job() -> Iterable[object]:
            return [detect_files(detector, paths, Output(Path(tempfile.mkdtemp(dir=scratch))))]

        total = videos * frames
        return rate(decode, total, detector.device), rate(job, total, detector.device)


def main() -> None:
    """Run the benchmark."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--contenders", nargs="*", choices=CONTENDERS, default=CONTENDERS)
    parser.add_argument("--batch-sizes", type=int, nargs="+", default=[1, 64, 256])
    parser.add_argument("--batches", type=int, default=10, help="the fewest in a trial")
    parser.add_argument("--gated-frames", type=int, default=300, help="for pls; 0 skips it")
    parser.add_argument("--videos", type=int, default=8, help="H.264 files; 0 skips them")
    parser.add_argument("--video-frames", type=int, default=500, help="in each")
    options = parser.parse_args()
    device = choose_device(options.device)
    warnings.simplefilter("error", FallbackWarning)

    sizes = options.batch_sizes
    header = ["", *(f"Batches of {size}" for size in sizes), f"{sizes[-1]}, from the host"]
    rows = (row(name, options, device) for name in options.contenders)
    print_table(f"Frames/s at 640×480, people from 100 px: {describe(device)}", header, rows)
    if options.gated_frames:
        video = walk([frame.to(device) for frame in street_frames()], options.gated_frames)
        stream = partial(plsdet.load("pls", device=device).stream, video, "3reg")
        print(f"\npls with 3reg, from 60 px: {rate(stream, len(video), device):,.0f} frames/s")
    if options.videos:
        detector = plsdet.load(device=device, min_height=100)
        decoding, job = from_files(detector, options.videos, options.video_frames)
        print(f"From H.264 files: {job:,.0f} frames/s, {job / decoding:.0%} of decoding alone")


if __name__ == "__main__":
    main()
