import math
from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import plsdet_torch as plsdet
from plsdet_torch.backend.compaction import EXACT
from plsdet_torch.boxes import box_iou
from plsdet_torch.features.geometry import search_scales
from plsdet_torch.kernels.luv import rgb_to_luv
from plsdet_torch.models import scanning
from plsdet_torch.pixels import as_tensor
from tests.media import street


def plan_for(model, size, min_height=70):
    window, channels = model.settings.window, model.settings.channels
    heights = min_height, math.inf
    scales = search_scales(size, window, heights, channels.scales_per_octave, channels.shrink)
    return scanning.ScanPlan(size, scales, window, channels, 0, torch.device("cpu"))


def scores_of(model, peak_trees, coarse_to_fine, make_scanner=scanning.make_scanner):
    luv = rgb_to_luv(as_tensor(street())[None])
    plan = plan_for(model, tuple(luv.shape[2:]))
    scan = make_scanner(luv, plan, model.features, model.cascade, peak_trees)
    return scanning.score_pyramid(scan, plan, luv, coarse_to_fine, EXACT)[0], plan


@pytest.fixture
def poisoned(monkeypatch):
    """The scan's buffers, in which whatever it does not compute is NaN."""
    buffers = []

    def empty_like(like, *shape):
        buffers.append(like.new_full(shape, math.nan))
        return buffers[-1]

    monkeypatch.setattr(scanning, "empty_like", empty_like)
    return buffers


@pytest.mark.parametrize("name", ["acf", "dwspls"])
@pytest.mark.parametrize(
    ("peak_trees", "coarse_to_fine"), [(2048, False), (20, False), (384, True)]
)
def test_computing_only_what_is_needed_changes_no_score(name, peak_trees, coarse_to_fine, poisoned):
    model = plsdet.load(name, device="cpu").model
    lazy, _ = scores_of(model, peak_trees, coarse_to_fine)
    dense, _ = scores_of(model, peak_trees, coarse_to_fine, scanning.make_scanner.plain)
    alive = lazy.isfinite() | dense.isfinite()
    assert alive.sum() > 10
    # A rounding error sends the odd window down another branch.
    assert torch.isclose(lazy[alive], dense[alive], atol=1e-3).float().mean() > 0.9
    assert torch.equal(lazy.argmax(), dense.argmax())


def test_dwspls_leaves_a_quarter_of_its_features_uncomputed_and_ldcf_runs_on_the_same_code(
    poisoned,
):
    def skipped(name):
        poisoned.clear()
        plsdet.load(name, device="cpu", min_height=70)(street())
        return torch.cat(poisoned[1:]).isnan().float().mean()

    assert skipped("dwspls") > 1 / 4 > skipped("ldcf")


def test_peaks_and_the_coarse_search_drop_windows_but_keep_the_best():
    model = plsdet.load("dwspls", device="cpu").model
    everything, plan = scores_of(model, len(model.leaves), coarse_to_fine=False)
    few, _ = scores_of(model, 384, coarse_to_fine=True)
    kept = few.isfinite()
    assert torch.equal(few[kept], everything[kept])
    assert 4 * kept.sum() < everything.isfinite().sum()
    assert few.max() == everything.max()
    assert kept[plan.alternate_starts[1] == 0].any()


@given(st.integers(110, 200), st.integers(60, 200), st.floats(0, 0.999))
def test_the_windows_near_a_box_include_the_closest_on_each_side(height, width, place):
    grid = plan_for(plsdet.load("acf", device="cpu").model, (height, width)).grid
    boxes = grid.boxes(torch.arange(grid.count))
    number = int(place * grid.count)
    near = grid.near(boxes[[number, 0]], torch.tensor([True, False]))
    overlaps = box_iou(boxes[number, None], boxes)[0]
    level = next(index for index, run in enumerate(grid.runs) if number < run.stop)
    assert near[number]
    assert near.sum() <= 27
    for run in grid.runs[max(level - 1, 0) : level + 2]:
        assert overlaps[run][near[run]].max() > overlaps[run].max() - 1e-5


def test_a_negative_count_of_trees_is_refused():
    with pytest.raises(ValueError, match="peak_trees"):
        replace(plsdet.load("acf").settings, peak_trees=-1)


def test_only_windows_well_past_the_bottom_or_a_side_start_with_a_bonus():
    model = plsdet.load("acf", device="cpu").model
    channels = replace(model.settings.channels, overhang=30)
    scales = search_scales((200, 160), model.settings.window, (100, 150), 2, channels.shrink)
    plan = scanning.ScanPlan(
        (200, 160), scales, model.settings.window, channels, 10, torch.device("cpu")
    )
    left, top, right, bottom = plan.grid.boxes(torch.arange(plan.grid.count)).unbind(1)
    between = (left >= 0) & (right <= 160)
    assert not plan.start[between & (bottom <= 200)].any()
    assert (top[between] < -20).any()
    cut = between & (bottom > 220)
    torch.testing.assert_close(plan.start[cut], 10 * (bottom - 200)[cut] / (bottom - top)[cut] - 1)
    assert plan.start[(left < -20) | (right > 180)].min() > 0
