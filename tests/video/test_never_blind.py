"""Skipping frames must cost nobody: not at cuts, in pans or time-lapses, nor those who come or stay."""

import math

import numpy as np
import pytest
import torch

from tests.media import assert_same
from tests.staging import FPS, PATH, WIDTH, YARD, id_of, ids_of, shot, stroll


def all_ids(results):
    return {int(id) for found in results for id in found.ids}


@pytest.mark.parametrize("fps", [10, 25, 60])
def test_key_frames_follow_the_times_and_not_the_count(fps, detector, searches):
    people, frames = stroll(2 * fps + fps // 5, speed=40 / fps)
    results = list(detector.track(frames, fps))
    assert sum(searches) == 6  # The first frame, the last, and one in each 0.48 s.
    assert set(ids_of(results, people)) in ({1}, {2})


def test_frames_with_uneven_times_are_searched_by_them(detector, searches):
    numbers = [*range(12), *range(12, 60, 12)]
    people, frames = stroll(60)
    results = list(detector.track((number / FPS, frames[number]) for number in numbers))
    assert sum(searches) == 5
    assert set(ids_of(results, [people[number] for number in numbers])) in ({1}, {2})


@pytest.mark.parametrize("at", [13, 18, 24, 25])
@pytest.mark.parametrize("cut", ["scene", "time", "size", "clock"])
def test_no_id_crosses_a_cut_and_nobody_is_lost_at_one(cut, at, detector):
    people, frames = stroll(at + 20)
    times = [number / FPS for number in range(len(frames))]
    if cut == "scene":  # The same people walk on in the same places, which is the hardest case.
        frames[at:] = stroll(at + 20, view=YARD)[1][at:]
    elif cut == "time":
        later = [[("black", 200 - n, 60), ("red", 90 + n, 5)] for n in range(20)]
        people[at:] = later
        frames[at:] = [shot(*present) for present in later]
    elif cut == "size":
        frames[at:] = [frame[:, :-8] for frame in frames[at:]]
    else:
        times[at:] = times[:20]
    results = list(detector.track(zip(times, frames, strict=True)))
    assert not all_ids(results[:at]) & all_ids(results[at:])
    ids = ids_of(results, people)
    assert None not in ids
    assert len(set(ids)) == 2


def test_a_few_dropped_frames_are_no_cut(detector):
    people, frames = stroll(50)
    del people[18:25], frames[18:25]
    assert set(ids_of(detector.track(frames), people)) in ({1}, {2})


def test_in_a_fast_pan_every_frame_is_searched_and_ids_hold(detector, searches):
    lefts = [abs(9 * number % 216 - 108) for number in range(37)]
    people = [[("black", 120 - left, 10), ("red", 230 - left, 40)] for left in lefts]
    frames = [
        shot(*present, view=(left, PATH[1])) for present, left in zip(people, lefts, strict=True)
    ]
    results = list(detector.track(frames))
    assert sum(searches) == len(frames)
    for found, wanted in zip(results, detector.stream(frames), strict=True):
        assert_same(found, wanted)
    assert {tuple(set(ids_of(results, people, index))) for index in (0, 1)} == {(1,), (2,)}


@pytest.mark.parametrize("way", ["shuffled", "time-lapse", "stride"])
def test_unrelated_frames_give_what_searching_each_gives(way, detector, clip):
    frames = [frame[:, 120:320, 340:720] for frame in clip]
    numbers = (
        np.random.default_rng(0).permutation(50)[:20] if way == "shuffled" else range(0, 50, 6)
    )
    frames = [frames[number] for number in numbers]
    results = detector.track(frames, fps=10 / 6 if way == "stride" else FPS)
    expected = list(detector.stream(frames))
    assert sum(map(len, expected)) > len(frames)
    for found, wanted in zip(results, expected, strict=True):
        assert_same(found, wanted)


def assert_found_within_a_second(results, people):
    ids = ids_of(results[-len(people) :], people)
    assert None not in ids[FPS:]
    assert len(set(ids) - {None}) == 1


def test_someone_is_found_where_nobody_was_before(detector):
    regular = [shot(("red", 200 + number % 80 / 4, 65)) for number in range(77)]
    people = [[("black", 5 + number, 0), ("red", 220, 65)] for number in range(40)]
    results = list(detector.track(regular + [shot(*present) for present in people]))
    assert_found_within_a_second(results, people)


def test_someone_is_found_after_an_hour_of_nobody(detector):
    empty = shot()
    hour = [(float(time), empty) for time in range(0, 3600, 30)]
    hour += [(3600 + number / FPS, empty) for number in range(31)]
    people, frames = stroll(40)
    arrival = [(3600 + (31 + number) / FPS, frame) for number, frame in enumerate(frames)]
    results = list(detector.track(hour + arrival))
    assert not any(map(len, results[: len(hour) - 10]))
    assert_found_within_a_second(results, people)


@pytest.mark.parametrize("view", [(PATH[0] + 60, PATH[1] + 25), YARD])
def test_someone_is_found_after_the_camera_was_moved(view, detector):
    before = [shot(("red", 200 - number, 65)) for number in range(40)]
    people = [[("black", 30 + number, 5)] for number in range(40)]
    after = [shot(*present, view=view) for present in people]
    assert_found_within_a_second(list(detector.track(before + after)), people)


def test_someone_who_stands_still_stays_found(detector):
    person = "black", 100, 20
    frame = shot(person)
    assert {id_of(found, person) for found in detector.track([frame] * 300, fps=10)} == {1}


def test_someone_is_carried_behind_an_obstacle_and_keeps_their_id(detector):
    people = [[("black", 20 + 2 * number, 10)] for number in range(105)]
    frames = [shot(*present) for present in people]
    for frame in frames:
        frame[:, :, WIDTH // 2 - 30 : WIDTH // 2 + 30] = 90
    assert sum(not len(found) for found in detector.stream(frames[40:65])) > 15
    assert set(ids_of(detector.track(frames), people)) == {1}


def test_people_who_cross_keep_their_ids(detector):
    people, frames = stroll(110, speed=2)
    results = list(detector.track(frames))
    assert {tuple(set(ids_of(results, people, index))) for index in (0, 1)} == {(1,), (2,)}


def test_a_flash_is_no_cut(detector):
    people, frames = stroll(40)
    frames[17] = (frames[17] * 1.3).clamp_max(255).to(torch.uint8)
    assert set(ids_of(detector.track(frames), people)) in ({1}, {2})


def test_a_clock_that_stands_still_loses_nobody(detector):
    people, frames = stroll(70)
    detector.threshold = -math.inf
    assert None not in ids_of(detector.track((0.0, frame) for frame in frames), people)
