"""Dividing data sets into a part to train on and a part to validate on, which share no frame."""

import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import torch

from ..data.folders import natural_order
from ..data.images import upright_size
from ..data.labels import Clip, Dataset, Labels
from ..data.sources import Source
from ..data.text import listing
from ..files import file_digest

# Frames with people, and without, that a set holds out at most. Each round scores them all.
_MAX_HELD_OUT = 1000

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Part:
    """Clips with labels and person-free images, from any number of data sets.

    A set that has person-free images, as INRIA does, may leave some people in its other images
    unlabelled. Those images' sources are `incomplete`, and give neither background nor false positives.
    """

    clips: list[Clip]
    backgrounds: list[Clip]
    incomplete: frozenset[Source] = frozenset()

    @classmethod
    def of(cls, sets: Iterable[tuple[list[Clip], list[Clip]]]) -> Part:
        """From each set's clips and backgrounds."""
        part = cls([], [])
        for clips, backgrounds in sets:
            incomplete = part.incomplete | {clip.source for clip in clips if backgrounds}
            part = cls(part.clips + clips, part.backgrounds + backgrounds, incomplete)
        return part

    @property
    def complete(self) -> list[Clip]:
        """The clips in which every person is labelled."""
        return self.backgrounds + [
            clip for clip in self.clips if clip.source not in self.incomplete
        ]

    def ignoring_under(self, height: float, visibility: float) -> Part:
        """The same part, with the people who are smaller or less visible ignored."""

        def change(labels: Labels) -> Labels:
            unfit = (labels.heights < height) | (labels.visibility < visibility)
            return replace(labels, ignore=labels.ignore | unfit)

        return replace(self, clips=relabelled(self.clips, change))


def relabelled(clips: Iterable[Clip], change: Callable[[Labels], Labels]) -> list[Clip]:
    """The same clips with each frame's labels changed, in order."""
    return [
        replace(clip, labels={number: change(labels) for number, labels in clip.labels.items()})
        for clip in clips
    ]


def count_frames(clips: Iterable[Clip]) -> int:
    """Those that are labelled."""
    return sum(len(clip.labels) for clip in clips)


def count_people(clips: Iterable[Clip]) -> int:
    """Those who are not ignored."""
    return sum(int((~labels.ignore).sum()) for clip in clips for labels in clip.labels.values())


def frames_with_people(clips: Iterable[Clip], wanted: bool = True) -> list[Clip]:
    """The clips' frames that have someone who is not ignored, or else those that have not."""
    return [
        clip.only(numbers)
        for clip in clips
        if (numbers := [n for n, one in clip.labels.items() if bool(one.ignore.all()) != wanted])
    ]


def spread_frames(clips: Sequence[Clip], most: int, generator: torch.Generator) -> list[Clip]:
    """Up to `most` frames, one drawn from each of as many equal stretches of the clips."""
    frames = [(clip, number) for clip in clips for number in sorted(clip.labels)]
    if len(frames) <= most:
        return list(clips)
    starts = torch.arange(most + 1) * len(frames) // most
    drawn = starts[:-1] + (torch.rand(most, generator=generator) * starts.diff()).long()
    chosen: dict[Clip, list[int]] = {}
    for clip, number in (frames[index] for index in drawn.tolist()):
        chosen.setdefault(clip, []).append(number)
    return [clip.only(numbers) for clip, numbers in chosen.items()]


def may_be_one_recording(clips: Sequence[Clip]) -> bool:
    """Whether the clips are single images of one size, as the frames of a video would be."""
    if not all(clip.source.is_still for clip in clips):
        return False
    sizes = (upright_size(clip.source.path) for clip in clips)
    first = next(sizes, None)
    return all(size == first for size in sizes)


def _divide(
    clips: Sequence[Clip], share: float, generator: torch.Generator
) -> tuple[list[Clip], list[Clip]]:
    """Neighbouring frames are nearly the same picture, so of one recording the end is held out."""

    def count(total: int) -> int:
        return min(max(round(share * total), 1), total - 1)

    clips = [clip for clip in clips if clip.labels]
    if len(clips) == 1 and len(numbers := sorted(clips[0].labels)) > 1:
        cut = len(numbers) - count(len(numbers))
        return [clips[0].only(numbers[:cut])], [clips[0].only(numbers[cut:])]
    if may_be_one_recording(clips):
        order = sorted(clips, key=lambda clip: natural_order(clip.source.name), reverse=True)
    else:
        order = [clips[index] for index in torch.randperm(len(clips), generator=generator)]
    held_out = set(order[: count(len(clips))])
    return (
        [clip for clip in clips if clip not in held_out],
        [clip for clip in clips if clip in held_out],
    )


def _places(clip: Clip) -> dict[int, tuple[Path, int]]:
    """Each labelled frame's file, and its place in that file."""
    source = clip.source
    if source.stills:
        return {number: (source.stills[number], 0) for number in clip.labels}
    return {number: (source.files[0], number) for number in clip.labels}


def _without(clips: Sequence[Clip], held_out: Sequence[Clip]) -> list[Clip]:
    """The clips, less the frames that are held out too, whether in the same file or in a copy."""

    @cache
    def size(path: Path) -> int:
        return path.stat().st_size

    digest = cache(file_digest)
    held: dict[tuple[int, int], list[Path]] = {}
    for path, at in (place for clip in held_out for place in _places(clip).values()):
        held.setdefault((size(path), at), []).append(path)
    kept = []
    repeated = []
    for clip in clips:
        numbers = [
            number
            for number, (path, at) in _places(clip).items()
            if not any(digest(path) == digest(other) for other in held.get((size(path), at), ()))
        ]
        if numbers:
            kept.append(clip.only(numbers))
        if len(numbers) < len(clip.labels):
            repeated.append(clip.source.name)
    if repeated:
        log.warning("not trained on, as they repeat held-out frames: %s", listing(repeated))
    return kept


def split(datasets: Sequence[Dataset], share: float, seed: int) -> tuple[Part, Part]:
    """The training and the held-out part. Each set gives its share of whole images or videos."""
    generator = torch.Generator().manual_seed(seed)
    training = []
    held_out = []
    aside = []
    for dataset in datasets:
        clips, held_clips = _divide(dataset.clips, share, generator)
        backgrounds, held_backgrounds = _divide(dataset.backgrounds, share, generator)
        training.append((clips, backgrounds))
        aside += held_clips + held_backgrounds
        held_clips = spread_frames(held_clips, _MAX_HELD_OUT, generator)
        held_backgrounds = spread_frames(held_backgrounds, _MAX_HELD_OUT, generator)
        held_out.append((held_clips, held_backgrounds))
    whole = Part.of(training)
    apart = replace(
        whole, clips=_without(whole.clips, aside), backgrounds=_without(whole.backgrounds, aside)
    )
    return apart, Part.of(held_out)
