"""Where the blocks of the PLS detector's 64×128 window lie (Schwartz et al., 2009).

A block is (top, left, height, width) in pixels. The features are 39 for each HOG block, then 144 for
each texture block of each size in turn: 170,820 in all.
"""

from itertools import product

from ..kernels.cooccurrence import TEXTURE_FEATURES
from ..kernels.hog import BLOCK_FEATURES

HEIGHT = 128
WIDTH = 64
TILE = 32
GRID = 4  # Every block lies on this grid, within the window and on the canvas.

Block = tuple[int, int, int, int]


def _placed(height: int, width: int, down: int, across: int) -> list[Block]:
    corners = product(range(0, HEIGHT - height + 1, down), range(0, WIDTH - width + 1, across))
    return [(top, left, height, width) for top, left in corners]


def _hog_blocks() -> list[Block]:
    """Squares and 2:1 rectangles. The strides are those that give the paper's 2,748 blocks."""
    blocks = []
    for side in 12, 16, 24, 32, 48, 64:
        for height, width in (side, side), (2 * side, side), (side, 2 * side):
            blocks += _placed(height, width, 8 if side == 12 or height == 96 else 4, 4)
    return blocks


HOG_BLOCKS = _hog_blocks()
TILES = _placed(TILE, TILE, TILE, TILE)  # The cheap features F1.
TEXTURE_BLOCKS = {16: _placed(16, 16, 4, 4), 32: _placed(32, 32, 8, 8)}

HOG_FEATURES = len(HOG_BLOCKS) * BLOCK_FEATURES
CHEAP_FEATURES = len(TILES) * BLOCK_FEATURES
ALL_FEATURES = HOG_FEATURES + sum(map(len, TEXTURE_BLOCKS.values())) * TEXTURE_FEATURES
