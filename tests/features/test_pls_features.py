import colorsys
import math
from itertools import product

import numpy as np
import pytest
import torch
from skimage.feature import graycomatrix, graycoprops

from plsdet_torch.features.blocks import (
    ALL_FEATURES,
    CHEAP_FEATURES,
    HOG_BLOCKS,
    HOG_FEATURES,
    TEXTURE_BLOCKS,
    TILES,
)
from plsdet_torch.features.canvas import Canvas
from plsdet_torch.kernels.cooccurrence import DIRECTIONS, FLAT, block_textures
from plsdet_torch.kernels.hog import hog_blocks
from plsdet_torch.kernels.hsv import hsv_levels
from plsdet_torch.kernels.integral import integral_histogram
from tests.media import street


@pytest.fixture
def image():
    return torch.from_numpy(street()).permute(2, 0, 1).contiguous()


def test_the_sets_have_the_papers_sizes_and_nest():
    assert (CHEAP_FEATURES, len(HOG_BLOCKS), ALL_FEATURES) == (312, 2748, 170_820)
    assert set(TILES) < set(HOG_BLOCKS)


def hog_by_loops(image, top, left, height, width):
    roots, cells, colours = np.sqrt(image.numpy() / 255), np.zeros((2, 2, 9)), np.zeros(3)
    for y, x in product(range(top, top + height), range(left, left + width)):
        dx, dy = roots[:, y, x + 1] - roots[:, y, x - 1], roots[:, y + 1, x] - roots[:, y - 1, x]
        wins = np.hypot(dx, dy) >= np.hypot(dx, dy).max() * (1 - 5e-6)
        colours += wins / wins.sum()
        band = wins.argmax()
        low, part = divmod(math.degrees(math.atan2(dy[band], dx[band])) % 180 / 20, 1)
        cell = cells[2 * (y - top) // height, 2 * (x - left) // width]
        cell[int(low) % 9] += math.hypot(dx[band], dy[band]) * (1 - part)
        cell[int(low + 1) % 9] += math.hypot(dx[band], dy[band]) * part
    clipped = np.minimum(cells.ravel() / math.sqrt((cells**2).sum() + 1e-3), 0.2)
    return [*(clipped / math.sqrt((clipped**2).sum() + 1e-3)), *(colours / (height * width))]


@pytest.mark.parametrize("block", [(0, 0, 12, 12), (8, 4, 24, 12), (16, 0, 32, 64)])
def test_hog_and_colour_frequency_match_plain_loops(image, block, device):
    ours = Canvas(image.to(device)).hog(
        torch.tensor([[10, 6]], device=device), torch.tensor([block], device=device)
    )
    np.testing.assert_allclose(
        ours[0].cpu(), hog_by_loops(image, 10 + block[0], 6 + block[1], *block[2:]), atol=1e-3
    )


def test_the_integral_is_exact_in_the_far_corner_at_4k(device):
    image = torch.randint(256, (3, 2160, 3840), dtype=torch.uint8, device=device)
    block, whole = torch.tensor([[0, 0, 12, 12]], device=device), integral_histogram(image)
    assert whole.min() < 0  # It has wrapped around.
    far = hog_blocks(whole, block.new_tensor([[2146, 3826]]), block)
    assert torch.equal(
        far, hog_blocks(integral_histogram(image[:, -16:, -16:]), block.new_tensor([[2, 2]]), block)
    )


def test_hsv_levels_match_the_standard_library(image):
    pixels = image[:, ::9, ::9]
    expected = np.array([colorsys.rgb_to_hsv(*rgb) for rgb in (pixels.flatten(1).T.numpy() / 255)])
    np.testing.assert_array_equal(
        hsv_levels(pixels).flatten(1).T, np.floor(expected * 16 + 1e-9).clip(0, 15)
    )


def entropy(shares):
    return -sum(share * math.log(share) for share in np.ravel(shares) if share)


def test_texture_matches_scikit_image_and_plain_sums(image):
    levels = hsv_levels(image)
    ours = block_textures(levels, torch.tensor([[60, 180]]), 32).reshape(12, 3, 4).numpy()
    for band, (direction, (dy, dx)) in product(range(3), enumerate(DIRECTIONS)):
        matrix = graycomatrix(
            levels[band, 60:92, 180:212].numpy(), [1], [math.atan2(dy, dx)], 16, True, True
        )
        names = "ASM", "contrast", "correlation", "variance", "homogeneity", "entropy"
        theirs = {name: graycoprops(matrix, name).item() for name in names}
        p, (i, j), k = matrix.ravel(), np.indices((16, 16)).reshape(2, -1), np.arange(31)
        sums, differences = np.bincount(i + j, p, 31), np.bincount(abs(i - j), p, 31)
        theirs["correlation"] *= theirs["variance"] / (theirs["variance"] + FLAT)
        expected = [
            *(theirs[name] for name in names[:5]),
            *(sums @ k, sums @ k**2 - (sums @ k) ** 2, entropy(sums), theirs["entropy"]),
            *(differences @ k**2 - (differences @ k) ** 2, entropy(differences), p[i == j].sum()),
        ]
        np.testing.assert_allclose(ours[:, band, direction], expected, atol=1e-4, rtol=1e-4)


def test_shared_blocks_give_each_window_its_own_features(image):
    canvas, origins = Canvas(image), torch.tensor([[2, 2], [2, 6], [10, 6], [58, 250]])
    together = canvas.features(origins)
    for origin, row in zip(origins, together, strict=True):
        corners = origin + torch.tensor(TEXTURE_BLOCKS[16])[:, :2]
        alone = block_textures(hsv_levels(image), corners, 16).flatten()
        torch.testing.assert_close(row[HOG_FEATURES:][: len(alone)], alone)
        torch.testing.assert_close(row, canvas.features(origin[None])[0])
    weights = torch.randn(ALL_FEATURES, 3) / 400
    torch.testing.assert_close(
        canvas.project(origins, weights), together @ weights, atol=1e-3, rtol=1e-3
    )
