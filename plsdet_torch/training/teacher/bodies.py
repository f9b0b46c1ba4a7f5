"""Reading two things from a describer's features: whether a box holds a whole body, and its outline.

Each is a PLS regression, learned from PASCAL VOC's `truncated` flags and from its masks.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional
from torchvision.ops import masks_to_boxes

from ...boxes import box_iou
from ...data.labels import Clip
from ...data.labels.voc import objects_picture
from ...errors import InputError
from ...kernels.crop import crop_regions
from ...learn.pls import fit_pls
from ..matching import is_upright
from .cache import Answer, file_digest, remembered
from .networks import Describer

_PATCHES = 12, 5  # That a box is stretched over. One more on every side shows what is around it.
_CELLS = 4  # Of an outline, along a patch's side.
OUTLINE = _PATCHES[0] * _CELLS, _PATCHES[1] * _CELLS
_COMPONENTS = {"wholeness": 8, "outline": 96}
_MAX_FLAGGED = 1200  # Images whose flags are learned from.
_SAME_OBJECT = 0.7  # The IoU between a person's box and that around their mask.
_BORDER = 255  # The number of the pixels between objects.
_FEWEST = (
    4  # People with a mask, whole ones and truncated ones, from which anything can be learned.
)


def _features(describer: Describer, pixels: Tensor, boxes: Tensor) -> tuple[Tensor, Tensor]:
    """Those that show wholeness `(N, F)`, and those of each patch in the boxes `(N, patches, C)`."""
    patch = (boxes[:, 2:] - boxes[:, :2]) / boxes.new_tensor(_PATCHES[::-1])
    regions = boxes + torch.cat([-patch, patch], 1)
    rows, columns = (describer.patch * (count + 2) for count in _PATCHES)
    overall, patches = describer(crop_regions(pixels[None], regions[None], (rows, columns))[0])
    inner = patches[:, 1:-1, 1:-1]
    ends = inner[:, :2].mean((1, 2)), inner[:, -2:].mean((1, 2))
    return torch.cat([overall, *ends], 1), inner.flatten(1, 2)


def _true_outlines(picture: Path, boxes: Tensor) -> tuple[Tensor, Tensor]:
    """Which boxes have a mask in VOC's picture, and those masks `(n, patches, cells)` from 0 to 1."""
    with Image.open(picture) as image:
        numbers = torch.from_numpy(np.array(image))
    objects = torch.tensor([n for n in numbers.unique().tolist() if n not in (0, _BORDER)])
    masks = numbers == objects[:, None, None]
    iou, nearest = box_iou(boxes.float(), masks_to_boxes(masks)).max(1)
    shares = masks[nearest].byte() * 255 + (numbers == _BORDER).byte() * 128
    cropped = crop_regions(shares[:, None], boxes[:, None], OUTLINE)[:, 0] / 255
    has_mask = iou > _SAME_OBJECT
    return has_mask, functional.pixel_unshuffle(cropped, _CELLS).flatten(2).mT[has_mask]


def _learn(describer: Describer, clips: Sequence[Clip]) -> Answer:
    samples: dict[str, list[tuple[Tensor, Tensor]]] = {name: [] for name in _COMPONENTS}
    for index, clip in enumerate(clips):
        picture = objects_picture(clip.source.path)
        if not picture and index >= _MAX_FLAGGED:
            continue
        frame, labels = next(clip.frames())
        upright = is_upright(labels.boxes)
        overall, patches = _features(describer, frame.pixels, labels.boxes[upright])
        sure = ~labels.ignore[upright]
        samples["wholeness"].append(
            (overall[sure], 1.0 - labels.is_truncated[upright][sure, None].float())
        )
        if picture:
            has_mask, outlines = _true_outlines(picture, labels.boxes[upright])
            samples["outline"].append((patches[has_mask].flatten(0, 1), outlines.flatten(0, 1)))
    maps: Answer = {}
    for name, pairs in samples.items():
        if len(pairs) < _FEWEST:
            raise InputError(
                "the teacher learns from PASCAL VOC's flags and masks; add it to the data"
            )
        features, responses = map(torch.cat, zip(*pairs, strict=True))
        fit = fit_pls(features, responses, _COMPONENTS[name])
        maps |= {f"{name}.weight": fit.coefficients().T, f"{name}.bias": fit.intercept()}
    return maps


class BodyReader:
    """Learns from those of the clips that are VOC's."""

    def __init__(self, describer: Describer, clips: Sequence[Clip]) -> None:
        flagged = [
            clip
            for clip in clips
            for labels in clip.labels.values()
            if labels.truncated is not None and is_upright(labels.boxes).any()
        ]
        lessons = [
            (file_digest(clip.source.path), clip.labels[0].boxes.tolist()) for clip in flagged
        ]
        self._describer = describer
        self._maps = remembered(
            (describer.name, _COMPONENTS, lessons), lambda: _learn(describer, flagged)
        )
        self.identity = (
            describer.name,
            [self._maps[f"{name}.bias"].tolist() for name in _COMPONENTS],
        )

    def _read(self, name: str, features: Tensor) -> Tensor:
        return functional.linear(features, self._maps[f"{name}.weight"], self._maps[f"{name}.bias"])

    def __call__(self, pixels: Tensor, boxes: Tensor) -> Answer:
        """For boxes in an image: `wholeness` `(N,)`, about 0 to 1, and uint8 `outlines`."""
        overall, patches = _features(self._describer, pixels, boxes)
        cells = self._read("outline", patches).mT.unflatten(2, _PATCHES)
        outlines = functional.pixel_shuffle(cells, _CELLS)[:, 0]
        return {
            "wholeness": self._read("wholeness", overall)[:, 0],
            "outlines": (255 * outlines.clamp(0, 1)).byte(),
        }
