import io
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from plsdet_torch import Detections, InputError
from plsdet_torch.data.frames import Frame, no_pixels
from plsdet_torch.data.labels import read_dataset
from plsdet_torch.data.results import (
    FORMATS,
    YOLO_DESCRIPTION,
    add_searched,
    read_results,
    result_entries,
    write_coco,
    yolo_rows,
)
from plsdet_torch.data.sources import Source
from tests.labelled import (
    HEIGHT,
    LEFT,
    RIGHT,
    WIDTH,
    boxes_of,
    coco,
    mot_rows,
    score,
    voc,
    write_files,
    xywh,
)
from tests.media import ROOT, write_text

VERSION_1 = Path(__file__).parent / "version1"  # As release 0.1.0 wrote them.


def text_of(format, frames, boxes=(LEFT, RIGHT), ids=None):
    ids = None if ids is None else torch.tensor(ids)
    found = Detections(torch.tensor(boxes).float().view(-1, 4), torch.full((len(boxes),), 0.5), ids)
    return FORMATS[format].header + "".join(
        FORMATS[format].rows(Frame(number, number / 10, no_pixels(HEIGHT, WIDTH)), found)
        for number in frames
    )


@pytest.mark.parametrize("ids", [None, [7, 3]])
@pytest.mark.parametrize("format", ["jsonl", "mot", "csv", "coco"])
def test_what_is_written_is_read_back(format, ids, tmp_path):
    path = write_text(tmp_path / f"a{FORMATS[format].suffix}", text_of(format, [2, 5], ids=ids))
    if format == "coco":
        write_coco(tmp_path / "coco.json", [(Source(tmp_path / "a.mp4", "a.mp4"), path)])
    (entry,) = result_entries(tmp_path / "coco.json" if format == "coco" else path)
    results = entry.read()
    assert (results.numbers.tolist(), results[5].boxes.tolist()) == ([2, 2, 5, 5], [LEFT, RIGHT])
    assert results.ids is None if ids is None else results[5].ids.tolist() == ids
    assert results.times == ({} if format == "mot" else {2: 0.2, 5: 0.5})


def test_pandas_opens_the_csv_with_no_arguments():
    table = pd.read_csv(io.StringIO(text_of("csv", [4], ids=[7, 3])))
    assert table.iloc[0].to_dict() == {
        "frame": 4, "time": 0.4, "id": 7, "left": 10, "top": 20, "right": 50, "bottom": 120, "score": 0.5,
    }  # fmt: skip
    assert table["id"].dtype == "int64"


def test_yolo_rows_are_clipped_and_open_here_and_in_supervision(tmp_path):
    import supervision

    found = Detections(torch.tensor([LEFT, [180.0, -9, 230, 90], [-50, 0, -1, 90]]), torch.ones(3))
    rows = yolo_rows(Frame(0, None, no_pixels(HEIGHT, WIDTH)), found)
    files = {"images/train/a.png": 0, "labels/train/a.txt": rows, "data.yaml": YOLO_DESCRIPTION}
    write_files(tmp_path, files)
    expected = [LEFT, [180, 0, WIDTH, 90]]
    assert boxes_of(tmp_path, "train") == (expected, [])
    places = (str(tmp_path / name) for name in ("images/train", "labels/train", "data.yaml"))
    (theirs,) = supervision.DetectionDataset.from_yolo(*places).annotations.values()
    assert theirs.xyxy.round().tolist() == expected


def test_version_1_files_open_whole(tmp_path, plsdet):
    (entry,) = result_entries(VERSION_1 / "jsonl")
    results = entry.read()
    assert (len(results.scores), results.ids, results.size) == (13, None, (768, 576))
    assert (results.times, results.source) == ({0: 0, 1: 0.1}, Path("/videos/campus.mp4"))
    assert results[1].boxes[0].tolist() == [562.12, 126.98, 588.63, 191.63]
    assert results[1].scores[0] == 0.9989986
    assert entry.outcome == json.loads((VERSION_1 / "jsonl/summary.json").read_text())["sources"][0]
    write_files(tmp_path, {"campus/gt/gt.txt": mot_rows(range(1, 21))})
    assert score(plsdet, tmp_path / "campus", VERSION_1 / "mot")["images"] == 3  # Of a --stride 5.


@given(st.sets(st.integers(0, 40)))
def test_runs_hold_exactly_the_frames_that_were_added(frames):
    runs = []
    for frame in sorted(frames):
        add_searched(runs, frame)
    assert [frame for run in runs for frame in range(*run)] == sorted(frames)


def test_a_steady_stride_is_one_run():
    runs = []
    for frame in range(3, 1000, 5):
        add_searched(runs, frame)
    assert runs == [[3, 999, 5]]


@pytest.fixture
def walk(tmp_path):
    return write_files(tmp_path / "walk", {"gt/gt.txt": mot_rows(range(1, 21))})


def summary(**outcome):
    return {"version": 1, "sources": [{"result": "walk.txt"} | outcome]}


@pytest.mark.parametrize("format", ["jsonl", "mot", "caltech", "csv"])
def test_frames_that_a_stride_passed_over_are_not_missed(format, walk, tmp_path, plsdet):
    write_text(tmp_path / f"out/walk{FORMATS[format].suffix}", text_of(format, range(2, 20, 5)))
    figures = score(plsdet, walk, tmp_path / "out")
    assert (figures["images"], figures["ap50"]) == (4, 1)
    assert "4 of 20 in walk" in figures["notes"][0]


def test_a_runs_record_says_which_frames_were_searched_and_at_what_threshold(
    walk, tmp_path, plsdet, caplog
):
    record = summary(searched=[[10, 14, 1]], threshold=0.25)
    out = write_files(tmp_path / "out", {"walk.txt": text_of("mot", [11]), "summary.json": record})
    figures = score(plsdet, walk, out / "walk.txt")
    assert (figures["images"], figures["ap50"], figures["threshold"]) == (4, 0.25, 0.25)
    assert "cut at the threshold 0.25, so its curve ends at 0 false" in caplog.text
    write_text(out / "walk.txt", text_of("mot", range(10)))  # The record is now another file's.
    figures = score(plsdet, walk, out, "--unlisted-results", "empty")
    assert (figures["images"], figures["ap50"], figures["threshold"]) == (20, 0.5, None)


def test_the_records_of_runs_below_a_folder_are_read(walk, tmp_path, plsdet):
    files = {"walk.txt": text_of("mot", [11]), "summary.json": summary(searched=[[10, 14, 1]])}
    write_files(tmp_path / "out/monday", files)
    assert score(plsdet, walk, tmp_path / "out")["images"] == 4


@pytest.mark.parametrize("frames", [range(8), range(12, 20), range(0, 20, 8)], ids=str)
def test_a_bare_table_that_breaks_off_is_ambiguous(frames, walk, tmp_path, plsdet):
    path = write_text(tmp_path / "walk.txt", text_of("mot", frames))
    status, _, err = plsdet("evaluate", "--data", walk, "--results", path)
    assert (status, "--unlisted-results skip" in err) == (1, True)
    figures = score(plsdet, walk, path, "--unlisted-results", "skip")
    assert (figures["images"], figures["ap50"]) == (len(frames), 1)


def test_a_detector_that_loses_its_one_person_has_missed_them(walk, tmp_path, plsdet):
    path = write_text(tmp_path / "walk.txt", text_of("mot", range(10), [LEFT]))
    figures = score(plsdet, walk, path)
    assert (figures["images"], figures["ap50"]) == (20, 0.25)
    assert "frames 1 to 10 only" in figures["notes"][0]


def test_a_whole_curve_is_not_said_to_be_cut(walk, tmp_path, plsdet):
    files = {"walk.txt": text_of("mot", range(20), [LEFT]), "summary.json": summary(threshold=None)}
    figures = score(plsdet, walk, write_files(tmp_path / "out", files))
    assert (figures["threshold"], figures["notes"]) == (None, [])
    (tmp_path / "out/summary.json").unlink()
    assert "has no score under 0.5" in score(plsdet, walk, tmp_path / "out")["notes"][0]


def test_the_manuals_lines_for_pandas_and_supervision(tmp_path, monkeypatch):
    """They need result files, so the manual marks them `py` and the test of its `python` skips them."""
    monkeypatch.chdir(tmp_path)
    for format in "csv", "jsonl":
        write_text(tmp_path / f"out/campus.mp4.{format}", text_of(format, [2, 7], ids=[7, 3]))
    with (tmp_path / "out/campus.mp4.jsonl").open("a") as file:
        file.write(text_of("jsonl", [8], boxes=[], ids=[]))
    names = {"found": read_results(tmp_path / "out/campus.mp4.csv")[2]}
    for block in re.findall(r"```py\n(.*?)```", (ROOT / "docs/formats.md").read_text(), re.DOTALL):
        exec(block, names)
    assert names["seconds"].to_dict() == pytest.approx({3: 0.5, 7: 0.5})
    assert list(map(len, names["frames"])) == [2, 2, 0]
    for theirs in names["frames"][0], names["people"]:
        assert (theirs.xyxy.tolist(), theirs.tracker_id.tolist()) == ([LEFT, RIGHT], [7, 3])
        assert (
            names["sv"]
            .BoxAnnotator()
            .annotate(np.zeros((HEIGHT, WIDTH, 3), np.uint8), theirs)
            .any()
        )


def test_a_search_of_some_frames_that_does_not_say_which_is_refused(walk, tmp_path, plsdet):
    files = {"walk.txt": text_of("mot", [11]), "summary.json": summary(frames=4)}
    status, _, err = plsdet(
        "evaluate", "--data", walk, "--results", write_files(tmp_path / "o", files)
    )
    assert (status, "did not record which" in err) == (1, True)


def test_detectors_are_compared_on_the_frames_that_all_searched(walk, tmp_path, plsdet):
    files = {
        "a/walk.jsonl": text_of("jsonl", range(12)),
        "b/walk.jsonl": text_of("jsonl", range(9, 20)),
    }
    write_files(tmp_path, files)
    assert score(plsdet, walk, tmp_path / "a", tmp_path / "b")["images"] == 3


def test_results_belong_to_one_image_and_to_no_name_that_merely_ends_alike(tmp_path, plsdet):
    files = {"data/9.xml": voc(("person", LEFT)), "out/x_9.png.jsonl": text_of("jsonl", [0])}
    write_files(tmp_path, files)
    status, _, err = plsdet("evaluate", "--data", tmp_path / "data", "--results", tmp_path / "out")
    assert (status, "no results for 9" in err) == (1, True)


@pytest.mark.parametrize(
    ("classes", "category", "ap"),
    [
        ({0: "person"}, 0, 1),
        ({0: "person"}, 1, 1),
        ({1: "car", 2: "person"}, "2", 1),
        ({1: "car", 2: "person"}, 1, None),
    ],
)
def test_coco_results_are_in_the_labels_categories(classes, category, ap, tmp_path, plsdet):
    found = [{"image_id": 1, "category_id": category, "bbox": xywh(LEFT), "score": 1}]
    write_files(tmp_path, {"data/a.json": coco(classes, (max(classes), LEFT)), "found.json": found})
    call = "evaluate", "--data", tmp_path / "data", "--results", tmp_path / "found.json", "--json"
    status, out, err = plsdet(*call)
    assert json.loads(out)["ap50"] == ap if ap else (status, "person (2)" in err) == (1, True)


@pytest.mark.parametrize(
    ("labels", "images"),
    [("valid/_annotations.coco.json", "valid"), ("annotations/instances_val.json", "images/val")],
)
def test_coco_results_carry_the_ids_of_the_labels_beside_the_images(
    labels, images, tmp_path, plsdet
):
    content = coco({0: "person"}, name="1.png", image=30)
    content["images"].append({"id": 10, "file_name": "2.png"})
    write_files(tmp_path, {labels: content, f"{images}/1.png": 0, f"{images}/2.png": 0})
    result = write_text(tmp_path / "part", text_of("jsonl", [0], [LEFT]))
    parts = [(clip.source, result) for clip in read_dataset(tmp_path).clips]
    write_coco(tmp_path / "out", parts)
    written = json.loads((tmp_path / "out").read_text())["annotations"]
    assert [(entry["image_id"], entry["category_id"]) for entry in written] == [(30, 0), (10, 0)]
    with pytest.raises(InputError, match=r"has no image 3\.png"):
        write_coco(
            tmp_path / "out", [(Source(tmp_path / "3.png", "3.png"), result)], tmp_path / labels
        )


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("null", "expected an object"),
        ('{"frame": 0, "boxes": null, "scores": []}', "four numbers and a score"),
        ('{"frame": 0, "boxes": [[1, 2, 3]], "scores": [1]}', "four numbers and a score"),
        ('{"frame": 0, "boxes": [[1, 2, 3, 4]], "scores": [NaN]}', "not a finite number"),
        ('{"version": 2, "frame": 0}', "newer than this release"),
    ],
)
def test_faulty_json_lines_are_refused_in_the_users_terms(line, message, tmp_path):
    with pytest.raises(InputError, match=f"a.jsonl: .*{message}"):
        read_results(write_text(tmp_path / "a.jsonl", line))
