"""What a person looks like: histograms of the colours of their upper, middle and lower body."""

from functools import cache

import torch
from torch import Tensor

from ..kernels.crop import crop_regions

_STRIPES = 3
_SAMPLES = 18, 6  # Rows and columns taken from a box.
_HALF_WIDTH = 0.1  # Of the part that is sampled, in heights: any wider is mostly background.
_HALF_HEIGHT = 0.44
_BLACK = 16  # Added before the logarithm, so that noise in the dark has no colour.
# The bins' centres. In logarithms, a change of exposure moves only the brightness.
_BRIGHTNESS = torch.linspace(3.2, 5.5, 5, dtype=torch.float32)
_HUE = torch.linspace(-0.15, 0.15, 3, dtype=torch.float32)
_SHARPNESS = 1.6  # A pixel's vote is a Gaussian with this many deviations between bins.

LOOK = _STRIPES * len(_BRIGHTNESS) * len(_HUE) ** 2


@cache
def _tables(device: torch.device) -> tuple[Tensor, Tensor, Tensor]:
    """The map from a box to its sampled part, and that from a log colour to each bin's logit."""
    x = [0.5, 0.0, 0.5, 0.0]
    y = [0.0, 0.5, 0.0, 0.5]
    centre = torch.tensor([x, y, x, y], dtype=torch.float32).T
    height = centre.new_tensor([0, -1, 0, 1])
    reach = centre.new_tensor([-_HALF_WIDTH, -_HALF_HEIGHT, _HALF_WIDTH, _HALF_HEIGHT])

    opponents = centre.new_tensor([[1 / 3, 1 / 3, 1 / 3], [1, -1, 0], [0.5, 0.5, -1]])
    spacing = torch.stack([_BRIGHTNESS.diff()[0], _HUE.diff()[0], _HUE.diff()[0]])
    bins = torch.cartesian_prod(_BRIGHTNESS, _HUE, _HUE)
    # -|colour - bin|² / 2, without the term that all bins share.
    scaled = bins * (_SHARPNESS / spacing) ** 2
    tables = centre + height.outer(reach), scaled @ opponents, -(scaled * bins).sum(1, True) / 2
    return tables[0].to(device), tables[1].to(device), tables[2].to(device)


def describe(images: Tensor, boxes: Tensor) -> Tensor:
    """`(B, K, LOOK)` for boxes `(B, K, 4)` in uint8 RGB images `(B, 3, H, W)`.

    They are unit vectors, and the product of two is their histograms' Bhattacharyya coefficient.
    """
    to_part, weights, bias = _tables(images.device)
    # Not a matrix product, which a GPU may be allowed to round to a few bits.
    crops = crop_regions(images, (boxes[..., None] * to_part).sum(2), _SAMPLES)
    colours = crops.flatten(3).float().add_(_BLACK).log_()
    votes = (weights @ colours).add_(bias).softmax(2)
    histograms = votes.unflatten(3, (_STRIPES, -1)).mean(4)
    return histograms.flatten(2).div_(_STRIPES).sqrt_()
