import math
from itertools import combinations

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

from plsdet_torch.data.images import read_image
from plsdet_torch.features import axes
from plsdet_torch.features.channels import ChannelSettings, compute_channels
from plsdet_torch.features.decorrelation import learn_filters, with_halving
from plsdet_torch.features.extractor import CROP_MARGIN, ChannelFeatures
from plsdet_torch.features.geometry import Scale, Window, search_scales
from plsdet_torch.features.packing import pack
from plsdet_torch.features.pyramid import Level, fit_power_laws, pack_levels, pyramid_levels
from plsdet_torch.kernels.filter_bank import filter_and_halve
from plsdet_torch.kernels.luv import rgb_to_luv
from plsdet_torch.kernels.resample import box_filter, resample


def test_channels_and_pyramid_match_the_toolbox(shared):
    reference, settings = np.load(shared / "reference/channels.npz"), ChannelSettings()
    luv = rgb_to_luv(read_image(shared / "data/ETH-Bahnhof/left/image_00000001_0.png")[None])
    scales = search_scales((480, 640), Window(), (100, math.inf), 8, 4)
    np.testing.assert_allclose([scale.factor for scale in scales], reference["scales"], atol=1e-9)
    features = ChannelFeatures(
        Window(), settings, torch.tensor([0, 0.11579, 0.11579]), torch.empty(10, 0, 5, 5)
    )
    real = {scale: compute_channels(luv, scale.cells, settings) for scale in scales[::8]}
    ours = {"channels": real[scales[0]]}
    for index in 4, 8:
        ours[f"level{index}"] = features(
            real, pack_levels([pyramid_levels(scales, 8)[index]], features.margin)
        )
    for name, planes in ours.items():
        assert np.linalg.norm(planes[0].numpy() - reference[name]) < 0.01 * np.linalg.norm(
            reference[name]
        )


def test_resizing_is_area_averaging_down_and_bilinear_up():
    planes = torch.rand(1, 2, 12, 18)
    down = resample(planes, axes.resizing(12, 4), axes.resizing(18, 6))
    torch.testing.assert_close(down, functional.avg_pool2d(planes, 3))
    up = resample(planes, axes.resizing(12, 17), axes.resizing(18, 40))
    torch.testing.assert_close(up, functional.interpolate(planes, (17, 40), mode="bilinear"))


@given(st.integers(1, 200), st.integers(1, 200), st.floats(-50, 250), st.floats(0.5, 400))
def test_any_crop_of_a_flat_image_is_flat(length, size, start, extent):
    taps = box_filter(length, size, start, extent).then(axes.smoothing(size))
    flat = resample(torch.full((1, 1, length, length), 3.0), taps, taps)
    torch.testing.assert_close(flat, torch.full((1, 1, size, size), 3.0))


@pytest.mark.parametrize("spatial_votes", [False, True])
@pytest.mark.parametrize("degrees", [0, 30, 75, 165])
def test_a_ramp_votes_for_its_direction(degrees, spatial_votes, device):
    y, x = torch.meshgrid(torch.arange(64.0), torch.arange(64.0), indexing="ij")
    ramp = (x * math.cos(math.radians(degrees)) + y * math.sin(math.radians(degrees))) / 100
    cell = compute_channels(
        ramp.expand(1, 3, 64, 64).to(device), (16, 16), ChannelSettings(spatial_votes=spatial_votes)
    )[0, :, 8, 8]
    expected = torch.zeros(6)
    for nearest in math.floor(degrees / 30), math.ceil(degrees / 30):
        expected[nearest % 6] += 0.5 * 0.01 / 0.015
    torch.testing.assert_close(cell[4:].cpu(), expected, atol=5e-3, rtol=0)


def test_gradient_energy_of_a_real_image_rises_as_it_shrinks(clip):
    colour, magnitude, orientations = fit_power_laws(
        rgb_to_luv(torch.stack(clip[:2])), ChannelSettings()
    ).tolist()
    assert abs(colour) < 1e-3
    assert 0.03 < magnitude < 0.3
    assert orientations == pytest.approx(magnitude, abs=1e-3)


def test_filters_are_the_leading_eigenvectors_of_patches():
    planes = functional.avg_pool2d(torch.rand(60, 1, 72, 68), (9, 5), 1)
    patches = functional.unfold(planes, 5).transpose(0, 1).flatten(1).double()
    expected = torch.linalg.eigh(patches.cov()).eigenvectors.flip(1)[:, :3].T.float()
    assert ((learn_filters(planes, 3)[0].flatten(1) * expected).sum(1).abs() > 0.99).all()


def test_one_strided_filter_equals_filtering_then_halving():
    planes, filters = torch.rand(1, 1, 10, 14), torch.randn(3, 5, 5)
    expected = functional.avg_pool2d(functional.conv2d(planes, filters[:, None], padding=2), 2)
    torch.testing.assert_close(
        filter_and_halve(planes, with_halving(filters), torch.zeros(3).long()), expected
    )


@pytest.mark.parametrize("settings", [ChannelSettings(), ChannelSettings(2, filters=4)])
def test_a_training_crop_has_the_features_of_its_window_in_the_image(settings, clip):
    luv = rgb_to_luv(clip[0][None])
    crop = luv[..., 200 - CROP_MARGIN : 328 + CROP_MARGIN, 400 - CROP_MARGIN : 464 + CROP_MARGIN]
    features = ChannelFeatures.fit(crop, Window(), settings)
    scale = Scale(1.0, (576 // settings.shrink, 768 // settings.shrink))
    features.margin = 0, 0
    planes = features(
        {scale: compute_channels(luv, scale.cells, settings)},
        pack_levels([Level(scale, scale)], (0, 0)),
    )
    torch.testing.assert_close(
        features.of_crops(crop), planes[..., 50:82, 100:116].flatten(1), atol=1e-3, rtol=0
    )


@given(st.lists(st.tuples(st.integers(1, 99), st.integers(1, 99)), min_size=1, max_size=12))
def test_packed_pieces_lie_on_the_canvas_and_apart(sizes):
    (height, width), corners = pack(sizes, (8, 4))
    boxes = [
        (y, x, y + rows, x + columns)
        for (y, x), (rows, columns) in zip(corners, sizes, strict=True)
    ]
    assert all(
        y % 8 == x % 4 == 0 and bottom <= height and right <= width for y, x, bottom, right in boxes
    )
    assert all(
        a[2] <= b[0] or b[2] <= a[0] or a[3] <= b[1] or b[3] <= a[1]
        for a, b in combinations(boxes, 2)
    )
