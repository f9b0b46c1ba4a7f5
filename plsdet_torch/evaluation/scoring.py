"""From labelled frames and their detections to a curve."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import groupby

import numpy as np

from ..boxes import Detections
from ..data.labels import Clip, Labels
from ..errors import InputError
from ..feeding import detect_frames
from ..online import OnlineSettings
from ..runtime.detector import Detector
from .curve import Curve
from .matching import HIT, IGNORED, is_blank, match
from .protocols import Protocol


class NobodyCountsError(InputError):
    """The labels hold no person that the protocol counts."""


def evaluate(frames: Iterable[tuple[Labels, Detections]], protocol: Protocol) -> Curve:
    """Score one (truth, detections) pair for each frame, frames with neither included."""
    scores = []
    outcomes = []
    people = images = 0
    for labels, detections in frames:
        images += 1
        if is_blank(labels, detections):
            continue
        truth, found = protocol.applied(labels, detections)
        scores.append(found.scores.numpy())
        outcomes.append(match(found.boxes, truth, protocol.overlap))
        people += int((~truth.ignore).sum())
    if not people:
        raise NobodyCountsError(
            "no labelled person counts under this protocol, so there is no miss rate"
        )
    score = np.concatenate(scores)
    outcome = np.concatenate(outcomes)
    order = np.argsort(-score, kind="stable")
    order = order[outcome[order] != IGNORED]
    return Curve(score[order], outcome[order] == HIT, people, images)


def detect_labelled(
    detector: Detector, clips: Iterable[Clip], online: str | OnlineSettings | None = None
) -> Iterator[tuple[Labels, Detections]]:
    """Run a detector on every labelled frame. Each video is a stream of its own; images share nothing."""
    for video, group in groupby(clips, lambda clip: None if clip.source.is_still else clip):
        frames = (labelled for clip in group for labelled in clip.frames())
        search = partial(detector.stream, online=online) if video else None
        yield from ((labels, found) for _, labels, found in detect_frames(detector, frames, search))
