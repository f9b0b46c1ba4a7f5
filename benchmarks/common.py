"""What the benchmarks share: the yardstick, timing, and Markdown tables."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

import av
import numpy as np
import torch
from PIL import Image
from torch import Tensor

from plsdet_torch import Detections
from plsdet_torch.batch.inputs import find_sources
from plsdet_torch.boxes import from_xywh

ROOT = Path(__file__).parents[1]
CLIP = ROOT / "demo" / "campus.mp4"
_HOG_PERSON = 100 / 128  # The share of HOG's window that a person's height fills.


@cache
def _hog() -> Any:
    import cv2

    cv2.setNumThreads(1)
    hog = cv2.HOGDescriptor()
    hog.setSVMDetector(cv2.HOGDescriptor_getDefaultPeopleDetector())
    return hog


def yardstick(frame: Tensor, **options: float) -> Detections:
    """OpenCV's HOG people detector on one thread, which searches from about 100 px."""
    image = np.ascontiguousarray(frame.permute(1, 2, 0).numpy())
    windows, scores = _hog().detectMultiScale(
        image, winStride=(8, 8), padding=(16, 16), scale=1.05, **options
    )
    boxes = torch.tensor(np.array(windows), dtype=torch.float32).reshape(-1, 4)
    boxes[:, :2] += boxes[:, 2:] * (1 - _HOG_PERSON) / 2
    boxes[:, 2:] *= _HOG_PERSON
    return Detections(
        from_xywh(boxes), torch.tensor(np.array(scores), dtype=torch.float32).flatten()
    )


def read_frames(path: Path, most: int | None = None) -> list[Tensor]:
    """The decoded frames of a video, a sequence or a folder of images."""
    frames = (frame.pixels for source in find_sources([path]) for frame in source.frames())
    return list(islice(frames, most))


def street_frames() -> list[Tensor]:
    """The demo clip's frames, cut to 640×480."""
    return [frame[:, 48:528, 128:].contiguous() for frame in read_frames(CLIP)]


def repeat_clip(path: Path, frames: int) -> Path:
    """The clip's packets, copied over and over."""
    with av.open(CLIP) as source, av.open(path, "w") as target:
        video = source.streams.video[0]
        stream = target.add_stream_from_template(video)
        for lap in range(frames // video.frames):
            source.seek(0)
            for packet in source.demux(video):
                if packet.dts is not None:
                    packet.pts = packet.pts + lap * video.duration
                    packet.dts = packet.dts + lap * video.duration
                    packet.stream = stream
                    target.mux(packet)
    return path


def write_jpeg(path: Path, pixels: Tensor) -> None:
    """Save uint8 RGB `(3, H, W)`."""
    Image.fromarray(pixels.permute(1, 2, 0).numpy()).save(path)


def seconds_each(
    contenders: Mapping[str, Callable[[Any], object]], items: Sequence[Any]
) -> dict[str, float]:
    """Each one's mean time for an item, warm. They take turns, so that drift hits all alike."""
    totals = dict.fromkeys(contenders, 0.0)
    for first in range(0, len(items), 20):
        for name, run in contenders.items():
            run(items[first])
            started = time.perf_counter()
            for item in items[first : first + 20]:
                run(item)
            totals[name] += time.perf_counter() - started
    return {name: total / len(items) for name, total in totals.items()}


def print_table(title: str, header: Sequence[object], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table, a row as soon as it is known."""
    print(f"\n{title}\n\n| {' | '.join(map(str, header))} |\n{'|---' * len(header)}|")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
