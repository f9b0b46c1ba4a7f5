import errno
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import av
import numpy as np
import pytest
from pycocotools.coco import COCO
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from plsdet_torch import load
from plsdet_torch.batch.inputs import find_sources
from plsdet_torch.batch.sharding import Worker
from plsdet_torch.data.results import FORMATS
from plsdet_torch.data.sources import Source
from tests.media import (
    CLIP,
    ROOT,
    free_port,
    records,
    statuses,
    street,
    write_image,
    write_text,
    write_video,
)

NAMES = ["a/x.avi", "a/x.mp4", "b/x.mp4", "b/улица 9.JPG", "b/улица 10.png"]


@pytest.fixture
def tree(tmp_path):
    for name in NAMES:
        path = tmp_path / "in" / name
        write_video(path, [street()] * 3) if "x." in name else write_image(path, street())
    return tmp_path / "in"


def results(folder):
    visible = (path for path in folder.rglob("*.jsonl") if ".plsdet" not in path.parts)
    return {path.relative_to(folder).as_posix(): path.read_text() for path in visible}


def test_folders_patterns_and_lists_find_the_same_sources(tree):
    listing = write_text(tree / "list.txt", "Videos to do\r\n\r\n" + "\r\n".join(NAMES))
    for arguments in (
        [tree],
        [f"{tree}/**/*.*"],
        [listing],
        [tree / "a", tree / "b", tree / "a/x.mp4"],
    ):
        assert [source.name for source in find_sources(arguments)] == NAMES
    (_, sequence) = find_sources([tree / "b"], as_sequences=True)
    assert [path.name for path in sequence.stills.values()] == ["улица 9.JPG", "улица 10.png"]


def test_results_mirror_the_input_and_record_every_frame(tree, tmp_path, plsdet):
    write_video(tree / "nobody.mp4", [street() * 0] * 7)
    assert plsdet(
        "detect", tree, "--out", tmp_path / "out", "--start", 1, "--stop", 6, "--stride", 2
    )[::2] == (0, "")
    assert set(results(tmp_path / "out")) == {f"{name}.jsonl" for name in [*NAMES, "nobody.mp4"]}
    rows = [
        (row["frame"], row["time"], row["boxes"])
        for row in records(tmp_path / "out/nobody.mp4.jsonl")
    ]
    assert rows == [(1, 0.1, []), (3, 0.3, []), (5, 0.5, [])]
    np.testing.assert_allclose(
        records(tmp_path / "out/b/улица 10.png.jsonl")[0]["boxes"],
        load()(street()).boxes.cpu(),
        atol=0.01,
    )


@pytest.mark.parametrize("layout", ["frames", "video"])
@pytest.mark.parametrize("format", ["jsonl", "mot", "coco", "caltech"])
def test_every_format_is_scored_as_the_model_is(format, layout, tmp_path, plsdet):
    sequence = tmp_path / "walk"
    write_text(sequence / "seqinfo.ini", "[Sequence]\nimDir=img1\nframeRate=5\nseqLength=2\n")
    frames = [street(), street() * 0]
    if layout == "video":
        write_video(sequence / "clip.avi", frames)
    for number, frame in enumerate(frames if layout == "frames" else [], 1):
        write_image(sequence / f"img1/{number:06}.png", frame)
    # The best box of the frame as it decodes, since compression can reorder close scores.
    left, top, right, bottom = (
        load()(next(Source.of_folder(sequence, "walk").frames()).pixels).boxes[0].tolist()
    )
    write_text(
        sequence / "gt/gt.txt",
        f"1,1,{left + 1},{top + 1},{right - left},{bottom - top},1\n2,1,1,1,30,60,1\n",
    )
    assert (
        plsdet(
            "detect", sequence, "--out", tmp_path / "out", "--format", format, "--threshold", "-inf"
        )[0]
        == 0
    )
    scored = [
        json.loads(plsdet("evaluate", "--data", sequence, *way, "--json")[1])
        for way in (["--model", "default"], ["--results", tmp_path / "out"])
    ]
    assert scored[0] == scored[1]
    assert scored[0]["log_average_miss_rate"] == pytest.approx(0.5)
    if format == "mot" and layout == "frames":
        first = (tmp_path / "out/walk.txt").read_text().splitlines()[0].split(",")
        assert list(map(float, first[:4])) == pytest.approx([1, -1, left + 1, top + 1], abs=0.01)


def test_pycocotools_loads_the_coco_file(tree, tmp_path, plsdet):
    plsdet("detect", tree, "--out", tmp_path / "out", "--format", "coco")
    coco = COCO(tmp_path / "out/coco.json")
    assert len(coco.imgs) == 11
    assert len(coco.loadRes(coco.dataset["annotations"]).anns) == len(coco.anns) >= 11


def test_no_detections_score_a_miss_rate_of_one(tmp_path, plsdet):
    write_text(tmp_path / "walk/gt/gt.txt", "1,1,1,1,30,60,1\n")
    write_text(tmp_path / "out/walk.txt", "")
    assert (
        json.loads(
            plsdet(
                "evaluate", "--data", tmp_path / "walk", "--results", tmp_path / "out", "--json"
            )[1]
        )["log_average_miss_rate"]
        == 1
    )


def test_drawing_keeps_the_timing_and_is_never_taken_for_input(tmp_path, plsdet):
    write_video(tmp_path / "a.mkv", [street()[:-1]] * 4, pixels="yuv444p", times=[0, 40, 500, 533])
    before = write_image(tmp_path / "b.jpg", street()).read_bytes()
    for expected in "done", "skipped":
        assert plsdet("detect", tmp_path, "--out", tmp_path, "--draw")[0] == 0
        assert statuses(tmp_path) == [expected] * 2
    assert (
        (tmp_path / "b.jpg").read_bytes() == before != (tmp_path / "b.jpg.boxes.jpg").read_bytes()
    )
    with av.open(tmp_path / "a.mkv.boxes.mp4") as video:
        assert (video.streams.video[0].name, video.streams.video[0].codec_context.pix_fmt) == (
            "h264",
            "yuv420p",
        )
        assert [frame.time for frame in video.decode()] == pytest.approx(
            [0, 0.04, 0.5, 0.533], abs=1e-3
        )


def test_bad_files_are_named_and_stop_nothing(tree, tmp_path, plsdet):
    write_text(tree / "empty.mp4", "")
    (tree / "cut.mp4").write_bytes(CLIP.read_bytes()[:200_000])
    status, out, errors = plsdet(
        "detect", tree, tree / "absent.avi", "--out", tmp_path / "out", "--json"
    )
    assert (status, len(errors.splitlines())) == (1, 3)
    assert all(name in errors for name in ("empty.mp4", "cut.mp4", "absent.avi"))
    assert [json.loads(out)[key] for key in ("done", "partial", "failed")] == [5, 1, 2]
    assert len(records(tmp_path / "out/cut.mp4.jsonl")) >= 2


@pytest.mark.parametrize(
    ("options", "status", "word"),
    [
        (["--model", CLIP], 1, CLIP.name),
        (["--stride", "0"], 2, "stride"),
        (["--threads", "99999999999"], 2, "limit of 1024"),
        (["--min-height", "0"], 2, "min_height"),
        (["--online", "3reg"], 2, "gates"),
        (["--device", "abacus"], 2, "abacus"),
        (["--drow"], 2, "--drow"),
    ],
)
def test_wrong_calls(options, status, word, tmp_path, plsdet):
    outcome = plsdet("detect", CLIP, "--out", tmp_path / "out", *options)
    assert outcome[0] == status
    assert word in outcome[2].splitlines()[-1]


def test_a_rerun_redoes_just_what_changed(tree, tmp_path, plsdet):
    out = tmp_path / "out"
    plsdet("detect", tree, "--out", out)
    write_video(tree / NAMES[0], [street()] * 2)
    (out / f"{NAMES[1]}.jsonl").unlink()
    write_text(tree / NAMES[2], "no longer a video")
    plsdet("detect", tree, "--out", out)
    assert statuses(out) == ["done", "done", "failed", "skipped", "skipped"]
    assert f"{NAMES[2]}.jsonl" not in results(out)
    assert (out / f"{NAMES[2]}.jsonl.replaced-1").exists()
    for options in ["--min-height", 60], ["--model", "acf"], ["--model", "acf", "--threshold", 1]:
        plsdet("detect", tree, "--out", out, *options)
        assert "skipped" not in statuses(out)


def test_other_peoples_files_and_other_inputs_results_are_not_replaced(tree, tmp_path, plsdet):
    notes = write_text(tmp_path / "out/x.txt", "my notes")
    assert plsdet("detect", tree / "a/x.mp4", "--out", notes.parent, "--format", "caltech")[0] == 1
    assert notes.read_text() == "my notes"
    write_video(tree / "b/x.mp4", [street()])
    assert [
        plsdet("detect", tree / name, "--out", notes.parent)[0] for name in ("a/x.mp4", "b/x.mp4")
    ] == [0, 1]
    assert len(records(notes.parent / "x.mp4.jsonl")) == 3


def test_a_full_disk_leaves_no_half_result(tree, tmp_path, plsdet, monkeypatch):
    def fill_up(frame, found):
        if frame.number == 2:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return rows(frame, found)

    rows = FORMATS["jsonl"].rows
    with monkeypatch.context() as patch:
        patch.setitem(FORMATS, "jsonl", FORMATS["jsonl"]._replace(rows=fill_up))
        status, _, errors = plsdet("detect", tree, "--out", tmp_path / "out")
    assert (status, errors.count("No space left"), len(results(tmp_path / "out"))) == (1, 3, 2)
    assert [plsdet("detect", tree, "--out", tmp_path / name)[0] for name in ("out", "whole")] == [
        0,
        0,
    ]
    assert results(tmp_path / "out") == results(tmp_path / "whole")


@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGINT])
def test_a_killed_run_resumes_to_the_same_results(blow, tmp_path, plsdet):
    (tmp_path / "in").mkdir()
    for number in range(6):
        (tmp_path / f"in/{number}.mp4").symlink_to(CLIP)
    out, command = (
        tmp_path / "out",
        [sys.executable, ROOT / "detect.py", tmp_path / "in", "--device", "cpu", "--stride", "4"],
    )
    with subprocess.Popen(
        [*command, "--out", out],
        stderr=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while not list(out.glob("*.jsonl")) and process.poll() is None:
            time.sleep(0.01)
        os.killpg(process.pid, blow)
        assert b"Traceback" not in process.stderr.read()
    assert 0 < len(results(out)) < 6
    assert [
        plsdet("detect", *command[2:], "--out", tmp_path / name)[0] for name in ("out", "whole")
    ] == [0, 0]
    assert set(statuses(out)) == {"done", "skipped"}
    assert results(out) == results(tmp_path / "whole")
    assert not list((out / ".plsdet/drafts").iterdir())


def test_a_plain_run_imports_no_slow_library(tmp_path):
    image = write_image(tmp_path / "a.jpg", street())
    command = [sys.executable, "-X", "importtime", ROOT / "detect.py", image, "--out", tmp_path]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in report.splitlines()}
    assert "torch" in imported
    assert not imported & {"av", "kornia", "matplotlib", "tensorboard", "torchvision"}


def test_workers_share_out_whole_files_by_size(tmp_path):
    sources = find_sources(
        [write_text(tmp_path / f"{size}.mp4", "x" * size) for size in (900, 500, 300, 200, 100)]
    )
    assert [[source.name for source in Worker(rank, 2).share(sources)] for rank in (0, 1)] == [
        ["900.mp4", "100.mp4"],
        ["500.mp4", "300.mp4", "200.mp4"],
    ]


def test_two_torchrun_workers_give_one_workers_results(tree, tmp_path, plsdet):
    write_text(tree / "empty.mp4", "")
    options = [tree, "--format", "coco", "--device", "cpu", "--out"]
    launcher = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        f"--master-port={free_port()}",
    ]
    done = subprocess.run(
        [*launcher, ROOT / "detect.py", *options, tmp_path / "two"],
        capture_output=True,
        timeout=200,
    )
    assert done.returncode == plsdet("detect", *options, tmp_path / "one")[0] == 1
    assert statuses(tmp_path / "two") == ["done"] * 5 + ["failed"]
    assert (tmp_path / "two/coco.json").read_text() == (tmp_path / "one/coco.json").read_text()


def test_the_log_has_speed_samples_and_the_gates_windows(tree, tmp_path, plsdet):
    assert (
        plsdet(
            "detect",
            tree,
            "--out",
            tmp_path / "out",
            "--model",
            "pls",
            "--online",
            "3reg",
            "--logdir",
            tmp_path / "log",
        )[0]
        == 0
    )
    log = EventAccumulator(str(tmp_path / "log")).Reload()
    assert log.Scalars("run/frames_per_second")[-1].step == 11
    assert len(log.Tags()["images"]) == 5
    assert [
        len(log.Scalars(f"{Path(NAMES[1])} {tag}")) for tag in ("windows/gate 1", "seconds/stage 2")
    ] == [3, 3]
