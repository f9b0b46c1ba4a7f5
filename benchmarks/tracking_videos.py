"""Labelled videos for the tracking benchmarks: reading them, disturbing them, and scoring on them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from plsdet_torch import Detections
from plsdet_torch.data.labels import Labels, read_dataset, with_ignored
from plsdet_torch.evaluation import PROTOCOLS, evaluate, evaluate_identity

_SEARCHED_FROM = {"TUD-Campus": 100, "TUD-Stadtmitte": 100}  # Others from 50 px.
_PAN_VIEW = 0.6  # The share of the picture's width that a panning camera sees.


class Scores(NamedTuple):
    """The first three are in percent."""

    miss_rate: float
    idf1: float
    hota: float
    ids: int


@dataclass(frozen=True)
class Video:
    """All of it, in memory."""

    name: str
    min_height: float
    times: list[float]
    frames: list[Tensor]
    labels: list[Labels]

    @property
    def timed(self) -> list[tuple[float, Tensor]]:
        """As `track` takes it."""
        return list(zip(self.times, self.frames, strict=True))

    def pick(self, numbers: Iterable[int], *, true_times: bool = False) -> Video:
        """Some frames, with their own times or passed off as following each other."""
        numbers = list(numbers)
        return replace(
            self,
            times=[self.times[n] for n in numbers] if true_times else self.times[: len(numbers)],
            frames=[self.frames[number] for number in numbers],
            labels=[self.labels[number] for number in numbers],
        )

    def panned(self, views_a_second: float) -> Video:
        """As a camera that sweeps to and fro would see it. People who are cut off are ignored."""
        width = round(_PAN_VIEW * self.frames[0].shape[2])
        reach = self.frames[0].shape[2] - width
        frames = []
        labels = []
        for time, frame, truth in zip(self.times, self.frames, self.labels, strict=True):
            left = abs(round(time * views_a_second * width) % (2 * reach) - reach)
            frames.append(frame[:, :, left : left + width])
            boxes = truth.boxes - torch.tensor([left, 0, left, 0])
            outside = (boxes[:, 0] < 0) | (boxes[:, 2] > width)
            labels.append(replace(truth, boxes=boxes, ignore=truth.ignore | outside))
        return replace(self, frames=frames, labels=labels)

    def miss_rate(self, found: Iterable[Detections]) -> float:
        """In percent, by the fair protocol."""
        protocol = PROTOCOLS["mot"].from_height(self.min_height)
        return 100 * evaluate(zip(self.labels, found, strict=True), protocol).log_average_miss_rate

    def scores(self, tracked: Sequence[Detections], threshold: float) -> Scores:
        """The miss rate is of all boxes, and the rest of those with an id that reach `threshold`."""
        shown = [found[(found.scores >= threshold) & (found.ids > 0)] for found in tracked]
        identity = evaluate_identity([list(zip(self.labels, shown, strict=True))])
        return Scores(
            self.miss_rate(tracked), 100 * identity.idf1, 100 * identity.hota, identity.ids
        )


def read_videos(data: Path, ignore: Path | None) -> list[Video]:
    """The MOT sequences in `data`. The folder `ignore` has a table of regions for each."""
    dataset = read_dataset(data)
    videos = []
    for clip in dataset.clips:
        name = clip.source.name
        if ignore:
            (clip,) = with_ignored(replace(dataset, clips=[clip]), ignore / f"{name}.csv").clips
        frames, labels = zip(*clip.frames(), strict=True)
        times = [frame.clock for frame in frames]
        pixels = [frame.pixels for frame in frames]
        videos.append(Video(name, _SEARCHED_FROM.get(name, 50), times, pixels, list(labels)))
    return videos
