"""Making the files that tests read."""

import io
import json
import socket
import struct
from fractions import Fraction
from functools import cache
from itertools import cycle, islice
from pathlib import Path

import av
import numpy as np
import torch
from PIL import Image

from plsdet_torch.boxes import box_iou
from plsdet_torch.data.video import read_video

ROOT = Path(__file__).parents[1]
CLIP = ROOT / "demo" / "campus.mp4"


@cache
def street():
    """A small `(H, W, 3)` picture from the demo clip, with people of about 80 px."""
    return next(read_video(CLIP)).pixels[:, 120:312, 320:640].permute(1, 2, 0).numpy().copy()


@cache
def walk(count):
    """So many frames of the same view, in which people walk to and fro."""
    frames = [frame.pixels[:, 120:312, 320:640].permute(1, 2, 0) for frame in read_video(CLIP)]
    there_and_back = cycle(frames + frames[-2:0:-1])
    return [frame.numpy().copy() for frame in islice(there_and_back, count)]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def summary(folder, name="summary.json"):
    return json.loads((folder / name).read_text())


def statuses(folder):
    return [source["status"] for source in summary(folder)["sources"]]


def records(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def matched(found, expected, overlap):
    """The share of the expected boxes that have a found one."""
    assert len(expected)
    if not len(found):
        return 0.0
    iou = box_iou(expected.boxes.cpu().float(), found.boxes.cpu().float())
    return float((iou.amax(1) >= overlap).float().mean())


def assert_same(found, expected, tolerance=1e-3):
    torch.testing.assert_close(found.boxes.cpu(), expected.boxes.cpu(), atol=0.01, rtol=0)
    torch.testing.assert_close(
        found.scores.cpu(), expected.scores.cpu(), atol=tolerance, rtol=tolerance
    )


def write_image(path, array, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(array).save(path, **options)
    return path


def write_video(
    path,
    frames,
    codec="libx264",
    pixels="yuv420p",
    times=None,
    rotation=0,
    muxer=None,
    aspect=None,
    options=None,
):
    """`times` are in milliseconds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w", options=muxer or {}) as container:
        stream = container.add_stream(
            codec,
            rate=10,
            options=({"crf": "12", "g": "4"} if codec == "libx264" else {}) | (options or {}),
        )
        encoder = stream.codec_context
        encoder.height, encoder.width = frames[0].shape[:2]
        encoder.pix_fmt = pixels
        if aspect:
            encoder.sample_aspect_ratio = aspect
        if times:
            stream.codec_context.time_base = Fraction(1, 1000)
        if rotation:
            stream.set_display_rotation(rotation)
        for number, array in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(array), "rgb24")
            frame.pts, frame.time_base = times[number] if times else 100 * number, Fraction(1, 1000)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def write_seq(path, frames, kind=2, trailer=8, declared=None):
    """NorPix video at 10 frames a second: PNG records, or raw BGR if `kind` is 200."""
    height, width = frames[0].shape[:2]
    header, size = bytearray(1024), height * width * 3
    struct.pack_into("<I", header, 0, 0xFEED)
    count = len(frames) if declared is None else declared
    struct.pack_into("<9I", header, 548, width, height, 24, 8, size, kind, count, 0, size + trailer)
    records = []
    for number, array in enumerate(frames):
        data = array[..., ::-1].tobytes()
        if kind != 200:
            Image.fromarray(array).save(buffer := io.BytesIO(), "PNG")
            data = struct.pack("<I", buffer.tell() + 4) + buffer.getvalue()
        records.append(
            data + struct.pack("<IH", 77 + number // 10, number % 10 * 100).ljust(trailer, b"\0")
        )
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(header + b"".join(records))
    return path


def write_text(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    return path


def pascal_text(boxes, origin=0):
    """An INRIA annotation of zero-based `xyxy` boxes."""
    lines = [
        f"Objects with ground truth : {len(boxes)}",
        f"# Top left pixel co-ordinates : ({origin}, {origin})",
    ]
    for left, top, right, bottom in np.array(boxes, int).reshape(-1, 4) + origin:
        corners = f"({left}, {top}) - ({right - 1}, {bottom - 1})"
        lines.append(
            f'Bounding box for object 1 "PASperson" (Xmin, Ymin) - (Xmax, Ymax) : {corners}'
        )
    return "\n".join(lines) + "\n"


def toy_scene(random, people, height=100):
    """Blotchy noise with dark stick figures, and their `xyxy` boxes."""
    blotches = Image.fromarray(random.integers(70, 255, (12, 16, 3), dtype=np.uint8))
    image, boxes, unit = (
        np.array(blotches.resize((256, 176), Image.Resampling.BICUBIC)),
        [],
        height / 100,
    )
    for _ in range(14):  # Stray limbs.
        y, x, (tall, wide) = (
            random.integers(176),
            random.integers(256),
            random.integers((10, 6), (60, 30)),
        )
        image[y : y + tall, x : x + wide] = random.integers(0, 150, 3)
    for slot in range(people):
        left, top = 20 + 120 * slot + random.integers(50), 16 + random.integers(40)
        for x0, y0, x1, y1 in (13, 0, 28, 16), (3, 16, 38, 58), (6, 58, 17, 100), (24, 58, 35, 100):
            rows, columns = (
                slice(top + int(y0 * unit), top + int(y1 * unit)),
                slice(left + int(x0 * unit), left + int(x1 * unit)),
            )
            image[rows, columns] = random.integers(0, 90, 3)
        slips = random.integers(-5, 6, 4)  # Labels are never exact.
        boxes.append(
            (slips + np.array([left, top, left + round(41 * unit), top + height])).tolist()
        )
    return image, boxes


def write_toy_inria(folder, images=40, backgrounds=12, height=100, seed=0):
    random = np.random.default_rng(seed)
    for number in range(images):
        image, boxes = toy_scene(random, 2, height)
        write_image(folder / "pos" / f"{number}.png", image)
        write_text(folder / "annotations" / f"{number}.txt", pascal_text(boxes))
    for number in range(backgrounds):
        write_image(folder / "neg" / f"{number}.png", toy_scene(random, 0)[0])
    return folder
