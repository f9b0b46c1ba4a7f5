"""Checking a data set before any time is spent on it."""

from ..data.images import upright_size
from ..data.labels import Clip, Dataset
from ..errors import InputError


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


def check_dataset(dataset: Dataset) -> None:
    """Refuse missing or unreadable images, and people who lie wholly outside theirs."""
    for clip in dataset.clips + dataset.backgrounds:
        width, height = _frame_size(clip)
        for number, labels in clip.labels.items():
            boxes = labels.boxes[~labels.ignore & (labels.visibility > 0)]
            outside = (boxes[:, 2:] <= 0).any(1) | (
                boxes[:, :2] >= boxes.new_tensor([width, height])
            ).any(1)
            if outside.any():
                box = ", ".join(f"{side:.0f}" for side in boxes[outside][0].tolist())
                place = "" if clip.source.is_still else f" in frame {number + 1}"
                raise InputError(
                    f"{clip.source.path}: the box ({box}){place} lies outside the {width}×{height} image; "
                    "correct it, or rescale the labels if the image was resized"
                )
