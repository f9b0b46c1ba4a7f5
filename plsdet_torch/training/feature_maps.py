"""A picture of where in the window the selected features lie: the DWSPLS paper's Fig. 2."""

import torch
from PIL import Image, ImageDraw, ImageOps
from torch import Tensor

from ..features.channels import CHANNEL_NAMES
from ..pixels import as_tensor

_TILE_HEIGHT = 128
_GAP = 6
_TITLE = 18


def feature_maps(weights: Tensor, shape: tuple[int, int, int]) -> Tensor:
    """A uint8 RGB sheet with a column for each channel and a row for each component.

    `weights` is `(K, F)` over features of `shape` (planes, rows, columns). A cell shows the largest
    weight among its channel's filters: blue if none is selected, red for the component's largest.
    """
    _, rows, columns = shape
    maps = weights.abs().cpu().reshape(len(weights), len(CHANNEL_NAMES), -1, rows, columns).amax(2)
    levels = (255 * (maps / maps.amax((1, 2, 3), keepdim=True)).sqrt()).to(torch.uint8)
    tile = _TILE_HEIGHT * columns // rows, _TILE_HEIGHT
    across = tile[0] + _GAP
    down = tile[1] + _GAP
    sheet = Image.new(
        "RGB", (_TITLE + across * len(CHANNEL_NAMES), _TITLE + down * len(maps)), "white"
    )
    pen = ImageDraw.Draw(sheet)
    for channel, name in enumerate(CHANNEL_NAMES):
        pen.text((_TITLE + channel * across, 2), name, "black")
    for component, planes in enumerate(levels):
        top = _TITLE + component * down
        pen.text((4, top + tile[1] // 2), str(component + 1), "black")
        for channel, plane in enumerate(planes):
            grey = Image.fromarray(plane.numpy()).resize(tile, Image.Resampling.NEAREST)
            sheet.paste(
                ImageOps.colorize(grey, "navy", "red", "khaki"), (_TITLE + channel * across, top)
            )
    return as_tensor(sheet)
