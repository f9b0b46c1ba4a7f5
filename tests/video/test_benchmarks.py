"""The tracking benchmarks run, and `track` holds its figures on real video."""

import importlib

import pytest
import torch

from plsdet_torch import Detections, TrackSettings
from tests.labelled import mot_row, write_files
from tests.media import ROOT, write_video
from tests.staging import stroll


@pytest.fixture
def benchmark(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    return importlib.import_module


@pytest.fixture
def data(tmp_path):
    people, frames = stroll(14)
    write_video(tmp_path / "a.mp4", [frame[:, :, :96].permute(1, 2, 0).numpy() for frame in frames])
    rows = [
        mot_row(number, 1, [left + 5, top + 4, left + 38, top + 85], 1)
        for number, ((_, left, top), _) in enumerate(people, 1)
    ]
    write_files(tmp_path, {"gt/gt.txt": "".join(rows)})
    return tmp_path


def test_the_tracking_benchmark_runs(benchmark, data, monkeypatch, capsys):
    pytest.importorskip("trackeval")
    tracking = benchmark("tracking")
    monkeypatch.setattr(tracking, "_ROUNDS", 1)
    tables = "speed", "accuracy", "ablation", "disturbances", "device"
    tracking.main(
        [
            "--data",
            str(data),
            "--tables",
            *tables,
            "--device",
            "cpu",
            "--frames",
            "30",
            "--starts",
            "1",
        ]
    )
    printed = capsys.readouterr().out
    assert "| Mean | 0.0 | 0.0 | 100.0 |" in printed
    assert "| + a scene prior | 0.0 | 100.0 | 1.0 |" in printed
    assert "| Shuffled | +0.0 |" in printed
    assert "| default |" in printed


def test_a_peer_gets_key_frames_and_its_gaps_are_filled(benchmark, data, detector):
    peers = benchmark("tracking_peers")
    (video,) = benchmark("tracking_videos").read_videos(data, None)
    assert video.miss_rate(peers.behind_our_linker(detector, video)) < 1e-6
    ids = torch.tensor([7])
    keys = {n: Detections(torch.full((1, 4), float(n)), torch.ones(1), ids) for n in (0, 4)}
    filled = peers.interpolated(keys, video.times[:6])
    assert [found.boxes[:, 0].tolist() for found in filled] == [[0], [1], [2], [3], [4], []]


def test_bytetrack_follows_a_walker(benchmark, data, detector):
    pytest.importorskip("trackers")
    (video,) = benchmark("tracking_videos").read_videos(data, None)
    results = benchmark("tracking_peers").behind_bytetrack(detector, 0.5, False, video)
    assert {int(found.ids[0]) for found in results} == {1}


@pytest.mark.parametrize("name", ["TUD-Campus", "TUD-Stadtmitte"])
def test_real_video_is_tracked_well_and_its_time_lapse_is_noticed(name, benchmark, shared):
    pytest.importorskip("trackeval")
    tracking = benchmark("tracking")
    (video,) = tracking.read_videos(shared / "data/MOT15" / name, shared / "reference/unlabelled")
    detector = tracking.load(video.min_height)
    track = tracking.tracking_with(TrackSettings())
    scores = video.scores(track(video), detector.model.default_limits.threshold)
    assert scores.miss_rate <= 13.5
    assert scores.idf1 >= 82
    lapse = video.pick(range(0, len(video.frames), 5))
    assert lapse.miss_rate(track(lapse)) <= lapse.miss_rate(detector.stream(lapse.frames)) + 2
