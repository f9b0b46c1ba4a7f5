import copy
import math
from functools import cache
from itertools import islice
from types import SimpleNamespace

import pytest
import torch

import plsdet_torch as plsdet
from plsdet_torch import OnlineSettings
from plsdet_torch.data.labels import read_dataset
from plsdet_torch.features.geometry import search_scales
from plsdet_torch.models.pls_scene import PlsScene
from plsdet_torch.online import SETUPS
from tests.media import assert_same, matched


@cache
def pls():
    return plsdet.load("pls", device="cpu", min_height=70, max_height=140)


def run(frames, online=None, detector=None):
    reports = []
    return list((detector or pls()).stream(frames, online, observer=reports.append)), reports


def kept(found, frames):
    """The share of the ungated detector's boxes that are still found."""
    expected = pls()(list(frames))
    return sum(
        matched(ours, other, 0.5) * len(other)
        for ours, other in zip(found, expected, strict=True)
        if len(other)
    ) / sum(map(len, expected))


def test_60_to_500_px_is_the_papers_16_scales():
    settings = pls().settings
    assert (
        len(
            search_scales(
                (720, 960), settings.window, (60, 500), 1 / math.log2(settings.scale_step), 4
            )
        )
        == 16
    )


@pytest.mark.parametrize("setup", SETUPS)
def test_each_set_up_keeps_the_people_and_spares_windows(setup, clip):
    found, reports = run(clip[:6], setup)
    windows = reports[-1].windows
    assert kept(found[3:], clip[3:6]) >= (0.6 if setup == "nms" else 0.9)
    assert list(windows.values()) == sorted(windows.values(), reverse=True)
    assert ("gate 2" in windows, "suppression" in windows) == (
        setup in ("2reg", "3reg"),
        setup in ("nms", "3reg"),
    )
    if setup != "orig":
        assert reports[0].windows["gate 1"] == windows["input"] >= 20 * windows["gate 1"]
    if setup in ("2reg", "3reg"):
        assert windows["stage 2"] < windows["stage 1"]


def test_streams_start_afresh_share_nothing_and_default_to_2reg(clip):
    alone = list(pls().stream(clip[:3], "2reg"))
    first, second = pls().stream(clip[:3]), pls().stream(clip[30:33])
    together = list(pls().streams([clip[:3], clip[30:31]]))
    for expected, (ours, _), (stepped, _) in zip(
        alone, zip(first, second, strict=True), together, strict=True
    ):
        assert_same(ours, expected)
        assert_same(stepped, expected)
    assert together[1][1] is None


def test_the_update_interval_and_freezing(clip):
    def updates(**settings):
        return [
            "update" in report.seconds for report in run(clip[:4], OnlineSettings(**settings))[1]
        ]

    assert updates(update_interval=3) == [True, False, False, True]
    assert updates(freeze_after=2) == [True, True, False, False]
    learned = pls().learn_regressions(clip[40:43])
    _, reports = run(clip[:2], OnlineSettings(frozen=learned))
    assert reports[0].windows["gate 1"] < reports[0].windows["input"] / 10
    assert "update" not in reports[0].seconds
    with pytest.raises(plsdet.InputError, match="fewer"):
        pls().stream(clip, OnlineSettings(frozen=pls().learn_regressions(clip[:1], "1reg")))
    with pytest.raises(plsdet.InputError, match="4reg"):
        pls().stream(clip, "4reg")


@pytest.mark.parametrize("opening", ["black", "grass", "noise"])
def test_the_gates_reopen_within_five_frames_of_100_empty_ones(opening, clip):
    frames = [frame[:, 100:360, 280:700] for frame in clip[:8]]
    grass = clip[0][:, 416:, :260]
    empty = {
        "black": [grass * 0],
        "grass": [grass],
        "noise": list(torch.randint(256, (4, *grass.shape)).byte()),
    }[opening]
    found = list(pls().stream(empty * (100 // len(empty)) + frames))
    assert kept(found[104:], frames[4:]) >= 0.9


def test_the_gates_recover_within_five_frames_of_a_cut(shared, clip):
    (campus,) = read_dataset(shared / "data/MOT15/TUD-Campus").clips
    before = [frame.pixels for frame in islice(campus.source.frames(), 15)]
    assert kept(list(pls().stream(before + clip[:8]))[19:], clip[4:8]) >= 0.9


def test_a_network_of_ones_own_runs_last_and_on_few_windows(clip, tmp_path):
    seen = []

    def darkness(crops):
        assert crops.shape[1:] == (3, 128, 64)
        seen.append(len(crops))
        return crops[..., :16].mean((1, 2, 3)) - crops[..., 16:112, 24:40].mean((1, 2, 3))

    detector = pls().with_stages([*pls().stages, plsdet.CropStage(darkness)], threshold=0.1)
    found, reports = run(clip[:4], "3reg", detector)
    assert 0 < seen[-1] == reports[-1].windows["suppression"] < reports[-1].windows["input"] / 100
    assert 0.1 <= found[-1].scores.min() <= found[-1].scores.max() < 1
    assert len(pls().stages) == 2
    with pytest.raises(plsdet.InputError, match="stages of your own"):
        plsdet.save(detector, tmp_path / "model")


def test_the_location_regression_gathers_a_persons_windows_so_that_fewer_are_left(clip):
    learned = pls().learn_regressions(clip[:4])
    blind = copy.deepcopy(learned)
    blind.location.coefficients.zero_()
    blind.location.intercept.zero_()
    corrected, uncorrected = (
        run(clip[4:6], OnlineSettings("3reg", frozen=regressions, rounds=1, follow=0))[1]
        for regressions in (learned, blind)
    )
    for moved, unmoved in zip(corrected, uncorrected, strict=True):
        assert moved.windows["gate 2"] == unmoved.windows["gate 2"]
        assert moved.windows["suppression"] < unmoved.windows["suppression"]


def test_a_later_gate_that_has_shut_still_lets_the_last_frames_people_through(clip):
    shut = pls().learn_regressions(clip[:2], "2reg")
    shut.gates[1].intercept.fill_(-1e6)

    def windows(**settings):
        frames = [clip[2][:, 100:360, 280:700]] * 2
        return run(frames, OnlineSettings(frozen=shut, later_floor=1, **settings))[1]

    first, second = windows(follow=3)
    assert first.windows["gate 2"] <= 2 < second.windows["gate 2"] <= 2 + 2 * 3
    assert windows(follow=0)[1].windows["gate 2"] == first.windows["gate 2"]


def test_the_papers_rules_leave_one_window_a_person(clip):
    paper = OnlineSettings("3reg", rules="paper")
    found, reports = run(clip[:3], paper)
    assert 0 < len(found[-1]) <= reports[-1].windows["stage 2"] <= 20
    grass = clip[0][:, 416:, :260]
    assert run([grass] * 3, paper)[1][-1].windows["gate 1"] < 5  # There is no floor.
    with pytest.raises(ValueError, match="safe or paper"):
        OnlineSettings(rules="none")


def test_stage_1s_features_serve_the_later_regressions(clip, monkeypatch):
    frozen = OnlineSettings("3reg", frozen=pls().learn_regressions(clip[:2]))
    first, second = pls().stages
    unsharing = SimpleNamespace(
        score=first.score, threshold=first.threshold, gate_threshold=first.gate_threshold
    )
    detector = pls().with_stages([unsharing, second], pls().threshold)
    expected = run(clip[2:3], frozen, detector)
    monkeypatch.delattr(PlsScene, "features")
    found = run(clip[2:3], frozen)
    assert found[1][0].windows == expected[1][0].windows
    assert_same(found[0][0], expected[0][0])
