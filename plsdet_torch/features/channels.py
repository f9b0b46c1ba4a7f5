"""The aggregated channels of Dollár et al. (2014) at one scale."""

from dataclasses import dataclass
from functools import lru_cache

import torch
from torch import Tensor

from ..kernels.channels import CHANNELS, COLOURS, cell_channels
from ..kernels.resample import Taps, resample
from . import axes

CHANNEL_NAMES = ("L", "U", "V", "magnitude", "0°", "30°", "60°", "90°", "120°", "150°")


@dataclass(frozen=True)
class ChannelSettings:
    """How channel features are computed.

    Args:
        shrink: Side of the square of pixels that is averaged into a cell: 2, 4 or 8.
        smooth_image: Smooth the image before taking gradients.
        spatial_votes: Share each pixel's orientation votes between the four nearest cells.
        filters: Decorrelating (LDCF) filters for each channel; any but 0 also halves the cells.
        overhang: Pixels by which a person's box may reach past the image's edge, at the window's scale.
        oversize: The tallest person searched for, as a multiple of the image's height.
        scales_per_octave: Pyramid levels for each halving; all but one are approximated.
    """

    shrink: int = 4
    smooth_image: bool = True
    spatial_votes: bool = False
    filters: int = 0
    overhang: int = 0
    scales_per_octave: int = 8
    oversize: float = 1.0

    def __post_init__(self) -> None:
        if self.shrink not in (2, 4, 8):
            raise ValueError(f"shrink must be 2, 4 or 8, not {self.shrink}")
        if not 0 <= self.overhang <= 64:
            raise ValueError(f"overhang must be from 0 to 64, not {self.overhang}")
        if not 1 <= self.oversize <= 2:
            raise ValueError(f"oversize must be from 1 to 2, not {self.oversize}")
        if not 0 <= self.filters <= 25:
            raise ValueError(f"filters must be from 0 to 25, not {self.filters}")
        if not 1 <= self.scales_per_octave <= 32:
            raise ValueError(
                f"scales_per_octave must be from 1 to 32, not {self.scales_per_octave}"
            )

    @property
    def stride(self) -> int:
        """Pixels between neighbouring features, and so between neighbouring windows."""
        return self.shrink * (2 if self.filters else 1)

    @property
    def planes(self) -> int:
        """Feature planes: the channels, or each channel's filter responses."""
        return CHANNELS * max(self.filters, 1)


@lru_cache(maxsize=256)
def _image_axis(length: int, size: int, smooth: bool) -> Taps:
    resized = axes.resizing(length, size)
    return resized.then(axes.smoothing(size)) if smooth else resized


def compute_channels(luv: Tensor, cells: tuple[int, int], settings: ChannelSettings) -> Tensor:
    """The channels `(B, 10, *cells)` of LUV images `(B, 3, H, W)`, which are resized to fit."""
    shrink = settings.shrink
    rows, columns = (
        _image_axis(length, count * shrink, settings.smooth_image)
        for length, count in zip(luv.shape[2:], cells, strict=True)
    )
    if settings.smooth_image or luv.shape[2:] != (len(rows), len(columns)):
        luv = resample(luv, rows, columns)
    channels = cell_channels(luv, shrink)
    if not settings.spatial_votes:
        return channels
    votes = cell_channels(luv, 1)[:, COLOURS + 1 :]
    votes = resample(votes, axes.voting(len(rows), shrink), axes.voting(len(columns), shrink))
    return torch.cat([channels[:, : COLOURS + 1], votes], 1)
