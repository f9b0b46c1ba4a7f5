"""A close look at single boxes: is it a person, and where exactly?"""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ..backend.dispatch import takes_cuda_path
from ..backend.threads import parallel_map
from ..errors import require
from ..features import axes
from ..features.geometry import Window
from ..kernels.channels import CHANNELS, cell_channels
from ..kernels.crop import crop_regions
from ..kernels.luv import rgb_to_luv
from ..kernels.resample import resample
from ..learn.network import Layers, Network
from .offsets import OFFSETS, moved

OFFSET_UNITS = (0.1, 0.1, 0.2)  # In which the network gives offsets, so that all are about 1.
_MOST_OFFSET = 0.6  # A larger correction is beyond what the network has seen.
_CPU_PIXELS = 150_000  # Examined at a time: few enough to stay in the cache.
_LARGEST = 256


@dataclass(frozen=True)
class VerifierSettings:
    """How finely a verifier sees, and its size.

    Args:
        size: Rows and columns of pixels to which a box's crop is scaled.
        shrink: Side of the square of those pixels that is averaged into a cell: 2, 4 or 8.
        layers: The network over the cells' ten channels.
    """

    size: tuple[int, int] = (96, 48)
    shrink: int = 4
    layers: Layers = field(default_factory=Layers)

    def __post_init__(self) -> None:
        require(self.shrink in (2, 4, 8), "shrink must be 2, 4 or 8")
        require(
            all(0 < side <= _LARGEST and side % self.shrink == 0 for side in self.size),
            f"size must be multiples of shrink, up to {_LARGEST}",
        )


class Verdict(NamedTuple):
    """What is seen in each crop."""

    presence: Tensor  # The log odds that the box matches a person.
    fit: Tensor  # The log odds that it does so closely.
    offsets: Tensor  # To that person.


class Verifier(nn.Module):
    """A small network over the channels of each box's own crop."""

    _units: Tensor

    def __init__(self, window: Window, settings: VerifierSettings) -> None:
        """`window` is the region around a box that is cropped."""
        super().__init__()
        self.window, self.settings = window, settings
        cells = settings.size[0] // settings.shrink, settings.size[1] // settings.shrink
        self.network = Network((CHANNELS, *cells), settings.layers, 2 + OFFSETS)
        self.register_buffer("_units", torch.tensor(OFFSET_UNITS), persistent=False)
        self.float()  # Whatever torch's default type is.

    def channels(self, crops: Tensor) -> Tensor:
        """The network's input, for uint8 RGB crops of any size."""
        if crops.shape[2:] != self.settings.size:
            crops = resample(crops, *map(axes.resizing, crops.shape[2:], self.settings.size))
        return cell_channels(rgb_to_luv(crops), self.settings.shrink)

    def examine(self, crops: Tensor, learning: bool = False) -> Verdict:
        """Look at uint8 RGB crops `(N, 3, h, w)`."""
        outputs = self.network(self.channels(crops), learning)
        return Verdict(outputs[:, 0], outputs[:, 1], outputs[:, 2:] * self._units)

    def forward(self, images: Tensor, boxes: Tensor, mirror: bool) -> tuple[Tensor, Tensor, Tensor]:
        """For boxes `(B, K, 4)` in images `(B, 3, H, W)`: the corrected boxes, presence and fit."""
        if not boxes.numel():
            return boxes, boxes[..., 0], boxes[..., 0]

        def look(regions: Tensor) -> Tensor:
            crops = crop_regions(images, regions, self.settings.size).flatten(0, 1)
            seen = torch.column_stack(self.examine(crops.flip(3) if mirror else crops))
            return seen.unflatten(0, regions.shape[:2])

        regions, parts = (
            self.window.around(boxes),
            min(-(-boxes.shape[1] * math.prod(self.settings.size) // _CPU_PIXELS), boxes.shape[1]),
        )
        steps = regions.tensor_split(1 if takes_cuda_path(images.device) else parts, 1)
        seen = torch.cat(parallel_map(look, steps, images.device), 1)
        offsets = seen[..., 2:].clamp(-_MOST_OFFSET, _MOST_OFFSET)
        if mirror:
            offsets[..., 0].neg_()
        return moved(boxes, offsets), seen[..., 0], seen[..., 1]
