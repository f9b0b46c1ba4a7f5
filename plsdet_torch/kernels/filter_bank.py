"""Each plane's own 6×6 filters at stride 2: LDCF's 5×5 filtering and its halving in one step."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from ..backend.dispatch import Op, cpu_kernel, triton_backend
from ..backend.memory import empty_like
from .lanes import LANES, element, load, repeat, store, unzip

SIDE = 6
BORDER = 2  # Zeros before each axis, which centre a filter on the two cells that it replaces.
_GROUP = 4  # Filters that share each load of their plane.


def _filter_torch(planes: Tensor, filters: Tensor, sources: Tensor) -> Tensor:
    """Correlate `(B, C, H, W)` planes with `(N, 6, 6)` filters: `(B, N, ⌈H/2⌉, ⌈W/2⌉)`.

    Filter `n` reads plane `sources[n]`; filters of one plane should be neighbours.
    """
    height, width = planes.shape[2:]
    border = BORDER, BORDER + width % 2, BORDER, BORDER + height % 2
    padded = functional.pad(planes, border)[:, sources]
    # TF32 keeps ten bits, too few for filters that take small differences of large values.
    with torch.backends.cudnn.flags(enabled=torch.backends.cudnn.enabled, allow_tf32=False):
        return functional.conv2d(padded, filters[:, None], stride=2, groups=len(filters))


@cpu_kernel
def _filter_image(planes: NDArray, filters: NDArray, sources: NDArray, out: NDArray) -> None:
    height, width = planes.shape[1:]
    rows, columns = out.shape[1:]
    # Even and odd columns are kept apart, so that a stride of 2 becomes dense loads.
    split = np.zeros((2 * rows + 2 * BORDER + 2, 2, (columns // LANES + 2) * LANES), np.float32)
    first = 0
    while first < len(filters):
        plane = sources[first]
        last = first
        while last + 1 < min(first + _GROUP, len(filters)) and sources[last + 1] == plane:
            last += 1
        for y in range(height):
            for x in range(0, width, 2 * LANES):
                even, odd = unzip(
                    load(planes, (plane, y, x), width - x),
                    load(planes, (plane, y, x + LANES), width - x - LANES),
                )
                store(split, (y + BORDER, 0, (x + BORDER) // 2), LANES, even)
                store(split, (y + BORDER, 1, (x + BORDER) // 2), LANES, odd)
        second = min(first + 1, last)
        third = min(first + 2, last)
        for y in range(0, rows, 2):
            for x in range(0, columns, LANES):
                a = b = c = d = e = f = g = h = repeat(0)
                for i in range(SIDE):
                    for j in range(SIDE):
                        upper = load(split, (2 * y + i, j % 2, x + j // 2), LANES)
                        lower = load(split, (2 * y + i + 2, j % 2, x + j // 2), LANES)
                        weight = element(filters, (first, i, j))
                        a = a + upper * weight
                        e = e + lower * weight
                        weight = element(filters, (second, i, j))
                        b = b + upper * weight
                        f = f + lower * weight
                        weight = element(filters, (third, i, j))
                        c = c + upper * weight
                        g = g + lower * weight
                        weight = element(filters, (last, i, j))
                        d = d + upper * weight
                        h = h + lower * weight
                below = columns - x if y + 1 < rows else 0
                for target, top, bottom in (
                    (first, a, e),
                    (second, b, f),
                    (third, c, g),
                    (last, d, h),
                ):
                    store(out, (target, y, x), columns - x, top)
                    store(out, (target, y + 1, x), below, bottom)
        first = last + 1


@cpu_kernel
def _filter_images(planes: NDArray, filters: NDArray, sources: NDArray, out: NDArray) -> None:
    for image in range(len(planes)):
        _filter_image(planes[image], filters, sources, out[image])


def _filter_numba(planes: Tensor, filters: Tensor, sources: Tensor) -> Tensor:
    count, _, height, width = planes.shape
    out = empty_like(planes, count, len(filters), (height + 1) // 2, (width + 1) // 2)
    _filter_images(
        planes.contiguous().numpy(), filters.contiguous().numpy(), sources.numpy(), out.numpy()
    )
    return out


filter_and_halve = Op(
    _filter_torch, cpu=_filter_numba, cuda=triton_backend("filter_bank", "filter_and_halve")
)
