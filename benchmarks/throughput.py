"""`plsdet track` and `detect` beside a plain loop that decodes and searches: speed, cores and memory.

    python benchmarks/throughput.py [--video FILE]

It needs only the demo clip, from which it makes long videos and many small images. The commands are
timed by their summaries, which leave out Python's start and include the loading of the kernels.
"""

import argparse
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import torch
from common import CLIP, print_table, read_frames, repeat_clip, write_jpeg

import plsdet_torch as plsdet
from plsdet_torch.batch.inputs import find_sources

MIN_HEIGHT = 100
_LONGER = 5  # The long video over the short one.


class Run(NamedTuple):
    """A process that has ended."""

    seconds: float
    megabytes: float  # At its peak.
    output: str

    @property
    def speed(self) -> float:
        """A command's frames a second."""
        return json.loads(self.output)["frames_per_second"]


def python(*arguments: object) -> Run:
    """Run Python, and watch its memory."""
    started = time.perf_counter()
    with (
        tempfile.TemporaryFile("w+") as output,
        subprocess.Popen([sys.executable, *map(str, arguments)], stdout=output) as process,
    ):
        peak = 0.0
        while process.poll() is None:  # The kernel's own count would include this process's memory.
            status = Path(f"/proc/{process.pid}/status").read_text()
            peak = int(found[1]) / 1024 if (found := re.search(r"VmHWM:\s*(\d+)", status)) else peak
            time.sleep(0.02)
        if process.returncode:
            raise SystemExit(f"{arguments} failed")
        output.seek(0)
        return Run(time.perf_counter() - started, peak, output.read())


def command(name: str, source: Path, scratch: Path, cores: int, *options: object) -> Run:
    """Run `plsdet` into an empty folder."""
    shutil.rmtree(scratch / "out", ignore_errors=True)
    usual = "--out", scratch / "out", "--device", "cpu", "--threads", cores, "--json"
    return python("-m", "plsdet_torch", name, source, *usual, "--min-height", MIN_HEIGHT, *options)


def plain_loop(name: str, path: Path) -> float:
    """Frames a second, warm, on one thread, writing nothing."""
    torch.set_num_threads(1)
    detector = plsdet.load(device="cpu", min_height=MIN_HEIGHT)
    list(detector.track(read_frames(CLIP, 12)))
    frames = (frame for source in find_sources([path]) for frame in source.frames())
    started = time.perf_counter()
    if name == "track":
        results = detector.track((frame.clock, frame.pixels) for frame in frames)
    else:
        results = (detector(frame.pixels) for frame in frames)
    return sum(1 for _ in results) / (time.perf_counter() - started)


def speeds(video: Path, images: Path, scratch: Path) -> Iterator[list[str]]:
    """The rows of the table of speeds."""
    for name, source, kind in (
        ("track", video, "one video"),
        ("detect", video, "one video"),
        ("detect", images, "images of 320×240"),
    ):
        loop = plain_loop(name, source)
        one, two = (command(name, source, scratch, cores).speed for cores in (1, 2))
        yield [f"`{name}`, {kind}", f"{loop:.0f}", f"{one / loop:.0%}", f"{two / one:.2f}×"]


def peaks(frames: int, scratch: Path) -> Iterator[list[str]]:
    """The rows of the table of memory, for one process."""
    for count in frames, _LONGER * frames:
        video = repeat_clip(scratch / f"{count}.mp4", count)
        yield [f"`track`, {count:,} frames", f"{command('track', video, scratch, 1).megabytes:.0f}"]


def one_image(image: Path, scratch: Path) -> None:
    """Print the costs of starting, and of the largest usual image."""
    runs = (command("detect", image, scratch, 1) for _ in range(5))
    extra = statistics.median(run.seconds - python("-c", "import torch").seconds for run in runs)
    print(f"\nOne image: {extra:.2f} s more than `import torch`")
    write_jpeg(scratch / "8k.jpg", read_frames(CLIP, 1)[0].repeat(1, 8, 10)[:, :4320])
    large = command("detect", scratch / "8k.jpg", scratch, 2, "--min-height", 50)
    print(f"An 8K image, from 50 px: {large.megabytes:.0f} MB")
    os.environ["NUMBA_CACHE_DIR"] = str(scratch / "no kernels")
    print(f"The first run, which compiles: {command('detect', image, scratch, 1).seconds:.0f} s")


def main() -> None:
    """Run the benchmark."""
    parts = ["speed", "memory", "image"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--video", type=Path, help="to time in place of the repeated demo clip")
    parser.add_argument("--frames", type=int, default=3000, help="of the repeated demo clip")
    parser.add_argument("--images", type=int, default=3000)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        images = scratch / "images"
        images.mkdir()
        frames = read_frames(CLIP)
        for number in range(options.images):
            write_jpeg(images / f"{number}.jpg", frames[number % len(frames)][:, 100:340, 360:680])
        if "speed" in options.only:
            video = options.video or repeat_clip(scratch / "video.mp4", options.frames)
            header = "Work", "Plain loop, frames/s", "Command, one core", "Two cores against one"
            print_table("Speed", header, speeds(video, images, scratch))
        if "memory" in options.only:
            print_table("Peak memory", ["Work", "MB"], peaks(options.frames, scratch))
        if "image" in options.only:
            one_image(images / "0.jpg", scratch)


if __name__ == "__main__":
    main()
