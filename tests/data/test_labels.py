import json

import numpy as np
import pytest
import scipy.io
import torch
from hypothesis import given
from hypothesis import strategies as st

from plsdet_torch import InputError
from plsdet_torch.data.labels import read_dataset
from plsdet_torch.data.names import NameIndex
from tests.media import pascal_text, write_image, write_text

BOX = [10, 20, 50, 120]
VOC = "<object><name>{}</name><difficult>{}</difficult><bndbox><xmin>11</xmin><ymin>21</ymin><xmax>50</xmax><ymax>120</ymax></bndbox></object>"
COCO = {
    "categories": [{"id": 7, "name": "Person"}, {"id": 1, "name": "dog"}],
    "images": [{"id": 3, "file_name": "a.png"}],
    "annotations": [
        {"image_id": 3, "category_id": category, "bbox": [10, 20, 40, 100], **flags}
        for category, flags in (
            (7, {}),
            (1, {}),
            (7, {"iscrowd": 1}),
            (7, {"ignore": 1, "iscrowd": 0}),
        )
    ],
}
# Each layout's files, all saying that BOX is a person, and then which of its boxes are ignored.
LAYOUTS = {
    "inria": ({"annotations/a.txt": pascal_text([BOX])}, [False]),
    "pascal": ({"Annotations/A.TXT": pascal_text([BOX], origin=1)}, [False]),
    "mot15": (
        {"gt/gt.txt": "1,1,11,21,40,100,1,7,8,0\n1,2,11,21,40,100,0,-1,-1,-1\n"},
        [False, True],
    ),
    "mot16": (
        {"s/gt/gt.txt": "1,1,11,21,40,100,1,1,0.9\n1,2,11,21,40,100,0,7,1\n1,3,1,1,9,9,0,3,1\n"},
        [False, True],
    ),
    "coco": (
        {
            "annotations/instances_val.json": json.dumps(COCO),
            "annotations/instances_train.json": "{}",
        },
        [False, True, True],
    ),
    "voc": (
        {
            "Annotations/a.xml": f"<annotation>{VOC.format('person', 0)}{VOC.format('dog', 0)}{VOC.format('person', 1)}</annotation>"
        },
        [False, True],
    ),
    "yolo": (
        {"labels/a.txt": "1 0.3 0.35 0.4 0.5\n0 0.5 0.5 0.1 0.1\n", "classes.txt": "dog\nperson\n"},
        [False],
    ),
    "idl": ({"a.idl": '"images/a.png": (50, 20, 10, 120):-1.\n'}, [False]),
    "bbgt": (
        {
            "annotations/a.txt": "% bbGt version=3\nperson 11 21 40 100 0 0 0 0 0 0 0\npeople 11 21 40 100 0 0 0 0 0 0 0\n"
        },
        [False, True],
    ),
}


@pytest.mark.parametrize(
    "style", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n\r\n")], ids=["clean", "windows"]
)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_zero_based_box(layout, style, tmp_path):
    files, ignored = LAYOUTS[layout]
    for name, text in files.items():
        write_text(tmp_path / name, text if name == "classes.txt" else style(text))
    write_image(tmp_path / "images/a.png", np.zeros((200, 100, 3), np.uint8))
    (clip,) = read_dataset(tmp_path).clips
    torch.testing.assert_close(clip.labels[0].boxes, torch.tensor([BOX] * len(ignored)).double())
    assert clip.labels[0].ignore.tolist() == ignored


def test_vbb_takes_the_benchmarks_frames(tmp_path):
    frames = np.empty(60, object)
    frames[:] = [{"id": 1, "pos": [11.0, 21, 40, 100], "posv": [11.0, 21, 40, 50]}] * 60
    for name in "set00", "set06":
        (tmp_path / "annotations" / name).mkdir(parents=True)
        video = {"nFrame": 60, "objLists": frames, "objLbl": np.array(["person"], object)}
        scipy.io.savemat(
            tmp_path / "annotations" / name / "V000.vbb", {"A": video}, appendmat=False
        )
    (test,), (train,) = (read_dataset(tmp_path, split).clips for split in ("test", "train"))
    assert (test.source.name, list(test.labels), len(train.labels)) == (
        "set06/V000.seq",
        [29, 59],
        15,
    )
    assert (test.labels[29].boxes.tolist(), test.labels[29].visibility.tolist()) == ([BOX], [0.5])


@pytest.mark.parametrize(
    ("place", "frames", "boxes"),
    [
        ("INRIAPerson", 288, 589),
        ("MOT15", 1399, 8066),
        ("ETH-Bahnhof", 999, 7698),
        ("formats/citypersons", 500, 5795),
        ("formats/voc", 1, 1),
        ("formats/yolo", 3, 5),
    ],
)
def test_real_label_files(place, frames, boxes, shared):
    labels = [
        frame
        for clip in read_dataset(shared / "data" / place).clips
        for frame in clip.labels.values()
    ]
    assert (len(labels), sum(len(frame.boxes) for frame in labels)) == (frames, boxes)


def test_real_caltech_results_are_scored_from_labels_alone(shared, plsdet):
    formats, rates = shared / "data/formats", []
    for name in "ACF++", "HOG":
        results = formats / f"caltech_res/{name}_set06_V003.txt"
        status, out, _ = plsdet(
            "evaluate", "--data", formats / "vbb/set06_V003.vbb", "--results", results, "--json"
        )
        assert (status, json.loads(out)["protocol"]) == (0, "caltech-reasonable")
        rates.append(json.loads(out)["log_average_miss_rate"])
    assert rates[0] < rates[1] <= 1


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("gt/gt.txt", "1,1,11,21,40,100,1\n1,1,11,x,40,100,1\n", "line 2: 'x' is not a number"),
        ("gt/gt.txt", "1,1,11,,21,40,100,1\n", "line 1"),
        ("gt/gt.txt", "0,1,11,21,40,100,1\n", "frame from 1"),
        ("gt/gt.txt", "1e12,1,11,21,40,100,1\n", "frame from 1"),
        ("annotations/a.txt", pascal_text([BOX])[:-9], "declares 1 objects"),
        ("a.json", '{"images": []}', "'categories' is missing"),
        ("a.xml", "<annotation><object>", "not valid VOC"),
        ("a.idl", '"a.png": (1, 2, 3);', "line 1"),
        ("a.vbb", "words", "not a .vbb"),
        ("labels/a.txt", "0 10 20 40 100", "shares of the image"),
    ],
)
def test_faults_name_the_file_and_the_cause(name, text, message, tmp_path):
    write_text(tmp_path / name, text)
    with pytest.raises(InputError, match=f"{name}: .*{message}"):
        read_dataset(tmp_path)


@given(
    st.sampled_from(sorted(LAYOUTS)),
    st.integers(0, 400),
    st.integers(0, 9),
    st.text('0-9.,:(<"[{ x\n', max_size=3),
)
def test_a_damaged_file_is_read_or_refused_but_never_crashes(
    tmp_path_factory, layout, at, length, junk
):
    folder = tmp_path_factory.mktemp("damaged")
    write_image(folder / "images/a.png", np.zeros((9, 9, 3), np.uint8))
    for name, text in LAYOUTS[layout][0].items():
        write_text(folder / name, text[: at % len(text)] + junk + text[at % len(text) + length :])
    try:
        assert all(
            frame.boxes.isfinite().all()
            for clip in read_dataset(folder).clips
            for frame in clip.labels.values()
        )
    except InputError as error:
        assert folder.name in str(error)
        assert "object has no" not in str(error)


def test_names_match_by_their_endings():
    index = NameIndex(
        (name, name)
        for name in [
            "r/HOG_set06_V003",
            "r/a/x.mp4",
            "r/a/x.avi",
            "r/b/x.mp4",
            "r/1.jpg",
            "r/cam_1.jpg",
        ]
    )
    assert index.find_prefixed("set06/V003.seq") == "r/HOG_set06_V003"
    assert (index.find("a/x.avi"), index.find("1.png"), index.find("y.mp4")) == (
        "r/a/x.avi",
        "r/1.jpg",
        None,
    )
    with pytest.raises(InputError, match="both"):
        index.find("x.mp4")
