"""Every fused backend against its op's torch backend. Without a GPU, Triton runs in its interpreter."""

import math

import av
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from plsdet_torch.backend.dispatch import forcing
from plsdet_torch.features import axes
from plsdet_torch.kernels.cascade import Cascade, score_windows
from plsdet_torch.kernels.channels import cell_channels
from plsdet_torch.kernels.cooccurrence import block_textures
from plsdet_torch.kernels.crop import crop_regions
from plsdet_torch.kernels.filter_bank import filter_and_halve
from plsdet_torch.kernels.hog import hog_blocks
from plsdet_torch.kernels.hsv import hsv_levels
from plsdet_torch.kernels.integral import integral_histogram
from plsdet_torch.kernels.layout import planar
from plsdet_torch.kernels.luv import rgb_to_luv
from plsdet_torch.kernels.nms import keep_greedily
from plsdet_torch.kernels.resample import resample_into
from plsdet_torch.kernels.splits import best_cuts
from plsdet_torch.kernels.yuv import Colours, yuv_to_rgb
from plsdet_torch.learn.pls import fit_pls

GPU = torch.device("cuda" if torch.cuda.is_available() else "cpu")
BACKENDS = pytest.mark.parametrize("backend", ["cpu", "cuda"])
sides = st.integers(1, 70)


def device_of(backend):
    return GPU if backend == "cuda" else "cpu"


def moved(value, device):
    if isinstance(value, Cascade):
        return Cascade(*(moved(part, device) for part in value))
    return value.to(device) if isinstance(value, torch.Tensor) else value


def check(op, *arguments, backend="cpu", atol=1e-5, rtol=1e-4):
    expected = op.plain(*arguments)
    actual = op.backends[backend](*(moved(value, device_of(backend)) for value in arguments))
    torch.testing.assert_close(actual, expected, atol=atol, rtol=rtol, check_device=False)
    return expected


def noise(*shape):
    return torch.randint(256, shape, dtype=torch.uint8)


@BACKENDS
@given(sides, sides)
def test_luv_and_layout(backend, height, width):
    interleaved = noise(2, height, width, 3).permute(0, 3, 1, 2)
    interleaved[0, :, 0, 0], interleaved[1, :, 0, 0] = 0, 255
    check(planar, interleaved)
    check(rgb_to_luv, interleaved, backend=backend)


@pytest.mark.parametrize("backend", ["cuda"])
@given(sides, sides, st.booleans(), st.booleans())
def test_yuv(backend, rows, columns, interleaved, full_range):
    colours = Colours(0.2126, 0.0722, full_range)
    check(yuv_to_rgb, noise(3 * rows, 2 * columns), interleaved, colours, backend=backend, atol=1)


@pytest.mark.parametrize("layout", ["yuv420p", "nv12"])
def test_yuv_restores_the_colours_that_ffmpeg_coded(layout):
    patches = noise(3, 4, 6).repeat_interleave(16, 1).repeat_interleave(16, 2)
    picture = av.VideoFrame.from_ndarray(patches.permute(1, 2, 0).contiguous().numpy(), "rgb24")
    coded = torch.from_numpy(picture.to_ndarray(format=layout))
    error = yuv_to_rgb(coded, layout == "nv12", Colours()).float() - patches
    assert error[:, 8::16, 8::16].abs().max() <= 2  # Chroma is smoothed at the patches' edges.


@given(st.integers(2, 20), st.integers(2, 20), st.sampled_from([1, 2, 4, 8]))
def test_channels(rows, columns, shrink):
    check_channels(rows, columns, shrink, "cpu")


@pytest.mark.parametrize("shape", [(2, 2, 1), (3, 19, 2), (9, 5, 4), (2, 3, 8)])
@pytest.mark.parametrize("backend", ["cuda"])
def test_channels_on_a_gpu(shape, backend):
    check_channels(*shape, backend)


def check_channels(rows, columns, shrink, backend):
    luv = torch.rand(2, 3, rows * shrink, columns * shrink)
    luv[1, :, : rows // 2] = 0.5
    check(cell_channels, luv, shrink, backend=backend, atol=5e-3)


@BACKENDS
@pytest.mark.parametrize("dtype", [torch.float32, torch.uint8])
@pytest.mark.parametrize(
    "sizes", [(1, 1, 3, 2), (37, 53, 20, 41), (9, 17, 33, 50), (90, 130, 7, 9)]
)
def test_resample(backend, dtype, sizes):
    planes, device = noise(2, 2, *sizes[:2]).to(dtype), GPU if backend == "cuda" else "cpu"
    rows, columns = (
        axes.resizing(length, size)
        .then(axes.smoothing(size))
        .then(axes.padding(size, 2, size + 3, zeros=True))
        for length, size in zip(sizes[:2], sizes[2:], strict=True)
    )
    expected = torch.full((2, 2, len(rows) + 2, len(columns) + 20), 7, dtype=dtype)
    actual, inside = expected.to(device, copy=True), (..., slice(1, -1), slice(1, -19))
    resample_into.plain(planes, rows, columns, 0.75, expected[inside])
    resample_into.backends[backend](planes.to(device), rows, columns, 0.75, actual[inside])
    torch.testing.assert_close(
        actual.cpu().float(), expected.float(), atol=1e-3 if dtype.is_floating_point else 1, rtol=0
    )
    assert (actual.cpu().float() - expected.float()).abs().mean() < 0.01


@BACKENDS
@pytest.mark.parametrize("size", [(1, 1), (7, 33), (12, 64)])
def test_filter_bank(backend, size):
    sources = torch.tensor([0, 0, 0, 0, 0, 2, 2])
    check(filter_and_halve, torch.rand(2, 3, *size), torch.randn(7, 6, 6), sources, backend=backend)


@BACKENDS
@pytest.mark.parametrize(
    ("depth", "trees", "width"), [(1, 3, 5), (2, 70, 25), (3, 200, 21), (5, 9, 40)]
)
def test_cascade(backend, depth, trees, width):
    nodes = 2**depth - 1
    cells = torch.stack([torch.randint(limit, (trees, nodes)) for limit in (3, 4, 5)]).int()
    leaves = torch.randint(-8, 9, (trees, nodes + 1)) / 8  # Sums are exact in any order.
    rejection = -0.3 * torch.arange(1.0, trees + 1).sqrt() - 0.01
    leaves[0, :] = torch.tensor([-1.0, 1.0]).repeat_interleave((nodes + 1) // 2)
    cascade = Cascade(
        cells,
        0.25 + torch.rand(trees, nodes) / 2,
        leaves - leaves.mean(1, keepdim=True).mul(8).floor() / 8,
        rejection,
        (4, 5),
    )
    before = torch.randint(3, (2, 4, width - 4)) / 8
    before[:, 1, ::2] = -math.inf
    scores = check(score_windows, torch.rand(2, 3, 7, width), cascade, before, backend=backend)
    assert (scores[:, 1, ::2] == -math.inf).all()
    assert scores.isfinite().any()
    assert (scores == -math.inf).any()


@BACKENDS
@pytest.mark.parametrize("over", ["union", "smaller"])
@pytest.mark.parametrize("count", [0, 1, 2500])
def test_suppression(backend, over, count):
    corners = torch.rand(2, count, 2) * 60
    boxes = torch.cat([corners, corners + 20 + torch.rand(2, count, 2) * 20], 2)
    kept = check(keep_greedily, boxes, torch.rand(2, count) < 0.8, 0.3, over, backend=backend)
    assert count < 2 or 0 < kept.sum() < count


@given(st.integers(1, 9), st.integers(1, 300))
def test_splits(features, samples):
    weights = torch.randint(-8, 9, (samples,)) / 8
    check(
        best_cuts,
        noise(12, samples),
        torch.randint(12, (4, features)),
        torch.randint(4, (samples,)),
        weights,
    )


def check_integral_histogram(rows, columns, backend):
    image = noise(3, 2 * rows, 2 * columns)
    image[:, :rows] = image[0, :rows]  # Grey, where all bands tie.
    fused = integral_histogram.backends[backend](image.to(device_of(backend))).cpu()
    cells = [
        sums.diff(dim=0).diff(dim=1) / 2**16 for sums in (integral_histogram.plain(image), fused)
    ]
    torch.testing.assert_close(*cells, atol=5e-3, rtol=0)
    assert not fused[0].any() and not fused[:, 0].any()


@given(sides, sides)
def test_integral_histogram(rows, columns):
    check_integral_histogram(rows, columns, "cpu")


@pytest.mark.parametrize("size", [(1, 1), (3, 70), (67, 2)])
@pytest.mark.parametrize("backend", ["cuda"])
def test_integral_histogram_on_a_gpu(size, backend):
    check_integral_histogram(*size, backend)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(("responses", "features", "rank"), [(1, 700, 30), (3, 40, 30), (4, 9, 2)])
@pytest.mark.parametrize("backend", ["cuda"])
def test_pls_components(backend, responses, features, rank, dtype):
    x = torch.randn(30, rank, dtype=dtype) @ torch.randn(rank, features, dtype=dtype)
    y = torch.randn(30, responses, dtype=dtype)
    expected = fit_pls(x, y, 4)
    with forcing(backend):
        actual = fit_pls(x.to(GPU), y.to(GPU), 4)
    assert int(expected.score_squares.count_nonzero()) == min(rank, 4)
    torch.testing.assert_close(
        vars(actual), vars(expected), atol=1e-3, rtol=1e-3, check_device=False
    )


@BACKENDS
def test_crops_inside_across_and_beyond_the_image(backend):
    regions = torch.tensor(
        [[3.3, 2.1, 30.5, 37.0], [-20, -9, 90, 70], [5, 5, 8, 9], [100, -80, 140, -20]]
    )
    check(
        crop_regions,
        noise(2, 3, 40, 50),
        torch.stack([regions, regions + 0.4]),
        (10, 21),
        backend=backend,
        atol=1,
        rtol=0,
    )


@BACKENDS
def test_hog_blocks(backend):
    integral, blocks = (
        integral_histogram(noise(3, 80, 72)),
        torch.tensor([[0, 0, 12, 12], [4, 8, 64, 32]]),
    )
    check(hog_blocks, integral, torch.tensor([[0, 0], [12, 32]]), blocks, backend=backend)
    with pytest.raises(IndexError):
        hog_blocks(integral, torch.tensor([[14, 32]]), blocks)


@BACKENDS
def test_hsv_levels(backend):
    steps = torch.arange(0, 256, 3 if backend == "cpu" else 5, dtype=torch.uint8)
    check(
        hsv_levels,
        torch.cartesian_prod(steps, steps, steps).T.reshape(3, len(steps), -1),
        backend=backend,
        atol=0,
        rtol=0,
    )


@given(st.sampled_from([16, 32]), st.sampled_from([1, 2, 16]), st.floats(0.1, 1))
def test_textures_of_blocks_that_share_strips(size, variety, share):
    levels = noise(3, 60, 75) % variety
    grid = torch.cartesian_prod(torch.arange(2, 60 - size, 4), torch.arange(2, 75 - size, 4))
    wanted = grid[(torch.rand(len(grid)) < share).index_fill_(0, torch.tensor(0), True)]
    check(block_textures, levels, wanted, size, atol=1e-4)


@BACKENDS
@pytest.mark.parametrize("size", [16, 32])
def test_textures_whether_or_not_blocks_are_neighbours(backend, size):
    levels = noise(3, 50, 90) // 16
    levels[1] = 15
    corners = torch.tensor(
        [[0, 0], [0, 4], [0, 4], [0, 11], [0, 40], [0, 36], [50 - size, 90 - size]]
    )
    check(
        block_textures,
        levels,
        corners if backend == "cpu" else corners[-2:],
        size,
        backend=backend,
        atol=1e-4,
    )
