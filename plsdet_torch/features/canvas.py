"""The PLS detector's features, for windows anywhere on one RGB canvas."""

from collections.abc import Iterator
from functools import cache, cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from ..backend.compaction import Compactor
from ..kernels.cooccurrence import block_textures
from ..kernels.hog import BLOCK_FEATURES, hog_blocks
from ..kernels.hsv import hsv_levels
from ..kernels.integral import integral_histogram
from .blocks import ALL_FEATURES, GRID, HEIGHT, HOG_BLOCKS, TEXTURE_BLOCKS, TILE, TILES, WIDTH

# Features made at a time: on the CPU what fits in its cache, on a GPU enough to be worth a launch.
_CPU_STEP = 3 << 18
_GPU_STEP = 1 << 27
_CPU_WINDOWS = 160  # The fewest in a step, so that each load of the weights serves many.
STRIDE = 8, 4  # Pixels between windows, in y and x.
INSET = 2  # Windows start this far off the stride's grid, clear of their level's false edge.


class BlockTables(NamedTuple):
    """The window's layout, as tensors."""

    hog: Tensor
    tiles: Tensor
    textures: dict[int, Tensor]  # By size: each block's corner, in steps of `GRID`.


@cache
def block_tables(device: torch.device) -> BlockTables:
    """The layout on a device, uploaded once."""
    textures = {
        size: torch.tensor(blocks, device=device)[:, :2] // GRID
        for size, blocks in TEXTURE_BLOCKS.items()
    }
    return BlockTables(
        torch.tensor(HOG_BLOCKS, device=device), torch.tensor(TILES, device=device), textures
    )


# Some windows' values of a run of features: which windows, the first feature, and the values.
_Part = tuple[slice, int, Tensor]


class Canvas:
    """An image with the tables that all windows on it share. Windows are `(N, 2)` (y, x) origins."""

    def __init__(self, pixels: Tensor, compactor: Compactor | None = None) -> None:
        """`pixels` is uint8 RGB `(3, H, W)`, its sides multiples of `STRIDE`."""
        self.pixels = pixels
        self._compactor = compactor or Compactor()
        self._tables = block_tables(pixels.device)
        self._integral = integral_histogram(pixels)
        self._step = _CPU_STEP if pixels.is_cpu else _GPU_STEP

    @cached_property
    def _levels(self) -> Tensor:
        return hsv_levels(self.pixels)

    def _steps(self, windows: int, blocks: int, features: int) -> Iterator[tuple[slice, slice]]:
        at_once = self._step // features
        count = max(min(windows, max(at_once // blocks, _CPU_WINDOWS)), 1)
        for window in range(0, windows, count):
            for block in range(0, blocks, max(at_once // count, 1)):
                yield slice(window, window + count), slice(block, block + max(at_once // count, 1))

    def _hog_parts(self, origins: Tensor, blocks: Tensor) -> Iterator[_Part]:
        for windows, run in self._steps(len(origins), len(blocks), BLOCK_FEATURES):
            values = hog_blocks(self._integral, origins[windows], blocks[run])
            yield windows, run.start * BLOCK_FEATURES, values.flatten(1)

    def _all_parts(self, origins: Tensor) -> Iterator[_Part]:
        yield from self._hog_parts(origins, self._tables.hog)
        first = len(HOG_BLOCKS) * BLOCK_FEATURES
        rows, columns = (side // GRID for side in self.pixels.shape[1:])
        for size, offsets in self._tables.textures.items() if len(origins) else ():
            # Texture is dear, so each block that any window needs is described just once.
            cells = origins[:, None] // GRID + offsets
            cells = cells[..., 0] * columns + cells[..., 1]
            needed = cells.new_zeros(rows * columns, dtype=torch.bool).index_fill_(
                0, cells.flatten(), True
            )
            places = self._compactor.select(f"textures of {size}", needed).positions
            table = block_textures(
                self._levels,
                torch.stack([places // columns, places % columns], 1) * GRID + INSET,
                size,
            )
            slots = (needed.cumsum(0, dtype=torch.int32) - 1).clamp_max(len(table) - 1)[cells]
            for windows, run in self._steps(len(origins), len(offsets), table.shape[1]):
                chosen = slots[windows, run]
                values = table.index_select(0, chosen.flatten()).reshape(len(chosen), -1)
                yield windows, first + run.start * table.shape[1], values
            first += len(offsets) * table.shape[1]

    def hog(self, origins: Tensor, blocks: Tensor) -> Tensor:
        """`(N, 39 B)` features of some HOG blocks `(B, 4)`."""
        return hog_blocks(self._integral, origins, blocks).flatten(1)

    def features(self, origins: Tensor) -> Tensor:
        """`(N, 170820)`: the full set F3."""
        out = self.pixels.new_empty(len(origins), ALL_FEATURES, dtype=torch.float32)
        for windows, first, values in self._all_parts(origins):
            out[windows, first : first + values.shape[1]] = values
        return out

    def project(self, origins: Tensor, weights: Tensor, blocks: Tensor | None = None) -> Tensor:
        """The features of `blocks`, or all of F3, times `(F, K)` weights, without ever being held."""
        parts = self._all_parts(origins) if blocks is None else self._hog_parts(origins, blocks)
        out = weights.new_zeros(weights.shape[1], len(origins))  # BLAS prefers a long last axis.
        for windows, first, values in parts:
            out[:, windows].addmm_(weights[first : first + values.shape[1]].T, values.T)
        return out.T

    def slide_tiles(self, coefficients: Tensor, tile_origins: Tensor) -> Tensor:
        """F1 times `(312,)` coefficients at every window position, as a map in steps of `STRIDE`.

        Each tile is described once, and serves the eight windows that contain it.
        """
        rows, columns = tile_origins.shape[:2]
        weights = coefficients.reshape(len(TILES), BLOCK_FEATURES).T.contiguous()
        shares = self.project(tile_origins.flatten(0, 1), weights, self._tables.tiles[:1])
        shares = shares.T.reshape(len(TILES), rows, columns)
        rows -= (HEIGHT - TILE) // STRIDE[0]
        columns -= (WIDTH - TILE) // STRIDE[1]
        parts = (
            shares[tile, top // STRIDE[0] :, left // STRIDE[1] :][:rows, :columns]
            for tile, (top, left, _, _) in enumerate(TILES)
        )
        return sum(parts, shares.new_zeros(()))

    def crops(self, origins: Tensor) -> Tensor:
        """`(N, 3, 128, 64)` uint8 RGB: the windows' pixels."""
        rows = origins[:, :1] + torch.arange(HEIGHT, device=origins.device)
        columns = origins[:, 1:] + torch.arange(WIDTH, device=origins.device)
        return self.pixels[:, rows[:, :, None], columns[:, None]].transpose(0, 1)
