"""Dividing a data set into a part to train on and a part to validate on."""

from dataclasses import replace

import torch

from ..data.labels import Clip, Dataset, Labels
from ..evaluation import Curve, Protocol, detect_labelled, evaluate
from ..runtime.detector import Detector


def _divide(
    clips: list[Clip], share: float, generator: torch.Generator
) -> tuple[list[Clip], list[Clip]]:
    if len(clips) == 1 and len(clips[0].labels) > 1:  # One video: its end is held out.
        frames = sorted(clips[0].labels)
        cut = len(frames) - min(max(round(share * len(frames)), 1), len(frames) - 1)
        return [clips[0].only(frames[:cut])], [clips[0].only(frames[cut:])]
    count = min(max(round(share * len(clips)), 1), len(clips) - 1)
    held_out = set(torch.randperm(len(clips), generator=generator)[:count].tolist())
    return (
        [clip for index, clip in enumerate(clips) if index not in held_out],
        [clip for index, clip in enumerate(clips) if index in held_out],
    )


def split(dataset: Dataset, share: float, generator: torch.Generator) -> tuple[Dataset, Dataset]:
    """The training and validation parts. Whole images or videos are held out, at random."""
    clips = _divide(dataset.clips, share, generator)
    backgrounds = _divide(dataset.backgrounds, share, generator)
    return (
        replace(dataset, clips=clips[0], backgrounds=backgrounds[0]),
        replace(dataset, clips=clips[1], backgrounds=backgrounds[1]),
    )


def _only_labelled_people(labels: Labels) -> Labels:
    """The same labels with all the rest of the image ignored."""
    everywhere = labels.boxes.new_tensor([[-1e9, -1e9, 1e9, 1e9]])
    return Labels.of(
        torch.cat([labels.boxes, everywhere]), torch.cat([labels.ignore, labels.ignore.new_ones(1)])
    )


def scorable(held_out: Dataset) -> list[Clip]:
    """The clips as they are scored.

    Where a data set has person-free images, false positives are counted on those alone: such sets,
    like INRIA, leave some people in their other images unlabelled.
    """
    if not held_out.backgrounds:
        return held_out.clips
    return held_out.backgrounds + [
        replace(
            clip, labels={number: _only_labelled_people(own) for number, own in clip.labels.items()}
        )
        for clip in held_out.clips
    ]


def validate(detector: Detector, held_out: Dataset) -> Curve:
    """Score a detector on the people tall enough for it to search for."""
    frames = detect_labelled(detector, scorable(held_out), "orig" if detector.has_gates else None)
    curve = evaluate(frames, Protocol(heights=(detector.min_height, detector.max_height)))
    return replace(curve, images=len(held_out.backgrounds) or curve.images)
