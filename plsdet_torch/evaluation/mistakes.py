"""A picture of a detector's worst mistakes, each shown once."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import torch
from PIL import Image, ImageDraw
from torch import Tensor

from ..boxes import Detections, box_iou, with_aspect
from ..data.drawing import contact_sheet
from ..data.frames import Frame
from ..data.labels import Clip, Labels
from ..features.geometry import Window
from ..kernels.crop import crop_regions
from ..pixels import as_tensor
from .matching import FALSE_POSITIVE, best_scores, is_blank, match
from .protocols import Protocol

_SHOWN = 24  # Mistakes of each kind on a sheet.
_CONSIDERED = 2000  # Of each kind. Among more, boxes that overlap by chance would join them all.
_SAME_PLACE = 0.3  # The IoU from which a box repeats one of an earlier frame.
_SOON = 25  # Frames within which a box repeats one that is merely near, as its walker's would be.
_WIDENED = 2.5  # The width for their height that boxes are given, to tell whether they are near.
_NEIGHBOURS = 2  # Single images this close in order may be frames of one video.
_VIEW = Window(160, 96, 100, 41)


class Mistake(NamedTuple):
    """A false positive, or a person who was missed or barely found."""

    badness: tuple[float, float]  # The greater, the worse.
    clip: Clip
    frame: int
    position: int  # Of the frame, among all the data set's.
    box: Tensor
    caption: str
    person: int | None = None


def _could_repeat(earlier: Mistake, later: Mistake) -> bool:
    if earlier.clip.source.is_still and later.clip.source.is_still:
        return 0 < later.position - earlier.position <= _NEIGHBOURS
    return earlier.clip is later.clip and earlier.position < later.position


def _repeated(groups: list[list[Mistake]], mistake: Mistake) -> list[Mistake] | None:
    """The group that a mistake continues: the same person's, or one that was last in its place."""
    candidates = [group for group in groups if _could_repeat(group[-1], mistake)]
    if mistake.person is not None:
        return next((group for group in candidates if group[-1].person == mistake.person), None)
    if not candidates:
        return None
    boxes = torch.stack([group[-1].box for group in candidates])
    iou = box_iou(mistake.box[None], boxes)[0]
    near = box_iou(with_aspect(mistake.box[None], _WIDENED), with_aspect(boxes, _WIDENED))[0]
    is_soon = torch.tensor([0 < mistake.frame - group[-1].frame <= _SOON for group in candidates])
    iou = torch.where(is_soon, near, iou)
    return candidates[int(iou.argmax())] if iou.max() >= _SAME_PLACE else None


def _worst_first(mistakes: Iterable[Mistake]) -> list[Mistake]:
    return sorted(mistakes, key=lambda mistake: mistake.badness, reverse=True)


def _different(mistakes: list[Mistake]) -> list[Mistake]:
    """The worst of each group that follows one thing through the frames."""
    visible = [mistake for mistake in mistakes if mistake.box[3] > mistake.box[1]]
    groups: list[list[Mistake]] = []
    for mistake in sorted(_worst_first(visible)[:_CONSIDERED], key=lambda one: one.position):
        if group := _repeated(groups, mistake):
            group.append(mistake)
        else:
            groups.append([mistake])
    return _worst_first(_worst_first(group)[0] for group in groups)[:_SHOWN]


def worst_mistakes(
    clips: Sequence[Clip], frames: Iterable[tuple[Labels, Detections]], protocol: Protocol
) -> tuple[list[Mistake], list[Mistake]]:
    """The best-scored false positives, and the worst-scored people, the tallest first among equals.

    `frames` holds a pair for each of the clips' labelled frames, in order.
    """
    wrong = []
    missed = []
    places = ((clip, number) for clip in clips for number in clip.labels)
    for position, (place, (labels, detections)) in enumerate(zip(places, frames, strict=True)):
        if is_blank(labels, detections):
            continue
        truth, found = protocol.applied(labels, detections)
        outcomes = match(found.boxes, truth, protocol.overlap)
        false = found[torch.from_numpy(outcomes == FALSE_POSITIVE)][:_SHOWN]
        for box, score in zip(false.boxes, false.scores.tolist(), strict=True):
            wrong.append(Mistake((score, 0), *place, position, box, f"false {score:.3g}"))
        scores = best_scores(truth.boxes, found, protocol.overlap)
        heights = truth.heights.tolist()
        for index in (~truth.ignore).nonzero()[:, 0].tolist():
            score = scores[index]
            caption = "missed" if score == -math.inf else f"weak {score:.3g}"
            badness = -score, heights[index]
            person = None if truth.ids is None else int(truth.ids[index])
            missed.append(Mistake(badness, *place, position, truth.boxes[index], caption, person))
    return _different(wrong), _different(missed)


def _tile(frame: Frame, mistake: Mistake, colour: str) -> Tensor:
    region = _VIEW.around(mistake.box.float() * frame.stretch)[None, None]
    crop = crop_regions(frame.shown()[None], region, (_VIEW.height, _VIEW.width))[0, 0]
    image = Image.fromarray(crop.permute(1, 2, 0).numpy())
    above, beside = _VIEW.context
    pen = ImageDraw.Draw(image)
    pen.rectangle((beside, above, image.width - beside, image.height - above), outline=colour)
    source = mistake.clip.source
    place = source.path.stem[-15:] if source.is_still else f"frame {mistake.frame}"
    caption = f"{mistake.caption}\n{place}".encode(errors="replace").decode()
    pen.text((2, 1), caption, "white", spacing=0, stroke_width=1, stroke_fill="black")
    return as_tensor(image)


def mistake_sheet(
    clips: Sequence[Clip], frames: Iterable[tuple[Labels, Detections]], protocol: Protocol
) -> Tensor:
    """uint8 RGB: the `worst_mistakes`, false positives in red and then people in yellow."""
    wrong, missed = worst_mistakes(clips, frames, protocol)
    shown = [(mistake, "red") for mistake in wrong] + [(mistake, "yellow") for mistake in missed]
    tiles = torch.zeros(max(len(shown), 1), 3, _VIEW.height, _VIEW.width, dtype=torch.uint8)
    for clip in dict.fromkeys(mistake.clip for mistake, _ in shown):
        numbers = {mistake.frame for mistake, _ in shown if mistake.clip is clip}
        for frame, _ in clip.only(numbers).frames():
            for slot, (mistake, colour) in enumerate(shown):
                if mistake.clip is clip and mistake.frame == frame.number:
                    tiles[slot] = _tile(frame, mistake, colour)
    return contact_sheet(tiles, _SHOWN // 2)
