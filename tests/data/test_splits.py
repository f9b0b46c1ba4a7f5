"""Which images and frames a data set gives for training and for scoring."""

import pytest

from plsdet_torch import InputError
from plsdet_torch.data.labels import read_dataset
from tests.labelled import LEFT, coco, mot_rows, voc, write_files, yolo_row

ROW = yolo_row(0, LEFT)
BBGT = "% bbGt version=3\nperson 11 21 40 100 0 0 0 0 0 0 0"


def yolo(*stems):
    """From paths such as `images/train/a`."""
    images = {f"{stem}.png": 0 for stem in stems}
    return images | {f"{stem.replace('images', 'labels')}.txt": ROW for stem in stems}


def person(name):
    return coco({1: "person"}, (1, LEFT), name=name)


def stems(place, split="test", **options):
    return [clip.source.path.stem for clip in read_dataset(place, split, **options).clips]


def notes(place, split="test"):
    return "\n".join(read_dataset(place, split).notes)


# In each, `a` is for training and `b` is held out.
SETS = {
    "named folders": yolo("images/day/a", "images/night/b")
    | {"data.yaml": "train: images/day\nval: [images/night]\ntest:\nnames: [person]"},
    "lists": yolo("images/a", "images/b")
    | {
        "data.yaml": "train: x.txt\nval: y.txt",
        "x.txt": "./images/a.png",
        "y.txt": "images\\b.png",
    },
    "another machine's paths": yolo("train/images/a", "valid/images/b")
    | {
        "data.yaml": "path: /gone\ntrain: ../train/images\nval: /c/valid/images\ntest: ../test/images"
    },
    "unlabelled test images": yolo("images/train/a", "images/val/b")
    | {
        "images/test/c.png": 0,
        "data.yaml": "train: images/train\nval: images/val\ntest: images/test",
    },
    "years": yolo("images/train2017/a", "images/val2017/b"),
    "capitals": yolo("images/Train/a", "images/Validation/b"),
    "darknet": yolo("obj/a", "obj/b")
    | {"train.txt": "data/obj/a.png", "test.txt": "data/obj/b.png"},
    "voc": {"Annotations/a.xml": voc(), "Annotations/b.xml": voc()}
    | {"ImageSets/Main/trainval.txt": "a\nb\n", "ImageSets/Main/val.txt": "b\n"},
    "voc with the class train": {"Annotations/a.xml": voc(), "Annotations/b.xml": voc()}
    | {"ImageSets/Main/train.txt": "a\n", "ImageSets/Main/val.txt": "b\n"}
    | {"ImageSets/Main/train_val.txt": "b -1\n", "ImageSets/Main/train_train.txt": "a  1\n"},
    "coco": {"annotations/instances_train.json": person("a.png")}
    | {"annotations/instances_val.json": person("b.png"), "annotations/captions_val.json": {}},
    "folders": {"Training/a.xml": voc(), "Validation/b.xml": voc()},
    "mot": {"train/a/gt/gt.txt": mot_rows([1]), "val/b/gt/gt.txt": mot_rows([1]), "test/c/x": ""},
}


@pytest.mark.parametrize("kind", SETS)
def test_the_data_set_says_what_its_splits_are(kind, tmp_path):
    write_files(tmp_path, SETS[kind])
    for place in tmp_path, *tmp_path.glob("data.yaml"):
        assert (stems(place, "train"), stems(place)) == (["a"], ["b"])
    assert stems(tmp_path, "all") in (["a", "b"], ["b", "a"])


def test_what_is_held_out_is_never_trained_on(tmp_path):
    files = yolo(
        "train/images/a", "train/images/b", "train/images/c", "val/images/b", "val/images/c"
    )
    write_files(tmp_path, files | {"train/images/b.png": 99, "val/images/b.png": 99})
    assert stems(tmp_path, "train") == ["a", "c"]  # The two of `c` are different pictures.
    assert "held out too: b.png" in notes(tmp_path, "train")


def test_a_set_that_tests_on_its_training_images_says_so(tmp_path):
    write_files(tmp_path, yolo("images/a") | {"data.yaml": "train: images\nval: images"})
    assert stems(tmp_path, "train") == stems(tmp_path) == ["a"]
    assert "repeats all" in notes(tmp_path, "train")
    assert "in the training split too" in notes(tmp_path)


@pytest.mark.parametrize(
    "files",
    [{"annotations/set06_V000_I00029.txt": BBGT}, {"test/a.xml": voc()}, yolo("images/val/a")],
)
def test_a_test_split_is_trained_on_only_when_asked(files, tmp_path):
    write_files(tmp_path, files)
    with pytest.raises(InputError, match=r"no train split.*pass --split"):
        read_dataset(tmp_path, "train")
    assert len(stems(tmp_path, "test")) == 1


def test_a_declared_split_that_is_missing_is_not_replaced_by_another(tmp_path):
    write_files(
        tmp_path, yolo("images/train/a") | {"data.yaml": "train: images/train\nval: images/v"}
    )
    with pytest.raises(InputError, match="val split, images/v, is not there"):
        read_dataset(tmp_path)


def test_entries_with_no_file_are_listed(tmp_path):
    write_files(tmp_path / "voc", {"a.xml": voc(), "ImageSets/Main/val.txt": "a\ngone\n"})
    lists = {"val.txt": "# Held out\nimages/a.png\n#2.png\nimages/gone.png\n"}
    write_files(tmp_path / "yolo", yolo("images/a", "images/#2") | lists)
    assert (stems(tmp_path / "voc"), stems(tmp_path / "yolo")) == (["a"], ["a", "#2"])
    assert "no file are left out (1): gone" in notes(tmp_path / "voc")
    assert "no file are left out (1): images/gone.png" in notes(tmp_path / "yolo")


def test_subsets_may_reuse_their_frames_names(tmp_path):
    files = {f"annotations/instances_{name}.json": person("0.png") for name in ("train", "val")}
    write_files(tmp_path, files | {"images/train/0.png": 0, "images/val/0.png": 0})
    for split in "train", "val":
        (clip,) = read_dataset(tmp_path, split).clips
        assert clip.source.path == tmp_path / "images" / split / "0.png"


def test_a_path_into_a_tools_storage_means_the_one_file_of_that_name(tmp_path):
    write_files(tmp_path, {"result.json": person("../../media/upload/4/a.png"), "images/a.png": 0})
    assert read_dataset(tmp_path).clips[0].source.path == tmp_path / "images/a.png"
    write_files(tmp_path, {"other/a.png": 0})
    with pytest.raises(InputError, match="both"):
        read_dataset(tmp_path)


def test_an_image_may_be_named_as_a_split_or_a_list_is(tmp_path):
    names = ["readme", "test", "train0001", "train2017"]
    write_files(tmp_path, yolo(*(f"images/{name}" for name in names)))
    clips = read_dataset(tmp_path).clips
    assert [len(clip.labels[0].boxes) for clip in clips] == [1] * 4


def test_an_orphan_labels_no_other_image(tmp_path):
    write_files(tmp_path, yolo("images/cam_7") | {"images/x_9.png": 0, "labels/9.txt": ROW})
    assert stems(tmp_path) == ["cam_7"]
    assert "no image are left out (1): 9.txt" in notes(tmp_path)
    write_files(tmp_path / "voc", {"9.xml": voc(), "x_9.png": 0})
    assert stems(tmp_path / "voc") == ["9"]


def test_images_with_no_label_file_are_background_only_while_they_are_few(tmp_path):
    write_files(tmp_path, yolo("images/a", "images/b", "images/c") | {"images/d.png": 0})
    assert stems(tmp_path) == list("abcd")
    assert stems(tmp_path, unlisted="skip") == stems(tmp_path, "train") == list("abc")
    write_files(tmp_path, {"images/e.png": 0})
    assert stems(tmp_path) == list("abc")
    assert "left out (2): d.png, e.png" in notes(tmp_path)
    assert stems(tmp_path, unlisted="empty") == list("abcde")


def one(frames, person=1):
    return "".join(f"{frame},{person},11,21,40,100,1\n" for frame in frames)


@pytest.mark.parametrize(
    ("rows", "length", "scored", "trained"),
    [
        (mot_rows([1, 6, 11, 16]), 20, [1, 6, 11, 16], None),
        (one([2]) + one([9], 2) + one([11], 3), 20, [2, 9, 11], None),
        (mot_rows([1, 2, 3]), 20, [1, 2, 3], None),
        (one([1, 2, 3, 7, 8]), 8, [1, 2, 3, 7, 8], None),
        (one([2, 3, 4]) + one([7, 8], 2), 9, range(1, 10), range(2, 9)),
        (one([1]) + one([50_000], 2), 50_000, None, None),
    ],
    ids=["every 5th", "picked", "the start", "a break", "an empty street", "two rows"],
)
def test_a_frame_that_nobody_labelled_is_not_empty(rows, length, scored, trained, tmp_path):
    write_files(tmp_path, {"gt/gt.txt": rows, "seqinfo.ini": f"[Sequence]\nseqLength={length}"})

    def frames(split, **options):
        return [number + 1 for number in read_dataset(tmp_path, split, **options).clips[0].labels]

    assert frames("test") == list(scored or [1, length])
    assert frames("train") == list(trained or scored or [1, length])
    assert "--unlisted" in notes(tmp_path)
    assert frames("train", unlisted="empty") == list(range(1, length + 1))


@pytest.mark.parametrize("layout", ["voc", "mot", "yolo"])
def test_lists_beside_the_labels_divide_any_layout(layout, tmp_path):
    files = {"train.txt": "a", "autosplit_val.txt": "b"}
    for name in "ab":
        if layout == "mot":
            files[f"{name}/gt/gt.txt"] = mot_rows([1], 1)
        elif layout == "voc":
            files |= {f"JPEGImages/{name}.png": 0, f"Annotations/{name}.xml": voc(("person", LEFT))}
        else:
            files |= yolo(f"images/{name}")
    write_files(tmp_path, files)
    for split, name in ("train", "a"), ("test", "b"):
        assert [clip.source.path.stem for clip in read_dataset(tmp_path, split).clips] == [name]


def test_a_held_out_image_is_not_trained_on_under_another_name(tmp_path):
    copies = {"images/train/a.png": 77, "images/val/c.png": 77}
    write_files(tmp_path, yolo("images/train/a", "images/train/b", "images/val/c") | copies)
    assert [clip.source.path.stem for clip in read_dataset(tmp_path, "train").clips] == ["b"]
    assert "in the training split too: val/c.png" in read_dataset(tmp_path).notes[0]
