"""Speed on CUDA beside a small CNN, from the demo clip alone. `make gpu-check` runs it.

The peer is the backbone and head of torchvision's SSDlite-MobileNetV3 on the same 640×480 frames,
with random weights, in fp16, under a CUDA graph. With `--device cpu` the same code runs as a dry run.
"""

import argparse
import tempfile
import time
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import torch
from common import CLIP, print_table, read_frames
from throughput import repeat_clip
from torchvision.models.detection import ssdlite320_mobilenet_v3_large

import plsdet_torch as plsdet
from plsdet_torch.backend.dispatch import Op
from plsdet_torch.batch import Output, detect_files
from plsdet_torch.data.video import read_video
from plsdet_torch.runtime.graphs import Replayer
from plsdet_torch.runtime.loading import choose_device

BATCH, VIDEOS = 64, 8


def rate(results: Callable[[], Iterable[object]], frames: int, device: torch.device) -> float:
    """Frames a second of a second pass; the first compiles and captures."""
    for _ in range(2):
        started = time.perf_counter()
        deque(results(), maxlen=0)
        if device.type == "cuda":
            torch.cuda.synchronize(device)
    return frames / (time.perf_counter() - started)


def peer(frames: list[torch.Tensor], batch: int, device: torch.device) -> float:
    """The CNN's frames a second, on frames that are on the device."""
    dtype = torch.float16 if device.type == "cuda" else torch.float32
    model = ssdlite320_mobilenet_v3_large(weights=None, weights_backbone=None, num_classes=2)
    model = model.eval().requires_grad_(False).to(device, dtype, memory_format=torch.channels_last)

    def network(images: torch.Tensor) -> tuple[torch.Tensor, ...]:
        features = model.backbone(images.to(dtype, memory_format=torch.channels_last) / 255)
        return tuple(model.head(list(features.values())).values())

    run, starts = partial(Replayer(capture=True), network), range(0, len(frames), batch)
    return rate(
        lambda: (run(torch.stack(frames[start : start + batch])) for start in starts),
        len(frames),
        device,
    )


def from_files(detector: plsdet.Detector, frames: int) -> tuple[float, float]:
    """Frames a second from H.264 files: of decoding alone, and of the whole job."""
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(VIDEOS) as pool:
        paths = [repeat_clip(Path(scratch) / f"{number}.mp4", frames) for number in range(VIDEOS)]
        total = VIDEOS * frames
        decoding = rate(
            lambda: pool.map(lambda path: deque(read_video(path), maxlen=0), paths),
            total,
            detector.device,
        )
        job = rate(
            lambda: [detect_files(detector, paths, Output(Path(tempfile.mkdtemp(dir=scratch))))],
            total,
            detector.device,
        )
    return decoding, job


def main() -> None:
    """Run the benchmark."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--batches", type=int, default=32, help=f"of {BATCH} frames each")
    options = parser.parse_args()
    device, clip = (
        choose_device(options.device),
        [frame[:, 48:528, 128:].contiguous() for frame in read_frames(CLIP)],
    )
    on_device = [frame.to(device) for frame in clip]
    many, uploads = (
        [own[index % len(own)] for index in range(BATCH * options.batches)]
        for own in (on_device, clip)
    )
    few = many[: 8 * options.batches]
    peers = peer(many, BATCH, device), peer(few, 1, device)
    rows = [["SSDlite-MobileNetV3", f"{peers[0]:,.0f}", "1.0×", "", f"{1e3 / peers[1]:.2f}"]]
    for name in "default", "acf", "dwspls":
        detector = plsdet.load(name, device=device, min_height=100)
        batched, uploaded, single = (
            rate(
                lambda frames=frames, size=size, own=detector: own.stream(frames, batch_size=size),
                len(frames),
                device,
            )
            for frames, size in ((many, BATCH), (uploads, BATCH), (few, 1))
        )
        rows.append(
            [
                name,
                f"{batched:,.0f}",
                f"{batched / peers[0]:.1f}×",
                f"{uploaded:,.0f}",
                f"{1e3 / single:.2f}",
            ]
        )
    title = torch.cuda.get_device_name(device) if device.type == "cuda" else "A dry run on the CPU"
    print_table(
        f"{title}, 640×480, people from 100 px",
        ["", "Batched frames/s", "Against the peer", "With upload", "One frame, ms"],
        rows,
    )

    gated = plsdet.load("pls", device=device)
    online = rate(lambda: gated.stream(few * 2, "3reg"), 2 * len(few), device)
    print(f"\npls, 3reg, one stream: {online:.0f} frames/s")
    decoding, job = from_files(
        plsdet.load(device=device, min_height=100), 50 * max(options.batches // 4, 1)
    )
    print(f"From H.264 files: {job:.0f} frames/s, {job / decoding:.0%} of decoding alone")
    if Op.failed:
        raise SystemExit("A kernel or a graph failed, so these figures are of the slower fallback.")


if __name__ == "__main__":
    main()
