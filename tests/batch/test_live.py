"""Pipes and streams, which the tests themselves serve on the loopback."""

import os
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress

import pytest

from plsdet_torch.data import live
from plsdet_torch.data.frames import ALL_FRAMES
from tests.media import ROOT, records, statuses, summary, walk, write_image, write_text, write_video

FRAMES = 30
PASSWORD = "hunter2"


@pytest.fixture(scope="module")
def stream(tmp_path_factory):
    path = tmp_path_factory.mktemp("in") / "a.ts"
    return write_video(path, walk(FRAMES), options={"bf": "0", "preset": "veryfast"}).read_bytes()


@contextmanager
def camera(data, then_stalls=False):
    """The address of a server that sends the data to its first caller."""
    over = threading.Event()

    def serve():
        with suppress(OSError), server.accept()[0] as caller:
            caller.recv(4096)
            caller.sendall(b"HTTP/1.0 200 OK\r\n\r\n" + data)
            if then_stalls:
                over.wait()

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=serve, daemon=True).start()
        yield f"http://me:{PASSWORD}@127.0.0.1:{server.getsockname()[1]}/a.ts?token={PASSWORD}"
        over.set()


def assert_no_password(folder, *texts):
    for path in folder.rglob("*"):
        assert PASSWORD not in path.name
        assert path.is_dir() or PASSWORD.encode() not in path.read_bytes()
    assert PASSWORD not in "".join(texts)


@pytest.mark.parametrize("command", ["detect", "track"])
def test_a_named_pipe_gives_what_the_file_does(command, stream, tmp_path, plsdet, monkeypatch):
    monkeypatch.setattr(live, "_GRACE", 600)  # No frame is skipped, however slow this machine.
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "a.ts").write_bytes(stream)
    threading.Thread(target=(tmp_path / "pipe").write_bytes, args=[stream], daemon=True).start()
    options = "--out", tmp_path, "--min-height", 70, "--threads", 1
    assert plsdet(command, tmp_path / "pipe", tmp_path / "a.ts", *options)[0] == 0
    assert records(tmp_path / "pipe.jsonl") == records(tmp_path / "a.ts.jsonl")


def test_rows_come_as_frames_do_and_are_kept_on_ctrl_c(stream, tmp_path):
    result = tmp_path / "stdin.jsonl"
    with subprocess.Popen(
        [sys.executable, ROOT / "detect.py", "-", "--out", tmp_path, "--timeout", "100"],
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        process.stdin.write(stream)
        process.stdin.flush()
        while process.poll() is None and not (
            result.exists() and result.read_text().count("\n") > 9
        ):
            time.sleep(0.02)
        process.send_signal(signal.SIGINT)
        assert process.wait() == 130
        assert b"Traceback" not in process.stderr.read()
    assert len(records(result)) == summary(tmp_path)["frames"] > 9


def test_a_stream_that_stalls_times_out_and_keeps_its_rows(stream, tmp_path, plsdet):
    options = "--out", tmp_path, "--logdir", tmp_path / "log", "--timeout", 1, "--stride", 5
    with camera(stream, then_stalls=True) as address:
        status, out, errors = plsdet("track", address, *options, "--json")
    assert (status, statuses(tmp_path)) == (1, ["partial"])
    assert "timed out" in errors
    assert len(records(next(tmp_path.glob("*.jsonl")))) >= 5
    assert_no_password(tmp_path, out, errors)


@pytest.mark.parametrize("options", [[], ["--stride", "0"], ["--draw", "again"]])
@pytest.mark.parametrize("password", [PASSWORD, f"a b/{PASSWORD}", f"@#{PASSWORD}"])
def test_no_refusal_shows_a_password(password, options, tmp_path, plsdet):
    with camera(b"no video") as address:
        address += f"&password={password}"
        options = [address if option == "again" else option for option in options]
        status, out, errors = plsdet("detect", address, "--out", tmp_path, *options)
    assert status
    assert_no_password(tmp_path, out, errors)


@pytest.mark.parametrize("slip", [" rtsp://{}", "'rtsp://{}'", "door,rtsp://{}", "rtsp:/{}?a=1"])
def test_a_url_that_is_taken_for_a_path_shows_no_password(slip, tmp_path, plsdet):
    text = slip.format(f"me:{PASSWORD}@127.0.0.1/a.ts&pw={PASSWORD}")
    write_image(tmp_path / "a.jpg", walk(1)[0])
    listed = write_text(tmp_path / "list.txt", f"a.jpg\n# {text}\nthe {text}\n")
    out = tmp_path / "out"
    for call in ("detect", text, listed, "--out", out), ("count", text):
        status, *printed = plsdet(*call)
        assert status == 1
        assert_no_password(out, *printed)


def test_a_new_session_is_not_given_the_last_ones_corrections(stream, tmp_path, plsdet):
    os.mkfifo(pipe := tmp_path / "pipe")
    label = tmp_path / "labels/train/pipe_000000.txt"
    for _ in range(2):
        threading.Thread(target=pipe.write_bytes, args=[stream], daemon=True).start()
        plsdet("detect", pipe, "--out", tmp_path, "--format", "yolo", "--stride", 99)
        assert label.read_text()
        label.write_text("")
    assert label.with_suffix(".txt.replaced-1").read_text() == ""


def test_a_slow_reader_gets_the_newest_frames_and_the_rest_are_counted(stream, monkeypatch):
    monkeypatch.setattr(live, "_GRACE", -600)  # Every frame is overdue.
    with camera(stream) as address:
        source = live.LiveSource.of(address)
        frames = source.read(ALL_FRAMES)
        next(frames)
        while not source.inbox.is_closed:
            time.sleep(0.01)
        numbers = [frame.number for frame in frames]
    assert numbers == list(range(FRAMES - live._WAITING, FRAMES))
    assert source.inbox.skipped == FRAMES - live._WAITING - 1


def test_a_webcams_jpegs_are_timed_as_they_come(tmp_path, plsdet):
    jpeg = write_image(tmp_path / "a.jpg", walk(1)[0]).read_bytes()
    part = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%b\r\n"
    with camera(part % (len(jpeg), jpeg) * 3) as address:
        assert plsdet("track", address.replace(".ts", ""), "--out", tmp_path)[0] == 0
    first, second, third = (row["time"] for row in records(next(tmp_path.glob("*.jsonl"))))
    assert 0 <= first < second < third


def test_the_summary_counts_the_skipped_frames(stream, tmp_path, plsdet, monkeypatch):
    monkeypatch.setattr(live, "_GRACE", -600)
    monkeypatch.setattr(live, "_WAITING", 1)
    with camera(stream) as address:
        status, out, _ = plsdet("detect", address, "--out", tmp_path, "--min-height", 25)
    totals = summary(tmp_path)
    assert (status, totals["frames"] + totals["frames_skipped"]) == (0, FRAMES)
    assert f"({totals['frames_skipped']} more skipped)" in out
