"""Channel features with their learned parts, for training crops and for whole images."""

import math
from collections.abc import Mapping

import torch
from torch import Tensor

from ..backend.modules import DerivingModule
from ..errors import require
from ..kernels.channels import CHANNELS
from ..kernels.filter_bank import SIDE, filter_and_halve
from .channels import ChannelSettings, compute_channels
from .decorrelation import PATCH, learn_filters, with_halving
from .geometry import Scale, Window
from .pyramid import GROUPS, PackedPyramid, fit_power_laws, level_margin, make_level, padded_size

# Pixels around a training window: more than gradients, smoothing and filters reach together.
CROP_MARGIN = 32


def _crop_channels(crops: Tensor, settings: ChannelSettings) -> Tensor:
    cells = crops.shape[2] // settings.shrink, crops.shape[3] // settings.shrink
    return make_level(compute_channels(crops, cells, settings), cells)


def _without_margin(planes: Tensor, cells: int) -> Tensor:
    return planes[:, :, cells : planes.shape[2] - cells, cells : planes.shape[3] - cells]


class ChannelFeatures(DerivingModule):
    """ACF features, or LDCF ones when the settings ask for filters.

    Plane `p` is channel `p // filters` under that channel's filter `p % filters`.
    """

    exponents: Tensor
    filters: Tensor
    bank: Tensor  # The filters of the planes that are kept, with their halving.
    sources: Tensor  # The channel of each plane that is kept.

    def __init__(
        self, window: Window, settings: ChannelSettings, exponents: Tensor, filters: Tensor
    ) -> None:
        """Take the power laws' λ `(3,)` and the filters `(10, n, 5, 5)`."""
        super().__init__()
        require(
            window.height % settings.stride == 0 and window.width % settings.stride == 0,
            f"the window's sides must be multiples of {settings.stride} px",
        )
        self.window = window
        self.settings = settings
        self.margin = level_margin(window, settings.shrink, settings.overhang)
        self.register_buffer("exponents", exponents.to(torch.float32, copy=True))
        self.register_buffer("filters", filters.to(torch.float32, copy=True))
        self.derive()

    def derive(self) -> None:
        """See `DerivingModule.derive`."""
        require(
            self.exponents.shape == (len(GROUPS),) and bool((self.exponents.abs() < 8).all()),
            "the power laws are malformed",
        )
        require(
            self.filters.shape == (CHANNELS, self.settings.filters, PATCH, PATCH)
            and bool(self.filters.isfinite().all()),
            "the filters are malformed",
        )
        self.power_laws = tuple(self.exponents.tolist())
        self.keep_planes(torch.arange(self.settings.planes, device=self.filters.device))

    def keep_planes(self, planes: Tensor) -> Tensor:
        """Skip the filters of all other planes. Gives where each of `planes` will then be found."""
        filters = self.filters.flatten(0, 1).float()
        if self.settings.filters:
            kept, planes = planes.unique(return_inverse=True)
            bank, sources = with_halving(filters[kept]), kept // self.settings.filters
        else:
            bank = filters.new_empty(0, SIDE, SIDE)
            sources = torch.arange(CHANNELS, device=filters.device)
        self.register_buffer("bank", bank, persistent=False)
        self.register_buffer("sources", sources, persistent=False)
        return planes

    @classmethod
    def fit(cls, crops: Tensor, window: Window, settings: ChannelSettings) -> ChannelFeatures:
        """Learn the power laws and filters from LUV crops of people, as `of_crops` takes them."""
        filters = crops.new_empty(CHANNELS, 0, PATCH, PATCH)
        if settings.filters:
            channels = _without_margin(
                _crop_channels(crops, settings), CROP_MARGIN // settings.shrink
            )
            filters = learn_filters(channels, settings.filters)
        return cls(window, settings, fit_power_laws(crops, settings), filters)

    @property
    def shape(self) -> tuple[int, int, int]:
        """The planes, rows and columns of a window's features."""
        stride = self.settings.stride
        return self.settings.planes, self.window.height // stride, self.window.width // stride

    @property
    def count(self) -> int:
        """Features in a window."""
        return math.prod(self.shape)

    def _filtered(self, channels: Tensor) -> Tensor:
        if not self.settings.filters:
            return channels
        return filter_and_halve(channels, self.bank.float(), self.sources)

    def of_crops(self, crops: Tensor) -> Tensor:
        """`(N, count)` features of LUV crops, each a window with `CROP_MARGIN` pixels on every side."""
        planes = self._filtered(_crop_channels(crops, self.settings))
        return _without_margin(planes, CROP_MARGIN // self.settings.stride).flatten(1)

    def forward(self, channels: Mapping[Scale, Tensor], pack: PackedPyramid) -> Tensor:
        """A packed pyramid's feature planes, from the channels `(B, 10, h, w)` of each real scale."""
        example = channels[pack.levels[0].real]
        canvas = example.new_zeros(*example.shape[:2], *pack.layout.size)
        for level, (top, left) in zip(pack.levels, pack.layout.corners, strict=True):
            cells = level.scale.cells
            rows, columns = padded_size(cells, self.margin)
            place = canvas[..., top : top + rows, left : left + columns]
            gains = level.gains(self.power_laws)
            make_level(channels[level.real], cells, self.margin, gains, place)
        return self._filtered(canvas)
