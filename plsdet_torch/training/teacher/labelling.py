"""Bringing all sets to one meaning: a box is a whole upright person, and everyone else is ignored."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path

import torch
from torch import Tensor
from tqdm import tqdm

from ...boxes import Detections, box_iou, nms_mask
from ...data.folders import children
from ...data.images import IMAGE_SUFFIXES, upright_size
from ...data.labels import Clip, Dataset, Labels
from ...data.labels.model import NOBODY
from ...data.sources import Source
from ...errors import InputError
from ...settings import require_within
from ..matching import is_upright
from .bodies import OUTLINE, BodyReader
from .cache import Answer, file_digest, remembered
from .networks import Describer, Finder

_UNLABELLED = "unlabelled"  # In place of a protocol.
_VISIBLE_BOXES = "plain"  # The protocol of VOC's, COCO's and YOLO's layouts.
_DUPLICATE = 0.7  # The IoU from which two of the finder's boxes are one person.
_LABELLED = 0.5  # That from which its box is on someone who has a label.
_EDGE = 1.5  # Pixels from the image's edge within which a box has been cut by it.
_FAINT = 0.3  # The finder's least score at which there may be a person.
_LIKELY = 0.5
_TOO_MANY = 20  # Likely people, from which the finder misses others, so that nothing is background.
_SLIM = 0.4  # Width for height.
_CROWD = 10  # People, from which labellers put one box around the rest.

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TeacherSettings:
    """How large pretrained networks complete the labels of still images.

    Args:
        enabled: Whether they do. It needs the `teacher` extra, and PASCAL VOC among the sets.
        finder: A DETR model, by name or folder, which finds the people who have no label.
        describer: A DINOv2 model, whose features tell who is seen whole, and their outlines.
        min_score: People of whom the finder is less sure are ignored.
        min_wholeness: So are those who seem less likely to be seen from head to foot.
        whole_weight: How much more often scenes are made of a set that came with whole-body boxes.
    """

    enabled: bool = False
    finder: str = "facebook/detr-resnet-50"
    describer: str = "facebook/dinov2-small"
    min_score: float = 0.95
    min_wholeness: float = 0.75
    whole_weight: float = 3.0

    def __post_init__(self) -> None:
        require_within(self, min_score=(0, 1), min_wholeness=(0, 1), whole_weight=(0.01, 100))


def unlabelled_images(folder: str | PathLike[str]) -> Dataset:
    """A folder's images, as a set for the teacher to label."""
    paths = children(Path(folder), IMAGE_SUFFIXES)
    if not paths:
        raise InputError(f"{folder}: holds no images")
    return Dataset([Clip(Source(path, path.name), {0: NOBODY}) for path in paths], [], _UNLABELLED)


def _ask(clip: Clip, question: object, answer: Callable[[Tensor], Answer]) -> Answer:
    """What a network says of an image, which is decoded only if that is not yet known."""
    return remembered(
        (question, file_digest(clip.source.path), 0), lambda: answer(next(clip.frames())[0].pixels)
    )


def _seated(boxes: Tensor) -> Tensor:
    """What a wide box loses of its wholeness. VOC calls people whole who sit, or ride."""
    width, height = (boxes[:, 2:] - boxes[:, :2]).unbind(1)
    return (width / height - _SLIM).clamp_min(0)


class _Teacher:
    def __init__(
        self, settings: TeacherSettings, clips: Sequence[Clip], device: torch.device
    ) -> None:
        self._settings = settings
        self._finder = Finder(settings.finder, device)
        self._reader = BodyReader(Describer(settings.describer, device), clips)

    def _others(self, clip: Clip) -> Detections:
        """The people who have no label."""

        def find(pixels: Tensor) -> Answer:
            found = self._finder(pixels)
            return {"boxes": found.boxes, "scores": found.scores}

        answer = _ask(clip, self._finder.name, find)
        found = Detections(answer["boxes"].double(), answer["scores"])
        is_new = (box_iou(found.boxes, clip.labels[0].boxes) < _LABELLED).all(1)
        is_new &= found.scores >= _FAINT
        return found[nms_mask(found.boxes, found.scores, is_new, _DUPLICATE)]

    def _bodies(self, clip: Clip, boxes: Tensor, asked: Tensor) -> tuple[Tensor, Tensor]:
        """Which of the `asked` boxes hold a whole body, and every box's outline."""
        is_whole = torch.zeros_like(asked)
        outlines = torch.zeros(len(boxes), *OUTLINE, dtype=torch.uint8)
        if asked.any():
            question = self._reader.identity, boxes[asked].tolist()
            answer = _ask(clip, question, lambda pixels: self._reader(pixels, boxes[asked]))
            is_whole[asked] = (
                answer["wholeness"] - _seated(boxes[asked]) >= self._settings.min_wholeness
            )
            outlines[asked] = answer["outlines"]
        return is_whole, outlines

    def label(self, clip: Clip, is_complete: bool, has_whole_boxes: bool) -> Clip:
        """An image with its labels completed, if they are not, and with parts of people ignored."""
        given = clip.labels[0]
        others = Detections.empty() if is_complete else self._others(clip)
        labels = given.ignoring(others.boxes)
        boxes = labels.boxes
        is_sure = torch.cat([~given.ignore, others.scores >= self._settings.min_score])
        is_trusted = ~labels.ignore & has_whole_boxes
        size = boxes.new_tensor(upright_size(clip.source.path))
        is_inside = (boxes[:, :2] > _EDGE).all(1) & (boxes[:, 2:] < size - _EDGE).all(1)
        may_be_whole = is_sure & is_inside & is_upright(boxes) & ~labels.is_truncated
        is_whole, outlines = self._bodies(clip, boxes, may_be_whole | is_trusted)
        ignore = ~(is_whole | is_trusted)
        may_be_group = (len(boxes) >= _CROWD) & ~is_upright(boxes)
        truncated = ignore & ~may_be_group
        labels = Labels(boxes, ignore, labels.visibility, truncated=truncated, outlines=outlines)
        if (others.scores > _LIKELY).sum() >= _TOO_MANY:
            labels = labels.ignoring(torch.cat([0 * size, size])[None])
        return replace(clip, labels={0: labels})


def model_labelled(
    datasets: Sequence[Dataset], settings: TeacherSettings, device: torch.device
) -> list[Dataset]:
    """The sets as the teacher leaves them. Those with video are left as they are."""
    if not settings.enabled:
        if any(dataset.protocol == _UNLABELLED for dataset in datasets):
            raise InputError("unlabelled images need a recipe with a teacher, such as default-full")
        return list(datasets)
    log.info("the teacher is completing the labels")
    teacher = _Teacher(settings, [clip for dataset in datasets for clip in dataset.clips], device)

    def completed(dataset: Dataset) -> Dataset:
        if not all(clip.source.is_still for clip in dataset.clips):
            return dataset
        is_complete = not dataset.backgrounds and dataset.protocol != _UNLABELLED
        has_whole_boxes = dataset.protocol not in (_VISIBLE_BOXES, _UNLABELLED)
        clips = [
            teacher.label(clip, is_complete, has_whole_boxes)
            for clip in tqdm(dataset.clips, unit="image", leave=False, disable=None)
        ]
        weight = settings.whole_weight if has_whole_boxes else 1
        clips = [replace(clip, weight=weight) for clip in clips + dataset.backgrounds]
        return replace(dataset, clips=clips, backgrounds=[])

    return list(map(completed, datasets))
