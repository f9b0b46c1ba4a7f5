"""Which boxes are people, in every layout."""

import pytest

from plsdet_torch import InputError
from plsdet_torch.data.labels import read_dataset
from tests.labelled import (
    HEIGHT,
    LEFT,
    RIGHT,
    WIDTH,
    boxes_of,
    coco,
    mot_row,
    mot_rows,
    score,
    voc,
    write_files,
    yolo_row,
)


def layouts(first, second):
    """In each, LEFT has the second class and RIGHT the first."""
    yolo = yolo_row(1, LEFT) + yolo_row(0, RIGHT)
    bbgt = f"{second} 11 21 40 100 0 0 0 0 0 0 0\n{first} 111 21 40 100 0 0 0 0 0 0 0"
    return {
        "voc": {"a.xml": voc((second, LEFT), (first, RIGHT))},
        "coco": {"a.json": coco({0: first, 1: second}, ("1", LEFT), (0.0, RIGHT))},
        "yolo": {
            "images/a.png": 0,
            "labels/a.txt": yolo,
            "data.yaml": f"names: [{first}, {second}]",
        },
        "cvat's yolo": {
            "obj_train_data/a.png": 0,
            "obj_train_data/a.txt": yolo,
            "obj.names": f"{first}\n{second}\n",
            "obj.data": "classes = 2\ntrain = data/train.txt\nnames = data/obj.names\n",
            "train.txt": "data/obj_train_data/a.png\n",
        },
        "cvat's mot": {
            "gt/gt.txt": mot_row(1, 1, LEFT, 1, 2, 1) + mot_row(1, 2, RIGHT, 1, 1, 1),
            "gt/labels.txt": f"{first}\n{second}\n",
        },
        "bbgt": {"annotations/a.txt": f"% bbGt version=3\n{bbgt}"},
    }


@pytest.mark.parametrize("layout", layouts("", ""))
class TestEveryLayout:
    def test_its_own_class_list_says_who_is_a_person(self, layout, tmp_path):
        write_files(tmp_path, layouts("car", "Person")[layout])
        assert boxes_of(tmp_path) == ([LEFT], [])
        assert any("background" in note and "car" in note for note in read_dataset(tmp_path).notes)

    @pytest.mark.parametrize("name", ["DontCare", "Person_sitting"])
    def test_lookalikes_are_ignored(self, layout, name, tmp_path):
        assert boxes_of(write_files(tmp_path, layouts(name, "Pedestrian")[layout])) == (
            [LEFT],
            [RIGHT],
        )

    @pytest.mark.parametrize("name", ["people", "persona", "Pedestrians"])
    def test_another_name_is_refused_until_it_is_given(self, layout, name, tmp_path):
        write_files(tmp_path, layouts("car", name)[layout])
        with pytest.raises(InputError, match=f"classes are: .*{name}.*--classes"):
            read_dataset(tmp_path)
        assert boxes_of(tmp_path, classes=[name.upper()]) == ([LEFT], [])

    def test_people_who_were_not_asked_for_are_no_background(self, layout, tmp_path):
        write_files(tmp_path, layouts("person", "child")[layout])
        assert boxes_of(tmp_path, classes=["child"]) == ([LEFT], [RIGHT])


def test_a_subfolder_has_the_classes_of_its_data_set(tmp_path):
    write_files(tmp_path, layouts("car", "person")["cvat's yolo"])
    assert boxes_of(tmp_path / "obj_train_data") == ([LEFT], [])


def test_a_broken_yaml_file_matters_only_if_it_may_name_the_classes(tmp_path):
    files = {"set/images/a.png": 0, "set/labels/a.txt": yolo_row(0, LEFT)}
    write_files(tmp_path, files | {"other.yaml": "a: [", "set/jobs.yml": "a: 1\n---\nb: 2"})
    assert boxes_of(tmp_path / "set") == ([LEFT], [])
    write_files(tmp_path, {"set/mine.yaml": "names: [car, person"})
    with pytest.raises(InputError, match=r"mine\.yaml: not valid YAML"):
        read_dataset(tmp_path / "set")


def test_mot_classes_without_a_list(tmp_path):
    assert boxes_of(write_files(tmp_path, {"gt/gt.txt": mot_rows([1], 1, 0, 1)}))[0] == [
        LEFT,
        RIGHT,
    ]
    write_files(
        tmp_path, {"gt/gt.txt": mot_row(1, 1, LEFT, 1, 0, 1) + mot_row(1, 2, RIGHT, 1, 1, 1)}
    )
    with pytest.raises(InputError, match="classes are: 0, 1"):
        read_dataset(tmp_path)
    assert boxes_of(tmp_path, classes=[0]) == ([LEFT], [])


@pytest.mark.parametrize(
    ("name", "kind", "ap"), [("MOT20-01", 6, 1), ("MOT17-02", 6, 0.5), ("MOT20-01", 13, 0.5)]
)
def test_the_benchmarks_excuse_what_their_scorer_does(name, kind, ap, tmp_path, plsdet):
    truth = mot_row(1, 1, LEFT, 0, kind, 1) + mot_row(1, 2, RIGHT, 1, 1, 1)
    write_files(tmp_path, {f"{name}/gt/gt.txt": truth, f"out/{name}.txt": mot_rows([1], 0.9)})
    assert score(plsdet, tmp_path / name, tmp_path / "out")["ap50"] == ap
    if kind == 13:
        assert boxes_of(tmp_path / name, "train") == ([RIGHT], [LEFT])


@pytest.mark.parametrize(
    ("word", "ignored"), [("true", 1), ("True", 1), (" 1 ", 1), ("false", 0), ("", 0)]
)
def test_flags_mean_what_they_say(word, ignored, tmp_path):
    labels = coco({1: "person"}, (1, LEFT))
    labels["annotations"][0]["iscrowd"] = word
    difficult = voc(("person", LEFT), more=f"<difficult>{word}</difficult>")
    write_files(tmp_path, {"voc/a.xml": difficult, "coco/a.json": labels})
    assert boxes_of(tmp_path / "voc")[ignored] == boxes_of(tmp_path / "coco")[ignored] == [LEFT]


OUTLINE = f"0 {10 / WIDTH} {20 / HEIGHT} {50 / WIDTH} 0.5 0.2 {120 / HEIGHT} 0.1 0.3"


@pytest.mark.parametrize(
    ("rows", "description"),
    [
        (yolo_row(0, LEFT, 7) + yolo_row(0, LEFT), ""),
        (yolo_row(0, LEFT, 0.9, 7) * 2, ""),
        (yolo_row(0, LEFT, *[0.1, 0.5, 2] * 17) * 2, ""),
        (yolo_row(0, LEFT, *[0.1, 0.5, 2, 0, 0, 0]) * 2, ""),
        (yolo_row(0, LEFT, *[0.1, 0.5] * 17) * 2, ""),
        (yolo_row(0, LEFT, *[0.9, 0.9] * 2) * 2, "kpt_shape: [2, 2]"),
        (f"{OUTLINE}\n{OUTLINE} 0.1 0.2 7\n", ""),
        (yolo_row(0, LEFT).replace("\n", ",\n") + yolo_row(0, LEFT).replace(".", ","), ""),
        ("class,x1,y1,x2,y2\n" + "0,0.05,0.125,0.25,0.75\n" * 2, ""),
    ],
    ids=["ids", "scores", "pose", "short", "bare", "declared", "outlines", "commas", "header"],
)
def test_yolo_rows_of_every_kind_give_their_boxes(rows, description, tmp_path):
    files = {
        "images/a.png": 0,
        "labels/a.txt": rows,
        "data.yaml": f"names: [person]\n{description}",
    }
    assert boxes_of(write_files(tmp_path, files)) == ([LEFT, LEFT], [])


def test_whoever_has_a_visible_box_is_occluded(tmp_path, plsdet):
    rows = "person 100 100 41 100 1 100 100 41 100 0 0\nperson 300 100 41 100 0 0 0 0 0 0 0"
    files = {
        "labels/annotations/set06_V000_I00029.txt": f"% bbGt version=3\n{rows}",
        "found.txt": "1,300,100,41,100,0.9",
    }
    write_files(tmp_path, files)
    for protocol, recall in ("caltech-near", 1), ("caltech-partial", 0):
        figures = score(plsdet, tmp_path / "labels", tmp_path / "found.txt", "--protocol", protocol)
        assert (figures["people"], figures["ap50"]) == (1, recall)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.json", [], "expected an object"),
        ("a.json", coco({1: "person"}) | {"images": None}, "'images' must be a list"),
        ("a.json", coco({1: "person"}, (2, LEFT)), "no category has the id 2"),
        ("a.json", coco({1: "person"}, name=None), "has no file_name"),
        ("a.json", coco({1: "person"}, (1, [0, 0, 9, 1e39])), "past the limit"),
        ("a.json", coco({1: "person"}, *[(1, LEFT)] * 10_001), "past the limit"),
        (
            "a.json",
            coco({1: "person"}, width=HEIGHT, height=WIDTH),
            "160×200, but upright .* 200×160",
        ),
        (
            "a.xml",
            "<annotation><size><width>9</width><height>9</height></size></annotation>",
            "9×9",
        ),
        (
            "a.xml",
            "<annotation><object><name>person</name></object></annotation>",
            "<xmin> must be",
        ),
        ("a.xml", voc(("person", [0, 0, 9, 1e39])), "past the limit"),
        ("a.txt", "0 0.5 0.5 -0.1 0.1", "negative width"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 40 else "",
)
def test_refusals_are_in_the_users_terms(name, content, message, tmp_path):
    with pytest.raises(InputError, match=f"{name}: .*{message}"):
        read_dataset(write_files(tmp_path, {"a.png": 0, name: content}))
