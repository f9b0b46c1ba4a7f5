"""Channel features with their learned parts, for training crops and for whole images."""

import math
from collections.abc import Mapping

import torch
from torch import Tensor, nn

from ..backend.memory import empty_like
from ..errors import require
from ..kernels.channels import CHANNELS
from ..kernels.filter_bank import filter_and_halve
from .channels import ChannelSettings, compute_channels
from .decorrelation import PATCH, learn_filters, with_halving
from .geometry import Scale, Window
from .pyramid import GROUPS, Sheet, fit_power_laws, level_margin, make_level

# Pixels around a training window: more than gradients, smoothing and filters reach together.
CROP_MARGIN = 32


def _crop_channels(crops: Tensor, settings: ChannelSettings) -> Tensor:
    cells = crops.shape[2] // settings.shrink, crops.shape[3] // settings.shrink
    return make_level(compute_channels(crops, cells, settings), cells)


def _without_margin(planes: Tensor, cells: int) -> Tensor:
    return planes[:, :, cells : planes.shape[2] - cells, cells : planes.shape[3] - cells]


class ChannelFeatures(nn.Module):
    """ACF features, or LDCF ones when the settings ask for filters.

    Plane `p` is channel `p // filters` under that channel's filter `p % filters`.
    """

    exponents: Tensor
    filters: Tensor
    planes: Tensor
    _bank: Tensor
    _sources: Tensor

    def __init__(
        self,
        window: Window,
        settings: ChannelSettings,
        exponents: Tensor,
        filters: Tensor,
        planes: Tensor | None = None,
    ) -> None:
        """Take the power laws' λ `(3,)`, filters `(10, n, 5, 5)` and the filtered planes wanted."""
        super().__init__()
        require(
            window.height % settings.stride == 0 and window.width % settings.stride == 0,
            f"the window's sides must be multiples of {settings.stride} px",
        )
        require(
            exponents.shape == (len(GROUPS),) and bool((exponents.abs() < 8).all()),
            "the power laws are malformed",
        )
        require(
            filters.shape == (CHANNELS, settings.filters, PATCH, PATCH)
            and bool(filters.isfinite().all()),
            "the filters are malformed",
        )
        self.window, self.settings = window, settings
        self.margin = level_margin(window, settings.shrink, settings.overhang)
        self._exponents = exponents.tolist()
        if planes is None or not settings.filters:
            planes = torch.arange(settings.planes, device=filters.device)
        self.register_buffer("exponents", exponents.float())
        self.register_buffer("filters", filters.float())
        self.register_buffer("planes", planes, persistent=False)
        if settings.filters:
            bank = with_halving(self.filters.flatten(0, 1)[planes])
            self.register_buffer("_bank", bank, persistent=False)
            self.register_buffer("_sources", planes // settings.filters, persistent=False)

    @classmethod
    def fit(cls, crops: Tensor, window: Window, settings: ChannelSettings) -> "ChannelFeatures":
        """Learn the power laws and filters from LUV crops of people, as `of_crops` takes them."""
        filters = crops.new_empty(CHANNELS, 0, PATCH, PATCH)
        if settings.filters:
            channels = _without_margin(
                _crop_channels(crops, settings), CROP_MARGIN // settings.shrink
            )
            filters = learn_filters(channels, settings.filters)
        return cls(window, settings, fit_power_laws(crops, settings), filters)

    def only(self, planes: Tensor) -> "ChannelFeatures":
        """A copy that skips the filters of all but the given planes, which are in rising order."""
        return ChannelFeatures(self.window, self.settings, self.exponents, self.filters, planes)

    @property
    def shape(self) -> tuple[int, int, int]:
        """The planes, rows and columns of a window's features."""
        stride = self.settings.stride
        return len(self.planes), self.window.height // stride, self.window.width // stride

    @property
    def count(self) -> int:
        """Features in a window."""
        return math.prod(self.shape)

    def _filtered(self, channels: Tensor) -> Tensor:
        return (
            filter_and_halve(channels, self._bank, self._sources)
            if self.settings.filters
            else channels
        )

    def of_crops(self, crops: Tensor) -> Tensor:
        """`(N, count)` features of LUV crops, each a window with `CROP_MARGIN` pixels on every side."""
        planes = self._filtered(_crop_channels(crops, self.settings))
        return _without_margin(planes, CROP_MARGIN // self.settings.stride).flatten(1)

    def of_sheet(self, channels: Mapping[Scale, Tensor], sheet: Sheet) -> Tensor:
        """A sheet's feature planes, from the channels `(B, 10, h, w)` of each real scale."""
        example = channels[sheet.levels[0].real]
        canvas = empty_like(example, *example.shape[:2], *sheet.layout.size)
        if len(sheet.levels) > 1:
            canvas.zero_()
        for (scale, real), (top, left) in zip(sheet.levels, sheet.layout.corners, strict=True):
            gains = [(scale.factor / real.factor) ** -exponent for exponent in self._exponents]
            make_level(channels[real], scale.cells, self.margin, gains, canvas[..., top:, left:])
        return self._filtered(canvas)
