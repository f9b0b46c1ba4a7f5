"""Haralick's descriptors on CUDA, with a warp for each matrix.

An unordered pair of levels i and j is known by ⌊(i + j) / 2⌋ and |i − j|. A histogram over those two
holds the symmetric matrix, and its rows and columns sum to the distributions of i + j and |i − j|.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from ...backend.triton_jit import gpu_kernel
from .. import cooccurrence, hsv

_LEVELS = tl.constexpr(hsv.LEVELS)
_MATRICES = tl.constexpr(cooccurrence.MATRICES)
_FEATURES = tl.constexpr(cooccurrence.TEXTURE_FEATURES)
_FLAT = tl.constexpr(cooccurrence.FLAT)


@triton.jit
def _entropy_terms(p):
    return -p * tl.log(tl.maximum(p, 1e-20))


@gpu_kernel
def describe(levels, corners, out, height, width, SIZE: tl.constexpr):
    """A program takes one block, band and direction, in the order of `cooccurrence.DIRECTIONS`."""
    block = tl.program_id(0) // _MATRICES
    matrix = tl.program_id(0) % _MATRICES
    direction = matrix % 4
    dy = tl.where(direction < 2, -direction, 1)
    dx = tl.where(direction == 2, 0, 1)
    top = matrix // 4 * height + tl.load(corners + 2 * block)
    corner = levels + top * width + tl.load(corners + 2 * block + 1)

    bins: tl.constexpr = _LEVELS * _LEVELS
    unused: tl.constexpr = _LEVELS - 1  # No pair has a mean of 0 and this difference.
    counts = tl.zeros([bins], tl.int32)
    for start in range(0, SIZE * SIZE, 256):
        at = start + tl.arange(0, 256)
        y = at // SIZE
        x = at % SIZE
        paired = (y + dy >= 0) & (y + dy < SIZE) & (x + dx < SIZE)
        i = tl.load(corner + (y * width + x)).to(tl.int32)
        j = tl.load(corner + ((y + dy) * width + x + dx), paired, 0).to(tl.int32)
        pair = ((i + j) >> 1) * _LEVELS + tl.abs(i - j)
        counts += tl.histogram(tl.where(paired, pair, unused), bins)
    counts = tl.where(tl.arange(0, bins) == unused, 0, counts)
    pairs = (SIZE - tl.abs(dy)) * (SIZE - dx)
    shares = tl.reshape(counts.to(tl.float32) / pairs, [_LEVELS, _LEVELS])

    k = tl.arange(0, _LEVELS)
    p = tl.where(k[None, :] == 0, shares, shares / 2)  # Off the diagonal a pair stands twice.
    even = tl.sum(tl.where(k[None, :] % 2 == 0, shares, 0.0), 1)
    odd = tl.sum(tl.where(k[None, :] % 2 == 1, shares, 0.0), 1)
    sum_mean = tl.sum(even * (2 * k) + odd * (2 * k + 1))
    deviation = 2 * k - sum_mean
    sum_variance = tl.sum(even * deviation * deviation + odd * (deviation + 1) * (deviation + 1))
    d = tl.sum(shares, 0)
    difference_mean = tl.sum(d * k)
    contrast = tl.sum(d * k * k)
    variance = (sum_variance + contrast) / 4

    target = out + block.to(tl.int64) * _FEATURES + matrix
    tl.store(target, tl.sum(shares * p))
    tl.store(target + _MATRICES, contrast)
    tl.store(target + 2 * _MATRICES, (sum_variance - contrast) / 4 / (variance + _FLAT))
    tl.store(target + 3 * _MATRICES, variance)
    tl.store(target + 4 * _MATRICES, tl.sum(d / (1 + k * k)))
    tl.store(target + 5 * _MATRICES, sum_mean)
    tl.store(target + 6 * _MATRICES, sum_variance)
    tl.store(target + 7 * _MATRICES, tl.sum(_entropy_terms(even) + _entropy_terms(odd)))
    tl.store(target + 8 * _MATRICES, -tl.sum(shares * tl.log(tl.maximum(p, 1e-20))))
    tl.store(target + 9 * _MATRICES, contrast - difference_mean * difference_mean)
    tl.store(target + 10 * _MATRICES, tl.sum(_entropy_terms(d)))
    tl.store(target + 11 * _MATRICES, tl.sum(tl.where(k == 0, d, 0.0)))


def block_textures(levels: Tensor, corners: Tensor, size: int) -> Tensor:
    """See `cooccurrence.block_textures`."""
    out = levels.new_empty(len(corners), cooccurrence.TEXTURE_FEATURES, dtype=torch.float32)
    describe[(len(corners) * cooccurrence.MATRICES,)](
        levels.contiguous(), corners.contiguous(), out, *levels.shape[1:], size, num_warps=1
    )
    return out
