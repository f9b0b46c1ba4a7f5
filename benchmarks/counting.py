"""Counts from tracks against counts from labels, and the time that a long video's tracks take."""

import subprocess
import sys
import tempfile
import time
from argparse import ArgumentParser
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from common import print_table

import plsdet_torch as plsdet
from plsdet_torch.counting import Line, Paths, Zone
from plsdet_torch.counting.counts import visit_figures
from plsdet_torch.data.frames import Frame, no_pixels
from plsdet_torch.data.labels import Clip, read_dataset
from plsdet_torch.data.results import FORMATS, Results

_SEARCHED_FROM = {"TUD-Campus": 100, "TUD-Stadtmitte": 100}  # Others from 50 px.
_FPS = 25
_PEOPLE = 8  # In view at once, in the long video.
_WALK = 250  # Frames that each of them takes to cross it.


def _tracked_and_labelled(clip: Clip) -> list[Paths]:
    frames = [frame for frame, _ in clip.frames()]
    detector = plsdet.load("default", min_height=_SEARCHED_FROM.get(clip.source.name, 50))
    found = detector.track(((frame.clock, frame.pixels) for frame in frames), on_host=True)
    labelled = (
        plsdet.Detections(labels.boxes, labels.visibility, labels.ids)[~labels.ignore]
        for labels in clip.labels.values()
    )
    times = {frame.number: frame.clock for frame in frames}
    size = frames[0].shown_size
    sides = (Results.of_frames(dict(zip(times, side, strict=True))) for side in (found, labelled))
    return [Paths.of(replace(results, times=times, size=size)) for results in sides]


def _crossings(paths: Paths) -> str:
    width, height = paths.size
    inward = Line((width / 2, 0), (width / 2, height)).crossings(paths).inward
    return f"{inward.sum()} in, {(~inward).sum()} out"


def _dwell(paths: Paths, margin: float) -> str:
    """In the picture, less a share of its width at each side."""
    width, height = paths.size
    left = margin * width
    zone = Zone(((left, 0), (width - left, 0), (width - left, height), (left, height)))
    figures = visit_figures([zone.visits(paths)])
    return "{visits} × {mean_dwell} s; {visitors} × {dwell_per_visitor} s".format_map(figures)


def _against_labels(data: Path) -> Iterator[list[str]]:
    for clip in read_dataset(data).clips:
        for side, paths in zip(("tracks", "labels"), _tracked_and_labelled(clip), strict=True):
            yield [clip.source.name, side, _crossings(paths), _dwell(paths, 0.25), _dwell(paths, 0)]


def _write_walkers(path: Path, format: str, frames: int) -> None:
    lanes = np.arange(_PEOPLE)
    pixels = no_pixels(480, 640)
    with path.open("w") as file:
        file.write(FORMATS[format].header)
        for number in range(frames):
            lap, step = np.divmod(number + lanes * _WALK // _PEOPLE, _WALK)
            corners = np.stack([step * 600 / _WALK, 40.0 * lanes], 1)
            boxes = torch.from_numpy(np.concatenate([corners, np.add(corners, (41, 100))], 1))
            ids = torch.from_numpy(1 + lap * _PEOPLE + lanes)
            found = plsdet.Detections(boxes, torch.rand(_PEOPLE), ids)
            file.write(FORMATS[format].rows(Frame(number, number / _FPS, pixels), found))


def _timed(minutes: list[float]) -> Iterator[list[object]]:
    places = "--line", "a=320,0,320,480", "--zone", "b=160,0,480,0,480,480,160,480", "--every", "60"
    for length in minutes:
        for format in "jsonl", "csv":
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder) / f"walkers.{format}"
                _write_walkers(path, format, round(length * 60 * _FPS))
                command = sys.executable, "-m", "plsdet_torch", "count", path, "--out", folder
                started = time.perf_counter()
                subprocess.run([*command, *places], check=True, stdout=subprocess.DEVNULL)
                yield [f"{length:g}", format, f"{time.perf_counter() - started:.1f}"]


def main(arguments: list[str] | None = None) -> None:
    """Print the tables."""
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="MOT sequences, whose labels have ids")
    parser.add_argument("--minutes", type=float, nargs="*", default=[1, 60], help="to be timed")
    options = parser.parse_args(arguments)
    if options.data:
        header = "Video", "From", "Middle column", "Dwell, middle half", "Dwell, whole picture"
        print_table(
            "Counts; dwell is for visits, then for visitors", header, _against_labels(options.data)
        )
    if options.minutes:
        title = f"`plsdet count --out`, {_PEOPLE} people in view at {_FPS} frames/s"
        print_table(title, ("Minutes", "Format", "Seconds"), _timed(options.minutes))


if __name__ == "__main__":
    main()
