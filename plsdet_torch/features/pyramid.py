"""The fast feature pyramid: channels computed once an octave, and approximated in between."""

import math
from collections.abc import Sequence
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..backend.memory import empty_like
from ..kernels.channels import CHANNELS, COLOURS
from ..kernels.filter_bank import BORDER
from ..kernels.resample import Taps, resample_into
from . import axes
from .channels import ChannelSettings, compute_channels
from .geometry import Scale, Window
from .packing import Layout, pack

# Colour, magnitude and orientations: each group follows a power law of its own.
GROUPS = slice(0, COLOURS), slice(COLOURS, COLOURS + 1), slice(COLOURS + 1, CHANNELS)
_FLAT = 1 / 50  # A sample with less than this share of the greatest energy is only noise.


class Level(NamedTuple):
    """A scale, and the nearest one at which channels are really computed."""

    scale: Scale
    real: Scale

    def gains(self, exponents: Sequence[float]) -> tuple[float, ...]:
        """The factor on each of `GROUPS` by its power law."""
        ratio = self.scale.factor / self.real.factor
        return tuple(round(ratio**-exponent, 5) for exponent in exponents)


class PackedPyramid(NamedTuple):
    """Padded levels that share one canvas, and so are filtered and scored in one step."""

    levels: Sequence[Level]
    layout: Layout


def pyramid_levels(scales: Sequence[Scale], per_octave: int) -> list[Level]:
    """The first scale of each octave is real; a tie for the nearest goes to the larger image."""
    last = (len(scales) - 1) // per_octave
    octaves = (
        min((index + (per_octave - 1) // 2) // per_octave, last) for index in range(len(scales))
    )
    return [
        Level(scale, scales[octave * per_octave])
        for scale, octave in zip(scales, octaves, strict=True)
    ]


def padded_size(cells: tuple[int, int], margin: tuple[int, int]) -> tuple[int, int]:
    """A level's rows and columns with its margin on every side."""
    return cells[0] + 2 * margin[0], cells[1] + 2 * margin[1]


def pack_levels(levels: Sequence[Level], margin: tuple[int, int]) -> PackedPyramid:
    """Pack levels at even places, with enough zeros between them that no filter sees a neighbour."""
    sizes = [padded_size(level.scale.cells, margin) for level in levels]
    if len(levels) == 1:
        return PackedPyramid(levels, Layout(sizes[0], [(0, 0)]))
    return PackedPyramid(
        levels, pack([(rows + BORDER, columns + BORDER) for rows, columns in sizes], (2, 2))
    )


def level_margin(window: Window, shrink: int, overhang: int = 0) -> tuple[int, int]:
    """Cells of padding on each axis that let a person's box reach `overhang` pixels past the edge."""
    above, beside = window.context
    return math.ceil((above + overhang) / shrink), math.ceil((beside + overhang) / shrink)


@lru_cache(maxsize=1024)
def _level_axis(length: int, size: int, margin: int, zeros: bool) -> Taps:
    smoothed = axes.resizing(length, size).then(axes.smoothing(size))
    return smoothed.then(axes.padding(size, margin, size + 2 * margin, zeros=zeros))


def level_axes(
    source: Sequence[int], cells: tuple[int, int], margin: tuple[int, int], zeros: bool
) -> tuple[Taps, Taps]:
    """The maps of rows and of columns that resize, smooth, and pad with zeros or else the edge."""
    return (
        _level_axis(source[0], cells[0], margin[0], zeros),
        _level_axis(source[1], cells[1], margin[1], zeros),
    )


@lru_cache(maxsize=1024)
def _passes(
    source: torch.Size, cells: tuple[int, int], margin: tuple[int, int], gains: tuple[float, ...]
) -> list[tuple[slice, Taps, Taps, float]]:
    """Planes with their two maps and gain. Neighbouring groups that are treated alike share a pass."""
    ways = [
        (group.start >= COLOURS and any(margin), gain)
        for group, gain in zip(GROUPS, gains, strict=True)
    ]
    passes = []
    for (zeros, gain), alike in groupby(range(len(GROUPS)), ways.__getitem__):
        groups = [GROUPS[index] for index in alike]
        rows, columns = level_axes(source, cells, margin, zeros)
        passes.append((slice(groups[0].start, groups[-1].stop), rows, columns, gain))
    return passes


def make_level(
    channels: Tensor,
    cells: tuple[int, int],
    margin: tuple[int, int] = (0, 0),
    gains: Sequence[float] = (1.0, 1.0, 1.0),
    out: Tensor | None = None,
) -> Tensor:
    """Resize `(B, 10, h, w)` channels to `cells`, scale each group by its gain, smooth and pad.

    Colour is padded by repeating the edge, and gradients with zeros. The result is written to `out`,
    if that is given.
    """
    if out is None:
        out = empty_like(channels, *channels.shape[:2], *padded_size(cells, margin))
    for planes, rows, columns, gain in _passes(channels.shape[2:], cells, margin, tuple(gains)):
        resample_into(channels[:, planes], rows, columns, gain, out[:, planes])
    return out


def fit_power_laws(luv: Tensor, settings: ChannelSettings) -> Tensor:
    """Each group's λ in `energy ∝ scale^-λ`, from LUV crops `(N, 3, H, W)` over one octave."""
    factors = 2 ** -(np.arange(settings.scales_per_octave + 1) / settings.scales_per_octave)
    energies = []
    for factor in factors:
        rows, columns = (round(side * factor / settings.shrink) for side in luv.shape[2:])
        means = compute_channels(luv, (rows, columns), settings).mean((2, 3))
        energies.append(torch.stack([means[:, group].mean(1) for group in GROUPS], 1))
    energy = torch.stack(energies).cpu().double()  # (scales, N, groups)
    usable = energy[0] > _FLAT * energy[0].amax(0)
    ratios = torch.where(usable, energy / energy[0], torch.nan).nanmean(1).nan_to_num(1.0)
    slopes = np.polyfit(np.log(factors), ratios.log().numpy(), 1)[0]
    return torch.from_numpy(-slopes).to(luv)
