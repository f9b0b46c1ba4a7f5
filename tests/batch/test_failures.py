"""Nothing is left out in silence, and nothing that goes wrong ends or hangs the run."""

import os
import signal
import threading
from pathlib import Path

import numpy as np
import pytest
import torch.distributed

from plsdet_torch.batch import team
from plsdet_torch.batch.inputs import find_sources
from plsdet_torch.batch.sharding import Worker
from plsdet_torch.data import sources
from plsdet_torch.data.video import read_video
from tests.media import (
    free_port,
    records,
    statuses,
    street,
    summary,
    write_image,
    write_text,
    write_video,
)

TINY = street()[:32, :32]


def unread(folder):
    return {Path(entry["path"]).name for entry in summary(folder)["unread"]}


def test_files_that_are_not_read_are_counted_and_listed(tmp_path, plsdet):
    write_image(tmp_path / "in/a.jpg", TINY)
    write_image(tmp_path / "in/.hidden.jpg", TINY)
    write_text(tmp_path / "in/deep/b.xyz", "")
    os.mkfifo(tmp_path / "in/pipe.mp4")
    status, out, _ = plsdet("detect", tmp_path / "in", "--out", tmp_path / "out")
    assert (status, "1 done, 3 not read" in out) == (0, True)
    assert unread(tmp_path / "out") == {".hidden.jpg", "b.xyz", "pipe.mp4"}


def test_every_line_of_a_list_is_accounted_for(tmp_path, plsdet):
    for name in "1.jpg", "#2.jpg":
        write_image(tmp_path / name, TINY)
    listing = write_text(tmp_path / "list.txt", "1.jpg\n#2.jpg\n3.jpg\n#REF!\n")
    assert plsdet("detect", listing, "--out", tmp_path / "out")[0] == 1
    assert statuses(tmp_path / "out") == ["done", "done", "failed"]
    assert unread(tmp_path / "out") == {"list.txt: #REF!"}


def test_a_start_past_the_end_is_an_error(tmp_path, plsdet):
    video = write_video(tmp_path / "a.mp4", [TINY] * 3)
    status, _, errors = plsdet("detect", video, "--out", tmp_path / "out", "--start", 3)
    assert (status, "--start 3 is past its end" in errors) == (1, True)


def test_a_sequence_goes_on_past_a_bad_frame_and_counts_it(tmp_path, plsdet):
    for number in 1, 3:
        write_image(tmp_path / f"in/{number}.jpg", TINY)
    write_text(tmp_path / "in/2.jpg", "")
    plsdet("detect", tmp_path / "in", "--sequence", "--out", tmp_path / "out")
    assert [row["frame"] for row in records(tmp_path / "out/in.jsonl")] == [0, 2]
    assert (statuses(tmp_path / "out"), summary(tmp_path / "out")["frames_lost"]) == (
        ["partial"],
        1,
    )


def test_a_pattern_over_links_that_loop_finds_each_file_once(tmp_path):
    for letter in "abcdefgh":
        folder = write_image(tmp_path / letter / f"{letter}.jpg", TINY).parent
        for other in "abcdefgh":
            (folder / f"to-{other}").symlink_to(f"../{other}")
    for pattern in "**/*.jpg", "**", "**/*":
        names = [source.name for source in find_sources([f"{tmp_path}/{pattern}"])]
        assert names == [f"{letter}/{letter}.jpg" for letter in "abcdefgh"]


def test_odd_names_are_logged_and_printed_without_control_codes(tmp_path, plsdet):
    write_image(tmp_path / "in" / os.fsdecode(b"caf\xe9.jpg"), TINY)
    write_text(tmp_path / "in/\x1b[2Jbad\n.jpg", "")
    options = ["--out", tmp_path / "out", "--logdir", tmp_path / "log"]
    status, _, errors = plsdet("detect", tmp_path / "in", *options)
    assert (status, statuses(tmp_path / "out")) == (1, ["failed", "done"])
    assert r"\x1b[2Jbad\n.jpg: not an image" in errors


def test_a_video_too_wide_for_h264_is_drawn_smaller(tmp_path, plsdet):
    video = write_video(tmp_path / "a.mkv", [np.zeros((34, 17_000, 3), np.uint8)], "ffv1")
    assert plsdet("detect", video, "--out", tmp_path, "--draw", "--min-height", 200)[0] == 0
    assert next(read_video(tmp_path / "a.mkv.boxes.mp4")).pixels.shape[2] == 8192


@pytest.fixture
def twelve(tmp_path):
    for number in range(12):
        write_image(tmp_path / f"in/{number}.jpg", TINY)
    return ["detect", tmp_path / "in", "--out", tmp_path / "out", "--device", "cpu", "--threads", 2]


def on_reading(name, action, monkeypatch):
    read_image = sources.read_image

    def read(path):
        if path.name == name:
            action()
        return read_image(path)

    monkeypatch.setattr(sources, "read_image", read)


def die():
    os.kill(os.getpid(), signal.SIGKILL)


@pytest.mark.parametrize(("action", "cause"), [(die, "died twice"), (lambda: 1 / 0, "by zero")])
def test_a_source_that_kills_or_raises_fails_alone(action, cause, twelve, monkeypatch, plsdet):
    on_reading("5.jpg", action, monkeypatch)
    status, _, errors = plsdet(*twelve)
    assert (status, cause in errors) == (1, True)
    assert statuses(twelve[3]) == ["done"] * 5 + ["failed"] + ["done"] * 6
    assert not list((twelve[3] / ".plsdet/drafts").iterdir())


def test_the_work_of_a_killed_process_is_done_again(twelve, tmp_path, monkeypatch, plsdet):
    fuse = write_text(tmp_path / "fuse", "")

    def die_once():
        if fuse.exists():
            fuse.unlink()
            die()

    on_reading("5.jpg", die_once, monkeypatch)
    assert plsdet(*twelve)[0] == 0
    assert (statuses(twelve[3]), fuse.exists()) == (["done"] * 12, False)


def test_a_worker_with_no_port_works_apart(twelve, monkeypatch, plsdet):
    monkeypatch.delenv("MASTER_PORT", raising=False)
    for name, value in {"RANK": "0", "WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1"}.items():
        monkeypatch.setenv(name, value)
    assert plsdet(*twelve)[0] == 0
    assert summary(twelve[3], "summary-0.json")["done"] == 6


@pytest.fixture
def pair(monkeypatch):
    """Makes this process the first of two workers; gives a function by which the second joins."""
    port = free_port()
    place = {"RANK": "0", "WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port)}
    for name, value in (place | {"TORCHELASTIC_USE_AGENT_STORE": "True"}).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(team, "_PULSE", 0.02)
    monkeypatch.setattr(team, "_SILENCE", 0.5)
    _agents_store = torch.distributed.TCPStore("127.0.0.1", port, is_master=True)
    yield lambda: team.Team.join(Worker(1, 2))


def test_the_share_of_a_worker_that_died_is_done_by_another(pair, twelve, plsdet):
    pair().leave()
    assert plsdet(*twelve)[0] == 0
    assert statuses(twelve[3]) == ["done"] * 12


def test_a_worker_stays_until_the_slowest_has_ended(pair, twelve, plsdet):
    slow = pair()
    first = threading.Thread(target=plsdet, args=[*twelve[:-1], 1])
    first.start()
    assert len(slow.gather("written", {})[0]) == 6
    assert slow.receive("ended", 0)
    first.join(2 * team._SILENCE)
    assert first.is_alive()
    slow.send("ended", True)
    first.join()
    slow.leave()
