"""`Detector.track`: what it takes and gives, on any model and device."""

import math
import pickle
import weakref
from dataclasses import replace

import pytest
import torch

import plsdet_torch as plsdet
from plsdet_torch import TrackSettings
from plsdet_torch.errors import InputError
from plsdet_torch.runtime import tracking
from plsdet_torch.video import Linker, Span
from tests.media import matched
from tests.staging import FPS, MIN_HEIGHT, YARD, ids_of, shot, stroll


def assert_identical(results, expected):
    for found, wanted in zip(results, expected, strict=True):
        assert all(map(torch.equal, vars(found).values(), vars(wanted).values(), strict=True))


def eventful():
    return stroll(30)[1] + stroll(20, view=YARD)[1]


def test_each_frame_gets_its_people_best_first_with_ids_from_one(detector):
    people, frames = stroll(30)
    results = list(detector.track(frames))
    assert {id for index in (0, 1) for id in ids_of(results, people, index)} == {1, 2}
    for found in results:
        assert (found.ids.dtype, found.boxes.dtype) == (torch.int64, torch.float32)
        assert len(found) == 2
        assert 1 >= found.scores[0] >= found.scores[1] >= detector.threshold


def test_the_threshold_only_filters(detector, clip):
    frames = [frame[:, 100:320, 340:720] for frame in clip[:25]]
    whole = list(detector.configure(min_height=50, threshold=-math.inf).track(frames, 10))
    for threshold in 0.3, 0.99:
        results = list(detector.configure(threshold=threshold).track(frames, 10))
        assert 0 < sum(map(len, results)) < sum(map(len, whole))
        assert_identical(results, [found[found.scores >= threshold] for found in whole])


@pytest.mark.parametrize("name", ["acf", "ldcf", "dwspls", "pls"])
def test_a_model_that_cannot_check_boxes_tracks_on_every_frame(name, clip):
    detector = plsdet.load(name, device="cpu", min_height=76, max_height=92)
    frames = [clip[0][:, 160:290, 340 + number : 420 + number] for number in range(8)]
    timed = tracking.timed(frames, FPS, detector.device)
    spans = tracking.observe(detector, timed, TrackSettings())
    assert all((span.counts >= 0).all() for span in spans)
    results = list(detector.track(frames))
    searched = detector(frames)
    assert [found.ids.tolist() for found in results] == [[1]] * 8
    assert all(matched(*pair, 0.6) == 1 for pair in zip(results, searched, strict=True))
    assert results[4].scores[0] <= max(found.scores[0] for found in searched)


def test_results_do_not_depend_on_the_frames_form_on_batches_or_on_threads(detector):
    frames = eventful()
    torch.set_num_threads(1)
    expected = list(detector.track(iter(frames)))
    assert_identical(detector.track(torch.stack(frames).permute(0, 2, 3, 1).numpy()), expected)
    torch.set_num_threads(2)
    assert_identical(detector.track(frames, batch_size=40), expected)
    assert_identical(detector.track(iter(frames)), expected)


@pytest.mark.parametrize("interleaved", [False, True])
def test_a_camera_may_refill_one_buffer(interleaved, detector):
    frames = eventful()
    buffer = frames[0].clone()
    if interleaved:
        buffer = buffer.permute(1, 2, 0).contiguous().permute(2, 0, 1)
    assert_identical(detector.track(map(buffer.copy_, frames)), detector.track(frames))


def test_a_video_may_be_split_at_any_key_frame(detector):
    settings = TrackSettings()
    timed = list(tracking.timed(eventful(), FPS, detector.device))
    keys = [n for n in range(1, len(timed)) if settings.is_key(timed[n - 1][0], timed[n][0])]
    linker = Linker(settings)
    tracked = []
    for start, stop in zip([0, *keys], [*keys, len(timed)], strict=True):
        for span in tracking.observe(
            detector, timed[start : stop + 1], settings, continues=start > 0
        ):
            tracked += linker.add(Span.from_arrays(span.arrays()))
    assert_identical(tracking.present(detector, tracked + linker.finish()), detector.track(timed))


def test_results_come_within_two_seconds_and_few_frames_are_held(detector, monkeypatch):
    frame = shot(("black", 100, 20))
    held = weakref.WeakSet()
    read = []

    def hold(pixels, device):
        held.add(copy := pixels.clone())
        read.append(len(held))
        return copy

    monkeypatch.setattr(tracking, "_hold", hold)
    results = detector.track(frame for _ in range(150))
    assert not read
    assert FPS < max(len(read) - number for number, _ in enumerate(results, 1)) <= 2 * FPS
    assert max(read) <= FPS + 1


def test_the_linkers_memory_is_flat_over_an_hour(detector):
    timed = tracking.timed(stroll(25)[1], FPS, detector.device)
    _, *spans = tracking.observe(detector, timed, TrackSettings())
    linker = Linker(TrackSettings())
    sizes = []
    for lap in range(3750):  # The two start afresh in each.
        for span in spans:
            linker.add(replace(span, times=span.times + lap * 24 / FPS))
        sizes.append(len(pickle.dumps(linker)))
    assert max(sizes) < 1.1 * max(sizes[:30])


@pytest.mark.parametrize("size", [(1, 1), (5, 300), (300, 5), (47, 63)])
@pytest.mark.parametrize("count", [0, 1, 14])
def test_tiny_and_empty_videos_have_nobody(size, count, detector):
    frames = list(torch.randint(256, (count, 3, *size), dtype=torch.uint8))
    assert [found.ids.shape for found in detector.track(frames)] == [(0,)] * count


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda track: track([], fps=0), "fps"),
        (lambda track: track([], fps=math.nan), "fps"),
        (lambda track: track([], batch_size=0), "batch_size"),
        (lambda track: list(track([(math.nan, shot())])), "time of frame 0"),
        (lambda _: TrackSettings(key_interval=0), "key_interval"),
        (lambda _: TrackSettings(checks=-1), "checks"),
        (lambda _: TrackSettings(delay=math.inf), "delay"),
    ],
)
def test_bad_arguments_are_named(call, message, detector):
    with pytest.raises((InputError, ValueError), match=message):
        call(detector.track)


@pytest.mark.parametrize("place", ["cpu", "cuda"])
def test_a_gpu_gives_the_cpus_tracks(place, detector, gpu):
    frames = [frame[:, :112, :128] for frame in stroll(15)[1] + stroll(5, view=YARD)[1]]
    expected = list(detector.track(frames))
    on_gpu = plsdet.load(device="cuda", min_height=MIN_HEIGHT)
    results = list(on_gpu.track([frame.to(place) for frame in frames], batch_size=8))
    assert results[0].ids.is_cuda
    for found, wanted in zip(results, expected, strict=True):
        assert found.ids.tolist() == wanted.ids.tolist() != []
        torch.testing.assert_close(found.boxes.cpu(), wanted.boxes, atol=1, rtol=0)
        torch.testing.assert_close(found.scores.cpu(), wanted.scores, atol=0.02, rtol=0)


def test_a_gpus_waits_and_launches_do_not_grow_with_the_frames(card):
    detector = plsdet.load(device="cuda", min_height=MIN_HEIGHT)
    frames = [frame[:, :112, :128].to("cuda") for frame in stroll(73, speed=0.8)[1]]
    costs = []
    for count in 25, 25, 73:  # The first run uploads tables.
        card.reset()
        assert all(len(found) == 1 for found in detector.track(frames[:count]))
        costs.append((card.waits, card.launches))
    assert costs[1] == costs[2]
    assert card.waits <= 4
