"""One video gives the same results however it is shared out or interrupted."""

import os
import subprocess
import sys
import weakref
from itertools import pairwise
from unittest import mock

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.plugins.hparams.metadata import parse_session_start_info_plugin_data

from plsdet_torch import load
from plsdet_torch.batch import segments
from plsdet_torch.batch.batcher import shared
from plsdet_torch.batch.monitor import Monitor
from plsdet_torch.batch.scheduling import stretches
from plsdet_torch.data import pictures, sources
from plsdet_torch.data.drawing import id_colour
from plsdet_torch.data.pictures import Converter
from plsdet_torch.data.video import Entry, Index, read_video
from plsdet_torch.runtime.detector import Detector
from tests.media import (
    ROOT,
    free_port,
    records,
    statuses,
    street,
    summary,
    walk,
    write_image,
    write_text,
    write_video,
)

FRAMES = 60
OPTIONS = "--device", "cpu", "--min-height", "70"
COMMANDS = pytest.mark.parametrize("command", ["track", "detect"])


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    path = tmp_path_factory.mktemp("in") / "a.mp4"
    return write_video(path, walk(FRAMES), options={"g": "7", "preset": "veryfast"})


@pytest.fixture(scope="module")
def expected(video):
    """What the Python interface gives for the whole video."""
    detector = load(device="cpu", min_height=70)
    frames = list(read_video(video))
    return {
        "track": list(detector.track((frame.time, frame.pixels) for frame in frames)),
        "detect": list(detector.stream(frame.pixels for frame in frames)),
    }


@pytest.fixture
def searched(monkeypatch):
    """The counts of frames that runs in this process report."""
    counts = []
    monkeypatch.setattr(segments, "_FRAMES", 8)
    monkeypatch.setattr(Monitor, "searched", lambda _, frames: counts.append(frames))
    return counts


def assert_results(path, expected):
    rows = records(path)
    for row, found in zip(rows, expected, strict=True):
        assert row.get("ids") == (None if found.ids is None else found.ids.tolist())
        np.testing.assert_allclose(np.reshape(row["boxes"], (-1, 4)), found.boxes, atol=0.01)
        np.testing.assert_allclose(row["scores"], found.scores, atol=1e-5)
    assert sum(len(row["boxes"]) for row in rows) > len(rows)


@COMMANDS
@pytest.mark.parametrize("threads", [1, 3])
def test_any_number_of_cores(command, threads, video, expected, tmp_path, plsdet):
    assert plsdet(command, video, "--out", tmp_path, "--threads", threads, *OPTIONS)[0] == 0
    assert_results(tmp_path / "a.mp4.jsonl", expected[command])
    assert not list((tmp_path / ".plsdet/segments").iterdir())


def test_each_core_takes_a_part_and_no_frame_is_searched_twice(
    video, tmp_path, plsdet, monkeypatch
):
    fill = segments.Segments.fill

    def noted(self, span, entry):
        write_text(tmp_path / f"spans/{span.start}-{min(span.stop, FRAMES)}", str(os.getpid()))
        fill(self, span, entry)

    monkeypatch.setattr(segments.Segments, "fill", noted)
    plsdet("track", video, "--out", tmp_path, "--threads", 2, *OPTIONS)
    notes = list((tmp_path / "spans").iterdir())
    assert len({note.read_text() for note in notes}) == 2
    spans = sorted(tuple(map(int, note.name.split("-"))) for note in notes)
    assert [frame for span in spans for frame in range(*span)] == list(range(FRAMES))


@COMMANDS
@pytest.mark.parametrize("is_spoilt", [False, True])
def test_an_interrupted_run_resumes_within_the_video(
    command, is_spoilt, video, expected, searched, tmp_path, plsdet, monkeypatch
):
    def interrupt(_, frames):
        searched.append(frames)
        if sum(searched) > 40:
            raise KeyboardInterrupt

    arguments = command, video, "--out", tmp_path, "--threads", 1, *OPTIONS
    with monkeypatch.context() as patch:
        patch.setattr(Monitor, "searched", interrupt)
        assert plsdet(*arguments)[0] == 130
    assert not (tmp_path / "a.mp4.jsonl").exists()
    if is_spoilt:  # As a power cut leaves a file.
        next(tmp_path.rglob("0-*.safetensors")).write_bytes(b"")
    searched.clear()
    assert plsdet(*arguments)[0] == 0
    assert is_spoilt or sum(searched) <= FRAMES - 32
    assert_results(tmp_path / "a.mp4.jsonl", expected[command])


def test_an_index_that_misleads_changes_nothing(video, expected, tmp_path, plsdet, monkeypatch):
    index_video = sources.index_video

    def off_by_one(path, stop):
        entries = index_video(path, stop).entries
        return Index(FRAMES, [Entry(number + 1, packets) for number, packets in entries])

    monkeypatch.setattr(sources, "index_video", off_by_one)
    plsdet("track", video, "--out", tmp_path, "--threads", 2, *OPTIONS)
    assert_results(tmp_path / "a.mp4.jsonl", expected["track"])


@pytest.mark.parametrize("options", [[], ["--start", 5, "--stop", 55, "--stride", 3]])
def test_damage_and_chosen_frames_are_the_same_on_more_cores(options, video, tmp_path, plsdet):
    data = bytearray(video.read_bytes())
    data[len(data) // 2 : len(data) // 2 + 3000] = bytes(3000)
    damaged = tmp_path / "a.mp4"
    damaged.write_bytes(data)
    outcomes = []
    for threads in "1", "3":
        out = tmp_path / threads
        plsdet("track", damaged, "--out", out, "--threads", threads, *options, *OPTIONS)
        outcomes.append(summary(out)["sources"][0] | {"seconds": records(out / "a.mp4.jsonl")})
    assert outcomes[0] == outcomes[1]
    assert outcomes[0]["status"] == "partial"


@COMMANDS
def test_few_frames_are_held_at_a_time(command, video, tmp_path, plsdet, monkeypatch):
    alive = weakref.WeakValueDictionary()
    counts = []
    convert = Converter.frame

    def noted(*arguments):
        frame = convert(*arguments)
        alive[len(counts)] = frame.pixels
        counts.append(len(alive))
        return frame

    monkeypatch.setattr(Converter, "frame", noted)
    plsdet(command, video, "--out", tmp_path, "--threads", 1, "--crops", *OPTIONS)
    assert len(counts) >= FRAMES
    assert max(counts) < FRAMES / 3


def test_two_torchrun_workers_share_one_video(video, expected, tmp_path):
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    launcher += ["--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    command = [
        "-m",
        "plsdet_torch",
        "track",
        video,
        "--out",
        tmp_path,
        "--logdir",
        tmp_path / "log",
    ]
    subprocess.run([*launcher, *command, *OPTIONS], cwd=ROOT, check=True, timeout=200)
    assert_results(tmp_path / "a.mp4.jsonl", expected["track"])
    logs = [EventAccumulator(str(path)).Reload() for path in tmp_path.glob("log/worker-*")]
    shares = [log.Scalars("run/frames_per_second")[-1].step for log in logs]
    assert (sum(shares), min(shares) > FRAMES / 3) == (FRAMES, True)


@given(st.integers(1, 10**6), st.integers(1, 500), st.integers(0, 300), st.floats(0.1, 64))
def test_stretches_cover_a_video_once(frames, key_interval, first, cores):
    keys = range(key_interval, frames, key_interval)[:2000]
    index = Index(frames, [Entry(number, number) for number in keys])
    spans = list(stretches([range(segments.END)], index, first, cores))
    assert all(spans)
    assert (spans[0].start, spans[-1].stop) == (0, segments.END)
    assert all(one.stop == next_one.start for one, next_one in pairwise(spans))


def test_ids_are_drawn_in_steady_colours_and_name_the_crops(video, tmp_path, plsdet):
    plsdet("track", video, "--out", tmp_path, "--stop", 10, "--draw", "--crops", *OPTIONS)
    rows = records(tmp_path / "a.mp4.jsonl")
    crops = tmp_path / "a.mp4.crops"
    names = {f"{person}/{row['frame']:06}.jpg" for row in rows for person in row["ids"]}
    assert {path.relative_to(crops).as_posix() for path in crops.rglob("*.jpg")} == names
    people = sorted({person for row in rows for person in row["ids"]})
    assert len(people) > 1
    colours = torch.tensor([id_colour(person) for person in people]).float()
    for row, frame in zip(rows, read_video(tmp_path / "a.mp4.boxes.mp4"), strict=True):
        left, top, right, _ = map(int, row["boxes"][-1])  # It is drawn last, so nothing covers it.
        edge = frame.pixels[:, top : top + 2, max(left, 0) : right].float().mean((1, 2))
        assert people[(colours - edge).norm(dim=1).argmin()] == row["ids"][-1]


def test_a_folder_of_nothing_but_images_is_one_video(tmp_path, plsdet):
    for number, frame in enumerate(walk(3)):
        write_image(tmp_path / f"frames/{number}.jpg", frame)
    plsdet("track", tmp_path / "frames", "--out", tmp_path, "--fps", 10, *OPTIONS)
    rows = records(tmp_path / "frames.jsonl")
    assert [(row["time"], 1 in row["ids"]) for row in rows] == [(0, True), (0.1, True), (0.2, True)]


@COMMANDS
def test_the_log_names_the_model_and_the_settings(command, video, tmp_path, plsdet):
    plsdet(command, video, "--out", tmp_path, "--logdir", tmp_path / "log", "--stop", 2, *OPTIONS)
    log = EventAccumulator(str(tmp_path / "log")).Reload()
    content = log.PluginTagToContent("hparams")["_hparams_/session_start_info"]
    logged = parse_session_start_info_plugin_data(content).hparams
    assert [logged[name].string_value for name in ("command", "model")] == [command, "default"]
    assert logged["min_height"].number_value == 70
    assert ("tracking.key_interval" in logged) == (command == "track")


@pytest.fixture
def batches(monkeypatch):
    """The shapes of the images in each call that reaches the model's runtime."""
    calls = []
    search = Detector.search

    def noted(self, images, **options):
        calls.append([tuple(image.shape[1:]) for image in images])
        return search(self, images, **options)

    monkeypatch.setattr(Detector, "search", noted)
    return calls


def test_requests_fill_one_batch_and_a_bad_one_fails_alone(batches, monkeypatch):
    monkeypatch.setattr("plsdet_torch.batch.batcher.GPU_BATCH", 3)
    monkeypatch.setattr("plsdet_torch.batch.batcher._LINGER", 0.2)
    detector = load(device="cpu")
    image = torch.from_numpy(street()).permute(2, 0, 1)
    too_large = image[:, :1, :1].expand(3, 40_000, 40_000)
    with shared(detector) as merging:
        good = merging.search([image, image[:, :150]])
        bad = merging.search([too_large])
        found = good()
        with pytest.raises(ValueError, match="limit"):
            bad()
    assert len(batches[0]) == 3
    assert found[1].boxes.equal(detector(image[:, :150]).boxes)


@COMMANDS
def test_on_the_gpus_path_sources_share_batches(command, batches, tmp_path, plsdet, monkeypatch):
    for width in 88, 96:
        frames = [frame[40:164, 30 : 30 + width] for frame in walk(2)]
        write_video(tmp_path / f"in/{width}.mp4", frames)
        write_image(tmp_path / f"in/{width}.png", frames[0][:-4])
    options = [tmp_path / "in", "--threads", 2, "--min-height", 76, "--device", "cpu", "--out"]
    plsdet(command, *options, tmp_path / "cpu")
    batches.clear()
    monkeypatch.setattr("plsdet_torch.batch.batcher._LINGER", 0.2)
    for module in "batch.scheduling", "video.observing":
        monkeypatch.setattr(f"plsdet_torch.{module}.takes_cuda_path", lambda _: True)
    assert plsdet(command, *options, tmp_path / "gpu")[0] == 0
    assert {(124, 88), (124, 96)} in map(set, batches)
    assert {(120, 88), (120, 96)} in map(set, batches)
    for path in tmp_path.glob("cpu/*.jsonl"):
        assert records(tmp_path / "gpu" / path.name) == records(path)
    assert statuses(tmp_path / "gpu") == ["done"] * 4
    assert summary(tmp_path / "gpu")["sources"][0]["decoder"] == "software"


@COMMANDS
def test_a_run_on_the_pretend_gpu(command, card, tmp_path, plsdet, monkeypatch):
    video = write_video(tmp_path / "a.mp4", [frame[40:164, 30:126] for frame in walk(10)])
    options = video, "--min-height", 76, "--threads", 1, "--draw", "--crops", "--format", "yolo"
    conversions = mock.Mock(wraps=pictures.yuv_to_rgb)
    monkeypatch.setattr(pictures, "yuv_to_rgb", conversions)
    for device in "cpu", "cuda":
        assert plsdet(command, *options, "--device", device, "--out", tmp_path / device)[0] == 0
    assert conversions.call_count == 10
    found, expected = (summary(tmp_path / device)["detections"] for device in ("cuda", "cpu"))
    assert found == pytest.approx(expected, abs=1)
    assert expected >= 5
