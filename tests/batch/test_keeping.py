"""No run destroys finished work."""

import shutil

import pytest

from tests.media import (
    records,
    statuses,
    street,
    summary,
    walk,
    write_image,
    write_text,
    write_video,
)


@pytest.fixture
def video(tmp_path):
    return write_video(tmp_path / "day/in/x.mp4", walk(8), muxer={"movflags": "+faststart"})


@pytest.fixture
def out(tmp_path):
    return tmp_path / "day/out"


def visible(folder):
    files = (path for path in folder.rglob("*") if path.is_file() and ".plsdet" not in path.parts)
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def other_day(video):
    write_video(video, walk(3))


def cut_off(video):
    video.write_bytes(video.read_bytes()[: video.stat().st_size // 2])


def spoil(video):
    write_text(video, "no video")


@pytest.mark.parametrize("format", ["jsonl", "coco", "yolo"])
@pytest.mark.parametrize("change", [["--start", 3], ["--model", "acf"], other_day, cut_off, spoil])
def test_whatever_is_replaced_is_kept_and_named(change, format, video, out, plsdet):
    command = ["detect", video, "--out", out, "--format", format, "--stride", 3, "--crops"]
    plsdet(*command)
    before = visible(out)
    if callable(change):
        change(video)
    _, _, errors = plsdet(*command, *([] if callable(change) else change))
    assert set(before.values()) <= set(visible(out).values())
    kept = summary(out)["replaced"]
    assert kept[0] in errors
    assert sorted(kept) == sorted(p.relative_to(out).as_posix() for p in out.rglob("*.replaced-*"))


def test_a_rerun_that_changes_nothing_leaves_nothing_behind(video, out, plsdet):
    cut_off(video)
    for _ in range(2):
        plsdet("detect", video, "--out", out, "--draw")
    assert set(visible(out)) == {"x.mp4.jsonl", "x.mp4.boxes.mp4", "summary.json"}


def test_asking_for_more_keeps_what_still_holds(video, out, plsdet):
    for option in "--draw", "--crops", "--draw":
        plsdet("detect", video, "--out", out, "--stop", 1, option)
    assert statuses(out) == ["skipped"]
    assert (out / "x.mp4.crops").is_dir()
    assert not list(out.glob("*.replaced-*"))


def test_a_mistyped_source_leaves_the_coco_file(video, out, plsdet):
    plsdet("detect", video, "--out", out, "--format", "coco", "--stop", 1)
    before = visible(out)
    assert plsdet("detect", video.with_stem("y"), "--out", out, "--format", "coco")[0] == 1
    assert visible(out)["coco.json"] == before["coco.json"]
    assert visible(out)["summary.json.replaced-1"] == before["summary.json"]


def test_hand_edits_and_a_users_own_files_are_kept(tmp_path, out, plsdet):
    image = write_image(tmp_path / "a.jpg", street())
    plsdet("detect", image, "--out", out)
    names = "a.jpg.jsonl", "a.jpg.boxes.jpg", "a.jpg.jsonl.stale", "summary.json"
    for name in names:
        write_text(out / name, f"my {name}")
    assert plsdet("detect", image, "--out", out, "--draw")[0] == 0
    assert {f"my {name}".encode() for name in names} <= set(visible(out).values())
    assert records(out / "a.jpg.jsonl")[0]["boxes"]


@pytest.mark.parametrize("options", [[], ["--model", "acf"], ["--start", 1]])
def test_corrected_labels_stay_where_training_reads_them(options, video, out, plsdet):
    command = ["detect", video, "--out", out, "--format", "yolo", "--stop", 2]
    plsdet(*command)
    label = write_text(out / "labels/train/x_000000.txt", "0 0.5 0.5 0.1 0.4\n")
    for _ in range(2):
        assert plsdet(*command, *options)[0] == 0
        assert label.read_text() == "0 0.5 0.5 0.1 0.4\n"
        assert (out / "images/train/x_000000.jpg").exists()
    assert statuses(out) == ["skipped"]


def test_corrections_and_an_edited_description_outlast_a_rerun_that_fails(video, out, plsdet):
    command = ["detect", video, "--out", out, "--format", "yolo"]
    plsdet(*command, "--stop", 2)
    label = write_text(out / "labels/train/x_000000.txt", "1 0.5 0.5 0.1 0.4\n")
    description = write_text(out / "data.yaml", "train: images/train\nnames: [person, dog]\n")
    assert plsdet(*command, "--start", 999)[0] == 1
    assert plsdet(*command, "--stop", 2)[0] == 0
    assert label.read_text() == "1 0.5 0.5 0.1 0.4\n"
    assert (out / "images/train/x_000000.jpg").exists()
    assert "dog" in description.read_text()


def test_the_picture_of_a_count_is_no_input(video, plsdet):
    for _ in range(2):
        plsdet("track", video.parent, "--out", video.parent)
        assert plsdet("count", video.parent, "--out", video.parent)[0] == 0
    assert statuses(video.parent) == ["skipped"]


@pytest.mark.parametrize("move", [shutil.move, shutil.copytree])
def test_a_folder_that_went_elsewhere_with_its_inputs_resumes(move, video, out, tmp_path, plsdet):
    plsdet("detect", video.parent, "--out", out, "--stop", 1, "--draw")
    there = move(out.parent, tmp_path / "there", copy_function=shutil.copy)  # With new times.
    assert plsdet("detect", there / "in", "--out", there / "out", "--stop", 1, "--draw")[0] == 0
    assert statuses(there / "out") == ["skipped"]
    assert summary(there / "out")["sources"][0]["source"] == str(there / "in/x.mp4")
