"""Tables, crops and labels to correct, as other programs read them."""

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from plsdet_torch.data.labels import read_dataset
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
def sources(tmp_path):
    write_video(tmp_path / "in/a/x.mp4", walk(4))
    write_image(tmp_path / "in/b/x.png", street()[:, 45:])  # Someone reaches past its edge.
    return tmp_path / "in"


@pytest.mark.parametrize("command", ["detect", "track"])
def test_pandas_reads_the_csv(command, sources, tmp_path, plsdet):
    for format in "csv", "jsonl":
        plsdet(command, sources / "a/x.mp4", "--out", tmp_path, "--format", format)
    table = pd.read_csv(tmp_path / "x.mp4.csv")
    rows = records(tmp_path / "x.mp4.jsonl")
    assert table.frame.tolist() == [row["frame"] for row in rows for _ in row["boxes"]]
    assert table.score.tolist() == [score for row in rows for score in row["scores"]]
    assert table.id.notna().all() == (command == "track")


def test_crops_are_the_pixels_in_the_boxes(tmp_path, plsdet):
    plsdet("detect", write_image(tmp_path / "a.png", street()), "--out", tmp_path, "--crops")
    (row,) = records(tmp_path / "a.png.jsonl")
    assert len(list((tmp_path / "a.png.crops").iterdir())) == len(row["boxes"])
    left, top, right, bottom = np.round(row["boxes"][0]).astype(int).clip(0)
    crop = np.asarray(Image.open(tmp_path / "a.png.crops/000000_0.jpg"), int)
    assert np.abs(crop - street()[top:bottom, left:right]).mean() < 5


def test_supervision_and_training_read_the_yolo_data_set(sources, tmp_path, plsdet):
    supervision = pytest.importorskip("supervision")
    out = tmp_path / "out"
    assert plsdet("detect", sources, "--out", out, "--format", "yolo")[0] == 0
    places = out / "images/train", out / "labels/train", out / "data.yaml"
    dataset = supervision.DetectionDataset.from_yolo(*map(str, places))
    assert (dataset.classes, len(dataset)) == (["person"], 5)
    for _, image, found in dataset:
        assert ((found.xyxy >= -0.01) & (found.xyxy <= np.tile(image.shape[1::-1], 2) + 0.01)).all()
    boxes = sum(len(found) for _, _, found in dataset)
    clips = read_dataset(out, "train").clips
    assert sum(len(labels.boxes) for clip in clips for labels in clip.labels.values()) == boxes
    assert boxes == summary(out)["detections"] > 5


def test_picking_writes_so_many_frames_and_still_names_a_bad_source(sources, tmp_path, plsdet):
    write_text(sources / "c.mp4", "")
    out = tmp_path / "out"
    status, _, errors = plsdet("detect", sources, "--out", out, "--format", "yolo", "--pick", 3)
    assert (status, "c.mp4" in errors, statuses(out)[-1]) == (1, True, "failed")
    frames = sorted(path.stem for path in out.glob("images/train/*"))
    assert frames == sorted(path.stem for path in out.glob("labels/train/*"))
    assert len(frames) == 3
