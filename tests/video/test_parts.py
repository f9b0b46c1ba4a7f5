"""The numerics under tracking, against oracles."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from plsdet_torch import TrackSettings
from plsdet_torch.video import Linker, Seen, Span, motion
from plsdet_torch.video.appearance import LOOK, describe
from plsdet_torch.video.camera import measure_steps
from plsdet_torch.video.matching import pair
from plsdet_torch.video.tracks import COLUMNS, PLACE, TIME, WEIGHT
from tests.staging import PATH, shot

SEEDS = st.integers(0, 2**32 - 1)


@given(SEEDS, st.integers(1, 12))
def test_a_line_is_weighted_ridge_regression(seed, count):
    random = np.random.default_rng(seed)
    sightings = random.uniform(0.05, 1, (count, COLUMNS))
    line = np.zeros(motion.LINE)
    motion.fit_line(sightings, 0, line)
    lags = sightings[:, TIME] - sightings[0, TIME]
    roots = np.sqrt(sightings[:, WEIGHT] * np.exp(-abs(lags) / motion._FIT_SECONDS))
    for axis in range(PLACE):
        prior = 0, motion.JITTER[axis] / motion._SPEED[axis]
        design = np.vstack([np.stack([roots, roots * lags], 1), prior])
        expected = np.linalg.lstsq(design, np.append(roots * sightings[:, axis], 0))[0]
        assert line[[motion.VALUE, motion.SLOPE], axis] == pytest.approx(expected, abs=1e-8)


@given(st.integers(-30, 30), st.integers(-15, 15))
def test_the_cameras_motion_is_measured(right, down):
    frames = [shot(), shot(view=(PATH[0] - right, PATH[1] - down))]
    (steps,) = measure_steps(frames, [0, 1])()
    assert steps.shifts[0] == pytest.approx([right, down], abs=2)


def test_people_who_walk_one_way_are_not_the_cameras_motion():
    frames = [shot(*(("black", left + step, 30) for left in range(0, 240, 60))) for step in (0, 4)]
    assert not measure_steps(frames, [0, 1])()[0].shifts.any()


def test_looks_tell_people_apart_and_not_places():
    frames = torch.stack([shot(("black", 20, 10), ("red", 200, 40)), shot(("black", 200, 40))])
    boxes = torch.tensor([[25.0, 14, 58, 95], [205, 44, 238, 125]]).expand(2, 2, 4)
    (black, red), (_, moved) = describe(frames, boxes)
    assert float(black.norm()) == pytest.approx(1)
    assert 1 - black @ moved < (1 - red @ moved) / 2


def seen(lefts, looks, evidence=5.0):
    boxes = np.array([[left, 0, left + 40, 100] for left in lefts], np.float32).reshape(-1, 4)
    evidence = np.full(len(boxes), evidence, np.float32)
    return Seen(boxes, evidence, np.eye(LOOK, dtype=np.float32)[looks])


def test_looks_decide_between_neighbours_and_the_cameras_motion_is_allowed_for():
    before = seen([100, 120], [0, 1])
    after = seen([400, 420], [1, 0])
    assert pair(before, after, 0.5, np.array([300.0, 0]), True).tolist() == [1, 0]
    assert pair(before, after, 0.5, np.array([300.0, 0]), False).tolist() == [0, 1]
    assert pair(before, after, 0.5, np.zeros(2), True).tolist() == [-1, -1]


def link(frames, lapses=None, length=3, **settings):
    """Each frame's evidence by id, for a `Seen` or None at 10 frames a second."""
    counts = np.array([len(frame.boxes) if frame else -1 for frame in frames])
    lapses = np.zeros(len(frames)) if lapses is None else lapses
    columns = map(np.concatenate, zip(*filter(None, frames), strict=True))
    times = np.arange(len(frames)) / 10
    shifts = np.zeros((len(frames), 2))
    whole = Span(np.array([480, 640]), times, shifts, lapses, lapses > 0, counts, *columns)
    linker = Linker(TrackSettings(**settings))
    spans = (whole.part(start, start + length) for start in range(0, len(frames), length))
    tracked = [part for span in spans for part in linker.add(span)] + linker.finish()
    counts, boxes, evidence, ids = map(np.concatenate, zip(*tracked, strict=True))
    assert np.isfinite(boxes).all()
    rows = np.split(np.stack([ids, evidence], 1), counts.cumsum()[:-1])
    assert all(len(set(frame[:, 0])) == len(frame) for frame in rows)
    return [dict(frame.tolist()) for frame in rows]


@given(SEEDS, st.integers(1, 8), st.sampled_from([0, 0.3, 1.5]))
def test_whatever_is_seen_each_frame_comes_once_and_no_id_crosses_a_cut(seed, length, delay):
    random = np.random.default_rng(seed)
    frames = [
        seen(random.uniform(0, 200, count), random.integers(0, 2, count), random.uniform(-4, 8))
        for count in random.integers(0, 5, 40)
    ]
    lapses = random.choice([0, 0.3, math.inf], 40, p=[0.8, 0.1, 0.1])
    results = link(frames, lapses, length, delay=delay)
    assert len(results) == 40
    for cut in np.flatnonzero(np.isinf(lapses)):
        assert not set().union(*results[:cut]) & set().union(*results[cut:])


@pytest.mark.parametrize(("memory", "later_id"), [(3, 1), (1, 2)])
def test_an_id_is_given_back_within_the_memory(memory, later_id):
    frames = [seen([], []) if 20 <= n < 45 else seen([100 + 5 * n], [0]) for n in range(70)]
    results = link(frames, memory=memory)
    assert (set(results[0]), set(results[-1])) == ({1}, {later_id})


def test_a_sure_box_that_comes_and_goes_at_once_is_doubted():
    frames = [seen([100, 400], [0, 1]) if n in (30, 31) else seen([100], [0]) for n in range(60)]
    evidence = link(frames)[30]
    assert evidence[1] > 4
    assert evidence[2] < 0


def test_someone_whom_the_side_of_the_picture_cuts_is_not_marked_down():
    evidence = link([seen([-18, 300, 618], [0, 1, 2])] * 20)[10]
    assert list(evidence.values()) == pytest.approx([evidence[1]] * 3)


def test_someone_once_seen_clearly_is_not_doubted_as_clutter_is():
    faint = [seen([100], [0], 1.5)] * 100
    assert link(faint)[-5][1] < 0.5
    assert link([seen([100], [0])] * 10 + faint)[-5][1] > 1.4
