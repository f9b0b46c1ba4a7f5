"""The command, from result files to the table and the picture."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from tests.labelled import write_files
from tests.media import CLIP, write_text, write_video
from tests.walks import along, write_tracks

DOOR = "--line", "door=300,0,300,480"
ROOM = "--zone", "room=200,100,400,100,400,400,200,400"
IN = along([250] * 10 + [350] * 10)
OUT = along([None] * 5 + [500, 100])


def counted(plsdet, *arguments, status=0):
    result = plsdet("count", *arguments, "--json")
    assert result[0] == status, result[2]
    return json.loads(result[1])


def test_a_folder_of_videos_becomes_one_table(tmp_path, plsdet):
    write_tracks(tmp_path / "a.mp4.jsonl", IN, OUT)
    write_tracks(tmp_path / "day/b.mp4.csv", IN[5:15], format="csv")
    call = tmp_path, *DOOR, *ROOM, "--every", 1, "--out", tmp_path
    figures = counted(plsdet, *call)
    assert (figures["people"], figures["totals"]) == (3, {"door": {"in": 2, "out": 1}})
    assert figures["zones"] == {
        "room": {"visits": 2, "visitors": 2, "mean_dwell": 1.5, "dwell_per_visitor": 1.5}
    }
    table = pd.read_csv(tmp_path / "counts.csv")
    assert table[["video", "start", "people", "in_door", "out_door"]].to_numpy().tolist() == [
        ["a.mp4", 0, 2, 0, 1],
        ["a.mp4", 1, 1, 1, 0],
        ["day/b.mp4", 0, 1, 1, 0],
    ]
    assert table["mean_dwell_room"].fillna(-1).tolist() == [2, -1, 1]
    assert (tmp_path / "day/b.mp4.counts.png").is_file()
    # The table is not taken for results, and is not lost to the next one.
    assert counted(plsdet, tmp_path, "--out", tmp_path)["people"] == 3
    assert pd.read_csv(tmp_path / "counts.csv.replaced-1").equals(table)
    printed = plsdet("count", tmp_path, *DOOR, "--every", 1)[1]
    assert "all 2 videos: 3 people\n  door: 2 in, 1 out" in printed
    assert ["1.0", "2.0", "1.0", "1", "1", "1", "0"] in map(str.split, printed.splitlines())


def test_someone_who_comes_back_is_one_visitor(tmp_path, plsdet):
    path = write_tracks(tmp_path / "a.jsonl", along([300] * 10 + [500] + [300] * 20))
    (row,) = counted(plsdet, path, *ROOM)["videos"]["a"]["intervals"]
    assert list(row.values())[-4:] == [2, 1, 1.5, 3]
    printed = plsdet("count", path, *ROOM)[1]
    assert "2 visits by 1 people; mean dwell 1.5 s a visit, 3.0 s a person" in printed


def test_names_stay_text(tmp_path, plsdet):
    for name in "=1+1", "007", "March 5", "NA", "@x", "Straße, \x1b":
        write_tracks(tmp_path / f"{name}.jsonl", IN)
    status, out, _ = plsdet("count", tmp_path, "--line", "=$^$=300,0,300,480", "--out", tmp_path)
    assert (status, "\x1b" in out) == (0, False)
    table = pd.read_csv(tmp_path / "counts.csv")
    assert set(table["video"]) == {"./=1+1", "./007", "./March 5", "./NA", "./@x", "Straße, \\x1b"}
    assert table["in_=$^$"].tolist() == [1] * 6


def test_the_picture_shows_the_scene_and_a_line_that_misses_it(tmp_path, plsdet):
    write_video(tmp_path / "a.mp4", [np.full((480, 640, 3), (200, 0, 0), np.uint8)])
    write_tracks(tmp_path / "out/a.mp4.jsonl", IN)
    outcome = {"source": str(tmp_path / "a.mp4"), "result": "a.mp4.jsonl"}
    write_files(tmp_path, {"out/summary.json": {"sources": [outcome]}})
    figures = counted(plsdet, tmp_path / "out", "--line", "far=900,0,900,480", "--out", tmp_path)
    assert "far lies outside its 640×480 picture" in figures["notes"][0]
    pixels = np.asarray(Image.open(tmp_path / "a.mp4.counts.png").convert("RGB"), int)
    red, yellow = (
        np.flatnonzero((np.abs(pixels - colour).max(2) < 9).mean(0) > 0.5)
        for colour in ((200, 0, 0), (255, 255, 0))
    )
    assert (yellow[0] - red[0]) / len(red) == pytest.approx(900 / 640, rel=0.02)


def test_results_with_no_ids_or_no_times_say_what_to_do(tmp_path, plsdet):
    status, _, err = plsdet("count", Path(__file__).parents[1] / "data/version1/jsonl")
    assert (status, "has no ids" in err, "plsdet track" in err) == (1, True, True)
    for video in CLIP, write_text(tmp_path / "videos/a.mp4", "").parent:
        status, _, err = plsdet("count", video)
        assert (status, "`plsdet track`" in err) == (1, True)
    path = write_tracks(tmp_path / "a.txt", IN, format="mot")
    status, _, err = plsdet("count", path)
    assert (status, "a.txt: has no times; give its frame rate with --fps" in err) == (1, True)
    assert counted(plsdet, path, *ROOM, "--fps", 5)["zones"]["room"]["mean_dwell"] == 4


@pytest.mark.parametrize("format", ["jsonl", "csv"])
def test_a_video_of_nobody_counts_nobody(format, tmp_path, plsdet):
    path = write_tracks(tmp_path / f"a.{format}", [None] * 5, format=format)
    figures = counted(plsdet, path, *DOOR, *ROOM, "--out", tmp_path)
    assert (figures["people"], figures["totals"]) == (0, {"door": {"in": 0, "out": 0}})
    assert figures["zones"] == {
        "room": {"visits": 0, "visitors": 0, "mean_dwell": None, "dwell_per_visitor": None}
    }


def test_a_tables_empty_frames_count_as_json_lines_do(tmp_path, plsdet):
    walk = [None] * 15 + IN + [None] * 15
    write_tracks(tmp_path / "a.jsonl", walk)
    write_tracks(tmp_path / "b.csv", walk, format="csv")
    write_tracks(tmp_path / "c.csv", [None] * 50, format="csv")
    searched = {"searched": [[0, 50, 1]], "span": [0, 4.9]}
    sources = [{"result": name} | searched for name in ("b.csv", "c.csv")]
    write_files(tmp_path, {"summary.json": {"sources": sources}})
    videos = counted(plsdet, tmp_path, *DOOR, "--every", 2)["videos"]
    assert videos["a"] == videos["b"]
    assert [row["present_mean"] for row in videos["b"]["intervals"]] == [0.25, 0.75, 0]
    assert [row["end"] for row in videos["c"]["intervals"]] == [2, 4, 5]


def test_no_video_is_left_out_in_silence(tmp_path, plsdet):
    write_tracks(tmp_path / "run/a.jsonl", IN)
    write_text(tmp_path / "b.jsonl", "{")
    sources = [{"result": "a.jsonl", "error": "cut off"}, {"status": "failed", "error": "c: empty"}]
    write_files(tmp_path, {"run/summary.json": {"sources": sources}})
    figures = counted(plsdet, tmp_path, status=1)
    assert figures["people"] == 1
    causes = "only part of its video: cut off", "b.jsonl: not valid", "c: empty"
    assert all(cause in error for cause, error in zip(causes, figures["errors"], strict=True))


def test_reruns_do_not_count_a_video_twice(tmp_path, plsdet):
    for name in "day1/x.mp4", "day2/y.mp4":
        shutil.copy(CLIP, write_text(tmp_path / name, ""))
    out = tmp_path / "out"
    call = "--stop", 3, "--min-height", 70, "--out", out
    plsdet("track", tmp_path / "day1", *call)
    people = counted(plsdet, out)["people"]
    plsdet("track", tmp_path / "day1", tmp_path / "day2", *call)
    plsdet("detect", tmp_path / "day1", *call, "--format", "csv")
    figures = counted(plsdet, out)
    assert list(figures["videos"]) == ["day1/x.mp4", "day2/y.mp4"]
    assert figures["people"] == 2 * people > 0
    assert "same video" in figures["notes"][0]


def test_a_whole_curve_of_tracks_needs_a_threshold(tmp_path, plsdet):
    write_tracks(tmp_path / "a.jsonl", IN, OUT)
    write_files(tmp_path, {"summary.json": {"sources": [{"result": "a.jsonl", "threshold": None}]}})
    assert "give --threshold" in counted(plsdet, tmp_path)["notes"][0]
    figures = counted(plsdet, tmp_path, *DOOR, "--threshold", 0.7)
    assert (figures["totals"], figures["notes"]) == ({"door": {"in": 1, "out": 0}}, [])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--line 1,2,3,4", "expected a name"),
        ("--line a=1,2,3", "pairs of numbers"),
        ("--line a=1,2,3,4,5,6", "two ends"),
        ("--line a=0.5,0,0.5,1", "in pixels"),
        ("--line a=nan,0,5,9", "must be numbers"),
        ("--line a=0,0,9,9 --line a=0,9,9,0", "a name of its own"),
        ("--zone a=0,0,9,9", "three corners"),
        ("--zone a=0,0,9,9,5,5", "one line"),
        ("--zone a=0,0,9,0,0,9,9,9", "edges cross"),
        ("--every 0", "at least"),
    ],
)
def test_a_wrong_call_names_its_fault(options, message, tmp_path, plsdet):
    status, _, err = plsdet("count", tmp_path, *options.split())
    assert (status, message in err) == (2, True)


def test_each_format_of_a_run_gives_the_same_counts(tmp_path, plsdet, monkeypatch):
    monkeypatch.chdir(CLIP.parent)
    tables = []
    for format in "jsonl", "csv", "coco":
        out = tmp_path / format
        assert plsdet("track", CLIP.name, "--stop", 12, "--format", format, "--out", out)[0] == 0
        assert counted(plsdet, out, *DOOR, *ROOM, "--every", 0.5, "--out", out)["people"] >= 4
        tables.append(
            [(out / name).read_bytes() for name in ("counts.csv", "campus.mp4.counts.png")]
        )
    assert tables[0][0] == tables[1][0] == tables[2][0]
    assert min(len(picture) for _, picture in tables) > 500_000  # A photograph lies beneath.


def test_a_video_whose_size_changes_is_counted_at_its_first(tmp_path, plsdet):
    write_tracks(tmp_path / "a.mp4.csv", along([250] * 10 + [500] * 10), format="csv")
    outcome = {"result": "a.mp4.csv", "width": 640, "height": 480, "resized": [[10, 1280, 960]]}
    assert counted(plsdet, tmp_path, *DOOR)["totals"]["door"]["in"] == 1
    write_files(tmp_path, {"summary.json": {"sources": [outcome]}})
    assert counted(plsdet, tmp_path, *DOOR)["totals"]["door"]["in"] == 0
