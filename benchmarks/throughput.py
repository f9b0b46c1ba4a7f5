"""`plsdet detect` beside decoding plus detection in a plain loop: speed, scaling, memory and start-up.

    python benchmarks/throughput.py

It needs only the demo clip, from which it makes long videos and many small images.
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
from pathlib import Path

import torch
from common import CLIP, print_table, read_frames, repeat_clip, write_jpeg

import plsdet_torch as plsdet
from plsdet_torch.batch.inputs import find_sources

MIN_HEIGHT = 100


def run(*arguments: object) -> tuple[float, float, str]:
    """A Python process's seconds, its peak megabytes, and its output."""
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
        return time.perf_counter() - started, peak, output.read()


def detect(source: Path, *options: object) -> tuple[float, float, dict]:
    """The same for the command, with its summary."""
    out = source.parent / "out"
    shutil.rmtree(out, ignore_errors=True)
    seconds, memory, text = run(
        "-m", "plsdet_torch", "detect", source, "--out", out, "--device", "cpu", "--json", *options
    )
    return seconds, memory, json.loads(text)


def plain_loop(source: Path) -> float:
    """Frames a second, warm, on one thread, writing nothing."""
    torch.set_num_threads(1)
    detector, sources = plsdet.load(device="cpu", min_height=MIN_HEIGHT), find_sources([source])
    detector(next(sources[0].frames()).pixels)
    started = time.perf_counter()
    return len([len(detector(frame.pixels)) for own in sources for frame in own.frames()]) / (
        time.perf_counter() - started
    )


def main() -> None:
    """Run the benchmark."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--frames", type=int, nargs=2, default=[1000, 10_000], help="of the two videos"
    )
    parser.add_argument("--images", type=int, default=5000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder, frames = Path(scratch), read_frames(CLIP)
        short, long = (repeat_clip(folder / f"{count}.mp4", count) for count in options.frames)
        (images := folder / "images").mkdir()
        for number in range(options.images):
            write_jpeg(images / f"{number}.jpg", frames[number % len(frames)][:, 100:340, 360:680])
        write_jpeg(folder / "8k.jpg", frames[0].repeat(1, 8, 10)[:, :4320])

        rows, peaks = [], {}
        for name, source in (
            (f"{options.frames[0]:,} frames", short),
            (f"{options.images:,} images, 320×240", images),
        ):
            loop = plain_loop(source)
            (_, _, one), (_, peaks[name], two) = (
                detect(source, "--min-height", MIN_HEIGHT, "--threads", threads)
                for threads in (1, 2)
            )
            speed = one["frames_per_second"]
            rows.append(
                [
                    name,
                    f"{loop:.0f}",
                    f"{speed / loop:.0%}",
                    f"{two['frames_per_second'] / speed:.2f}×",
                ]
            )
        print_table(
            "Speed",
            ["Input", "Plain loop, frames/s", "Command, one core", "Two cores against one"],
            rows,
        )

        _, peaks[f"{options.frames[1]:,} frames"], summary = detect(
            long, "--min-height", MIN_HEIGHT, "--threads", 2
        )
        print(f"\nThe long video on two cores: {summary['frames_per_second']} frames/s")
        peaks["one 8K image, from 50 px"] = detect(folder / "8k.jpg")[1]
        print_table(
            "Peak memory", ["Input", "MB"], ([name, f"{peak:.0f}"] for name, peak in peaks.items())
        )

        extra = [detect(images / "0.jpg")[0] - run("-c", "import torch")[0] for _ in range(5)]
        os.environ["NUMBA_CACHE_DIR"] = str(folder / "no kernels")
        print(f"\nOne image: {statistics.median(extra):.2f} s more than `import torch`")
        print(f"The first run, which compiles: {detect(images / '0.jpg')[0]:.0f} s")


if __name__ == "__main__":
    main()
