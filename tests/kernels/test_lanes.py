"""The vector's loads and stores, in the forms for processors with AVX-512 and without."""

import numba
import numpy as np
import pytest

from plsdet_torch.kernels import lanes
from plsdet_torch.kernels.lanes import LANES, four_columns, load, store


@pytest.mark.parametrize("has_avx512", [False, True])
@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_only_the_counted_lanes_are_read_and_written(dtype, has_avx512, monkeypatch):
    monkeypatch.setattr(lanes, "_HAS_AVX512", has_avx512)

    @numba.njit
    def copy(source, count, read, written):
        store(read, 0, LANES, load(source, 0, count))
        store(written, 0, count, load(source, 0, LANES))

    source = np.arange(200, 200 + LANES + 3, dtype=dtype)
    for count in range(-LANES - 3, LANES + 3):
        read, written = np.full((2, len(source)), 7, dtype)
        copy(source, count, read, written)
        counted = np.arange(len(source)) < min(count, LANES)
        np.testing.assert_array_equal(read[:LANES], np.where(counted, source, 0)[:LANES])
        np.testing.assert_array_equal(written, np.where(counted, source, 7))


def test_four_columns_at_a_time_transpose_a_square():
    @numba.njit
    def transpose(square, out):
        for first in range(0, LANES, 4):
            for row, column in enumerate(four_columns(square, first), first):
                store(out, (row, 0), LANES, column)

    square = np.arange(LANES**2, dtype=np.float32).reshape(LANES, LANES)
    out = np.zeros_like(square)
    transpose(square, out)
    np.testing.assert_array_equal(out, square.T)
