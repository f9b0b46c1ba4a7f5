"""Each plane's own 6×6 filters at stride 2: LDCF's 5×5 filtering and its halving in one step."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from ..backend.dispatch import Op, cpu_inline, cpu_kernel, triton_backend
from ..backend.memory import empty_like
from .lanes import LANES, SUMS, aligned_zeros, element, load, repeat, store, unzip

SIDE = 6
BORDER = 2  # Zeros before each axis, which centre a filter on the two cells that it replaces.
_GROUP = 4  # Filters that share each load of their plane.
_ROWS = SUMS // _GROUP  # Of the result, that are computed together.
_RING = 8  # Rows of a plane that those read, at most.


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


@cpu_inline
def _split_row(planes: NDArray, plane: int, y: int, span: tuple[int, int], out: NDArray) -> None:
    """Keep a row's even and odd columns apart, so that a stride of 2 becomes dense loads."""
    left, right = span
    for x in range(max(left, 0), right, 2 * LANES):
        count = right - x if 0 <= y < planes.shape[1] else 0
        even, odd = unzip(
            load(planes, (plane, y, x), count), load(planes, (plane, y, x + LANES), count - LANES)
        )
        store(out, (0, (x - left) // 2), LANES, even)
        store(out, (1, (x - left) // 2), LANES, odd)


@cpu_inline
def _add_tap(sums: tuple[Any, ...], values: Any, group: NDArray, i: int, j: int) -> Any:
    return (
        sums[0] + values * element(group, (0, i, j)),
        sums[1] + values * element(group, (1, i, j)),
        sums[2] + values * element(group, (2, i, j)),
        sums[3] + values * element(group, (3, i, j)),
    )


@cpu_kernel
def filter_region(
    planes: NDArray,
    filters: NDArray,
    sources: NDArray,
    corner: tuple[int, int],
    out: NDArray,
) -> None:
    """Filter one image's planes, for the part `out` of the result that starts at `corner`."""
    rows, columns = out.shape[1:]
    top = 2 * corner[0] - BORDER
    left = 2 * corner[1] - BORDER
    span = left, min(left + 2 * (columns + BORDER), planes.shape[2])
    ring = aligned_zeros((_RING, 2, (columns // LANES + 2) * LANES))
    group = np.zeros((_GROUP, SIDE, SIDE), np.float32)
    first = 0
    while first < len(filters):
        plane = sources[first]
        count = 0
        while count < min(_GROUP, len(filters) - first) and sources[first + count] == plane:
            for i, j in np.ndindex(SIDE, SIDE):
                group[count, i, j] = element(filters, (first + count, i, j))
            count += 1
        for y in range(0, rows, _ROWS):
            for line in range(2 * y + SIDE - 2 if y else 0, 2 * (y + _ROWS) + SIDE - 2):
                _split_row(planes, plane, top + line, span, ring[line % _RING])
            for x in range(0, columns, LANES):
                upper = lower = repeat(0), repeat(0), repeat(0), repeat(0)
                for i in range(SIDE):
                    for j in range(SIDE):
                        values = load(ring, ((2 * y + i) % _RING, j % 2, x + j // 2), LANES)
                        upper = _add_tap(upper, values, group, i, j)
                        if _ROWS > 1:
                            values = load(ring, ((2 * y + i + 2) % _RING, j % 2, x + j // 2), LANES)
                            lower = _add_tap(lower, values, group, i, j)
                for member in range(_GROUP):
                    if member < count:
                        store(out, (first + member, y, x), columns - x, upper[member])
                        if _ROWS > 1 and y + 1 < rows:
                            store(out, (first + member, y + 1, x), columns - x, lower[member])
        first += count


@cpu_kernel
def _filter_images(planes: NDArray, filters: NDArray, sources: NDArray, out: NDArray) -> None:
    for image in range(len(planes)):
        filter_region(planes[image], filters, sources, (0, 0), out[image])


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
