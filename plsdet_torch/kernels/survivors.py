"""Collecting the few windows that a cascade kept, from the score maps of a pyramid."""

import math

import numpy as np
import torch
from torch import Tensor

from .dispatch import Leaf


def _find_torch(*maps: Tensor) -> tuple[Tensor, Tensor, list[int]]:
    """Scores above -inf in `(B, ...)` maps: positions in the joined maps, values, count by image."""
    scores = torch.cat([level.flatten(1) for level in maps], 1)
    alive = scores > -math.inf
    image, position = alive.nonzero(as_tuple=True)
    return position, scores[image, position], alive.sum(1).tolist()


def _find_numpy(*maps: Tensor) -> tuple[Tensor, Tensor, list[int]]:
    # Torch would start its own threads inside each of ours, and is slower at this.
    scores = np.hstack([level.flatten(1).numpy() for level in maps])
    alive = np.flatnonzero(scores > -math.inf)
    image, position = np.divmod(alive, scores.shape[1])
    counts = np.bincount(image, minlength=len(scores)).tolist()
    return torch.from_numpy(position), torch.from_numpy(scores.ravel()[alive]), counts


find_survivors = Leaf(_find_torch, cpu=_find_numpy)
