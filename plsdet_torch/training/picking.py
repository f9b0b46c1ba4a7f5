"""Picking the frames whose labels are most worth correcting: doubtful ones, unlike each other."""

import copy
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from ..data.frames import ALL_FRAMES, Frame
from ..data.sources import Source
from ..feeding import detect_frames
from ..runtime.detector import Detector

_CANDIDATES_EACH = 10  # Frames that are searched for each one that is picked.
_FEWEST_CANDIDATES = 300
_THUMBNAIL = 24, 32
_LEAST_DOUBT = 0.25  # Of the mean: a model that sees nobody in a frame may be sure and wrong.


class _Candidate(NamedTuple):
    source: int
    number: int
    scores: Tensor
    thumbnail: Tensor


def _spaced(sources: Sequence[Source], frames: range, most: int) -> Iterator[tuple[int, range]]:
    """Sources by index, and frames of each, which are about `most` in all and evenly spaced."""
    lengths = [max(source.expected_frames(frames), 1) for source in sources]
    step = max(sum(lengths) // most, 1)
    before = 0
    for index, length in enumerate(lengths):
        if (first := -before % step) < length:
            yield index, frames[first::step]
        before += length


def _thumbnail(pixels: Tensor) -> Tensor:
    step = max(min(pixels.shape[1:]) // (4 * _THUMBNAIL[0]), 1)
    return functional.adaptive_avg_pool2d(pixels[:, ::step, ::step].float(), _THUMBNAIL).flatten()


def _doubts(scores: Sequence[Tensor], threshold: float) -> Tensor:
    """For each frame, a soft count of its boxes that score near the threshold."""
    distances = torch.cat(list(scores)).sub(threshold).abs()
    if not len(distances) or not math.isfinite(threshold):
        return torch.ones(len(scores))
    near = distances.median().clamp_min(1e-6) / 2  # Models score on different scales.
    counts = torch.stack([(-((some - threshold) / near).square()).exp().sum() for some in scores])
    return counts / counts.mean().clamp_min(1e-6) + _LEAST_DOUBT


def _most_useful(candidates: Sequence[_Candidate], threshold: float, count: int) -> list[int]:
    """Greedily, by doubt times the distance, in looks and in time, to the nearest earlier pick."""
    doubts = _doubts([candidate.scores for candidate in candidates], threshold)
    thumbnails = torch.stack([candidate.thumbnail for candidate in candidates])
    sources = torch.tensor([candidate.source for candidate in candidates])
    usual_difference = (thumbnails - thumbnails.mean(0)).norm(dim=1).median().clamp_min(1)
    even_gap = len(candidates) / count
    places = torch.arange(len(candidates))
    novelty = torch.ones(len(candidates))
    picked = []
    for _ in range(min(count, len(candidates))):
        best = int((doubts * novelty).argmax())
        picked.append(best)
        unlike = (thumbnails - thumbnails[best]).norm(dim=1) / usual_difference
        apart = ((places - best).abs() / even_gap).where(sources == sources[best], 1)
        novelty = novelty.minimum(unlike.clamp_max(1) * apart.clamp_max(1))
        novelty[best] = -1
    return sorted(picked)


def pick_frames(
    detector: Detector, sources: Sequence[Source], count: int, frames: range = ALL_FRAMES
) -> dict[Source, list[int]]:
    """The numbers of `count` of the sources' `frames`, or of all if there are fewer.

    Only evenly spaced frames are searched, ten for each pick. Those that cannot be read are passed
    over: whoever then reads the source reports its damage.
    """
    most = max(_CANDIDATES_EACH * count, _FEWEST_CANDIDATES)
    readable = (
        (item, index)
        for index, wanted in _spaced(sources, frames, most)
        for item in sources[index].read(wanted)
        if isinstance(item, Frame)
    )
    searching = copy.copy(detector).configure(threshold=-math.inf)
    candidates = [
        _Candidate(index, frame.number, found.scores, _thumbnail(frame.pixels))
        for frame, index, found in detect_frames(searching, readable)
    ]
    picked: dict[Source, list[int]] = {}
    for index in _most_useful(candidates, detector.threshold, count) if candidates else ():
        candidate = candidates[index]
        picked.setdefault(sources[candidate.source], []).append(candidate.number)
    return picked
