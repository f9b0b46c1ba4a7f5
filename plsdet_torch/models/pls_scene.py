"""One frame as the PLS detector sees it: all scales on one canvas, and the windows on that."""

import math
from functools import lru_cache
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from ..backend.compaction import Compactor
from ..backend.memory import empty_like
from ..features import axes
from ..features.blocks import GRID, HEIGHT, TILE, WIDTH
from ..features.canvas import INSET, STRIDE, Canvas, block_tables
from ..features.geometry import Window, search_scales
from ..features.packing import Layout, pack
from ..features.pyramid import level_margin
from ..kernels.layout import planar
from ..kernels.resample import Taps, resample_into
from .windows import WindowGrid


class CanvasPlan(NamedTuple):
    """What is the same for all frames of one size."""

    layout: Layout
    taps: list[list[Taps]]  # Each level's rows and columns: resized, then padded.
    grid: WindowGrid
    windows: Tensor
    boxes: Tensor  # (windows, 4), in the image
    places: Tensor  # (windows, 2), in strides
    origins: Tensor  # (windows, 2), in pixels
    tile_origins: Tensor  # (rows, columns, 2): every place at which a tile fits


@lru_cache(maxsize=16)
def plan_canvas(
    size: tuple[int, int],
    heights: tuple[float, float],
    window: Window,
    scale_step: float,
    device: torch.device,
) -> CanvasPlan | None:
    """None if the image has no windows."""
    scales = search_scales(size, window, heights, 1 / math.log2(scale_step), GRID)
    if not scales:
        return None
    margin = level_margin(window, GRID)
    grid = WindowGrid(size, scales, window, GRID, margin, STRIDE, device)
    sizes = [
        ((rows - 1) * STRIDE[0] + HEIGHT + 2 * INSET, (columns - 1) * STRIDE[1] + WIDTH + 2 * INSET)
        for rows, columns in grid.shapes
    ]
    taps = [
        [
            axes.resizing(length, cells * GRID).then(
                axes.padding(cells * GRID, pad * GRID + INSET, total)
            )
            for length, cells, pad, total in zip(size, scale.cells, margin, level, strict=True)
        ]
        for scale, level in zip(scales, sizes, strict=True)
    ]
    layout = pack(sizes, STRIDE)
    places = grid.places([(top // STRIDE[0], left // STRIDE[1]) for top, left in layout.corners])
    tiles = (
        torch.arange(INSET, side - TILE, step, device=device)
        for side, step in zip(layout.size, STRIDE, strict=True)
    )
    tile_origins = torch.stack(torch.meshgrid(*tiles, indexing="ij"), 2)
    windows = torch.arange(grid.count, device=device)
    return CanvasPlan(
        layout,
        taps,
        grid,
        windows,
        grid.boxes(windows),
        places,
        places * places.new_tensor(STRIDE) + INSET,
        tile_origins,
    )


class FeatureSet(Protocol):
    """Which HOG blocks make up F2, and which of their features."""

    blocks: Tensor
    columns: Tensor


class PlsScene:
    """An `online.Scene` whose cheap features are F1 and whose other features are F2."""

    def __init__(
        self, image: Tensor, plan: CanvasPlan, second_set: FeatureSet, compactor: Compactor
    ) -> None:
        """`image` is `(1, 3, H, W)`."""
        self._plan = plan
        self._second_set = second_set
        self.windows = plan.windows
        image = planar(image)
        pixels = empty_like(image, 1, 3, *plan.layout.size, dtype=torch.uint8).zero_()
        for (top, left), (rows, columns) in zip(plan.layout.corners, plan.taps, strict=True):
            level = pixels[:, :, top : top + len(rows), left : left + len(columns)]
            resample_into(image, rows, columns, 1.0, level)
        self.canvas = Canvas(pixels[0], compactor)

    def origins(self, windows: Tensor) -> Tensor:
        """`(N, 2)`: where the windows start on the canvas."""
        return self._plan.origins[windows]

    def boxes(self, windows: Tensor) -> Tensor:
        """See `Scene.boxes`."""
        return self._plan.boxes[windows]

    def near(self, boxes: Tensor, valid: Tensor) -> Tensor:
        """See `Scene.near`."""
        return self._plan.grid.near(boxes, valid)

    def crops(self, windows: Tensor) -> Tensor:
        """See `Scene.crops`."""
        return self.canvas.crops(self.origins(windows))

    def cheap_features(self, windows: Tensor) -> Tensor:
        """See `Scene.cheap_features`."""
        return self.canvas.hog(self.origins(windows), block_tables(windows.device).tiles)

    def cheap_responses(self, coefficients: Tensor) -> Tensor:
        """See `Scene.cheap_responses`."""
        return self.canvas.slide_tiles(coefficients, self._plan.tile_origins)[
            self._plan.places.unbind(1)
        ]

    def features(self, windows: Tensor) -> Tensor:
        """See `Scene.features`."""
        values = self.canvas.hog(self.origins(windows), self._second_set.blocks)
        return values.gather(1, self._second_set.columns.expand(len(values), -1))
