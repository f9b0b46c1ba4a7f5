"""A close look at single boxes: is it a person, and where exactly?"""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ..backend.threads import map_slices
from ..boxes import BoxCoder
from ..errors import require
from ..features import axes
from ..features.geometry import Window
from ..kernels.channels import CHANNELS, cell_channels
from ..kernels.crop import crop_regions
from ..kernels.luv import rgb_to_luv
from ..kernels.resample import resample
from .base import Verdict
from .network import ConvNet, Layers

_CACHED_PIXELS = 150_000  # Of crops, that a CPU examines at a time.
_MAX_SIDE = 256


@dataclass(frozen=True)
class VerifierSettings:
    """How finely a verifier sees, and its size.

    Args:
        size: Rows and columns of pixels to which a box's crop is scaled.
        shrink: Side of the square of those pixels that is averaged into a cell: 2, 4 or 8.
        layers: The network over the cells' ten channels.
        widths: Whether it gives each person's own width. Otherwise boxes keep the window's shape.
        shift_std: The unit, in box heights, in which the network gives a box's shift.
        scale_std: The unit in which it gives the logarithm of a box's growth.
        max_delta: The most that either is obeyed; more is beyond what the network has seen.
    """

    size: tuple[int, int] = (96, 48)
    shrink: int = 4
    layers: Layers = field(default_factory=Layers)
    widths: bool = False
    shift_std: float = 0.1
    scale_std: float = 0.2
    max_delta: float = 0.6

    def __post_init__(self) -> None:
        require(self.shrink in (2, 4, 8), "shrink must be 2, 4 or 8")
        require(
            all(0 < side <= _MAX_SIDE and side % self.shrink == 0 for side in self.size),
            f"size must be multiples of shrink, up to {_MAX_SIDE}",
        )
        require(
            all(0 < value <= 2 for value in (self.shift_std, self.scale_std, self.max_delta)),
            "shift_std, scale_std and max_delta must be above 0 and at most 2",
        )


class Prediction(NamedTuple):
    """What is seen in each of `N` crops."""

    objectness: Tensor  # (N,): the log odds that the box matches a person
    quality: Tensor  # (N,): the log odds that it does so closely, once it is corrected
    deltas: Tensor  # (N, 4): to that person, by `Verifier.box_coder`


class Verifier(nn.Module):
    """A small network over the channels of each box's crop."""

    delta_std: Tensor
    max_deltas: Tensor

    def __init__(self, window: Window, settings: VerifierSettings) -> None:
        """`window` is the region around a box that is cropped."""
        super().__init__()
        self.window = window
        self.settings = settings
        self.box_coder = BoxCoder()
        rows, columns = (side // settings.shrink for side in settings.size)
        self.network = ConvNet(
            (CHANNELS, rows, columns), settings.layers, outputs=5 + settings.widths
        )
        # The settings are in heights, and the coder's dx is in widths.
        per_height = torch.tensor([1 / window.aspect, 1, 1, 1], dtype=torch.float32)
        std = per_height.new_tensor([settings.shift_std] * 2 + [settings.scale_std] * 2)
        self.register_buffer("delta_std", std * per_height, persistent=False)
        self.register_buffer("max_deltas", settings.max_delta * per_height, persistent=False)

    def channels(self, crops: Tensor) -> Tensor:
        """The network's input, for uint8 RGB crops of any size."""
        if crops.shape[2:] != self.settings.size:
            crops = resample(
                crops, *map(axes.resizing, crops.shape[2:], self.settings.size, strict=True)
            )
        return cell_channels(rgb_to_luv(crops), self.settings.shrink)

    def predict(self, crops: Tensor) -> Prediction:
        """Look at uint8 RGB crops `(N, 3, h, w)`."""
        objectness, quality, dx, dy, growth, *width = self.network(self.channels(crops)).unbind(1)
        deltas = torch.stack([dx, dy, *(width or [growth]), growth], 1) * self.delta_std
        return Prediction(objectness, quality, deltas)

    def forward(self, images: Tensor, boxes: Tensor, mirror: bool = False) -> Verdict:
        """Correct and score `(B, K, 4)` boxes of the window's shape in images, or in their mirrors."""
        if not boxes.numel():
            return Verdict(boxes, boxes[..., 0], boxes[..., 0])

        def look(regions: Tensor) -> Tensor:
            crops = crop_regions(images, regions, self.settings.size).flatten(0, 1)
            prediction = self.predict(crops.flip(3) if mirror else crops)
            return torch.column_stack(prediction).unflatten(0, regions.shape[:2])

        regions = self.window.around(boxes.detach())
        at_a_time = _CACHED_PIXELS / (len(images) * math.prod(self.settings.size))
        outputs = map_slices(look, regions, at_a_time, dim=1)
        deltas = outputs[..., 2:].clamp(-self.max_deltas, self.max_deltas)
        if mirror:
            deltas[..., 0].neg_()
        return Verdict(self.box_coder.decode(boxes, deltas), outputs[..., 0], outputs[..., 1])
