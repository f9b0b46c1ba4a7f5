"""Checking a data set before any time is spent on it."""

from torch import Tensor

from ..data.images import upright_size
from ..data.labels import Clip, Dataset
from ..errors import InputError

_MAX_OVERHANG = 10  # How many times as tall as their image a person may be.


def _frame_size(clip: Clip) -> tuple[int, int]:
    """Width and height, which for a video are its first frame's."""
    source = clip.source
    needed = [
        source.stills[number] for number in clip.labels if number in source.stills
    ] or source.files
    for path in needed:
        if not path.exists():
            raise InputError(f"{path}: is labelled but missing; add the file, or remove its labels")
    if source.stills and (absent := set(clip.labels) - set(source.stills)):
        raise InputError(
            f"{source.path}: frame {min(absent) + 1} is labelled but missing; add it, or remove its labels"
        )
    if source.is_still or source.stills:
        return upright_size(needed[0])
    height, width = next(source.frames()).pixels.shape[1:]
    return width, height


def _fault(boxes: Tensor, width: int, height: int) -> str | None:
    """The first impossible box, and how it stands to the image."""
    for left, top, right, bottom in boxes.tolist():
        box = f"({left:.0f}, {top:.0f}, {right:.0f}, {bottom:.0f})"
        if right <= 0 or bottom <= 0 or left >= width or top >= height:
            return f"{box} lies outside"
        if bottom - top > _MAX_OVERHANG * height:
            return f"{box} is past the limit of {_MAX_OVERHANG} times the height of"
    return None


def check_dataset(dataset: Dataset) -> None:
    """Refuse missing or unreadable images, and people who lie wholly outside theirs or dwarf it."""
    for clip in dataset.clips + dataset.backgrounds:
        width, height = _frame_size(clip)
        for number, labels in clip.labels.items():
            if fault := _fault(
                labels.boxes[~labels.ignore & (labels.visibility > 0)], width, height
            ):
                place = "" if clip.source.is_still else f" in frame {number + 1}"
                raise InputError(
                    f"{clip.source.path}:{place} the box {fault} the {width}×{height} image; "
                    "correct it, or rescale the labels if the image was resized"
                )
