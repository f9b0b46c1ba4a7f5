"""The teacher, with stand-ins for its networks that go by colour: whole people are red, busts green."""

import numpy as np
import pytest
import torch
from PIL import Image
from torch.nn import functional

from plsdet_torch import Detections, InputError
from plsdet_torch.data.labels import read_dataset
from plsdet_torch.training.memory import CPU
from plsdet_torch.training.teacher import (
    TeacherSettings,
    labelling,
    model_labelled,
    unlabelled_images,
)
from plsdet_torch.training.teacher.networks import Describer, Finder
from tests.media import pascal_text, write_image, write_text

ON = TeacherSettings(enabled=True)
WHOLE = [20, 20, 60, 120]
BUST = [100, 20, 140, 120]
FAINT = [160, 20, 200, 120]


def picture():
    """The left 60% of each box is the person."""
    image = np.zeros((150, 220, 3), np.uint8)
    image[20:120, 20:44, 0] = 255
    image[20:120, 100:124, 1] = 255
    return image


class ColourDescriber:
    name = "colours"
    patch = 14
    calls = 0

    def __init__(self, *_):
        pass

    def __call__(self, crops):
        ColourDescriber.calls += 1
        patches = functional.avg_pool2d(crops / 255, 14).permute(0, 2, 3, 1)
        return patches.mean((1, 2)), patches


class FixedFinder:
    name = "fixed"
    copies = 1

    def __init__(self, *_):
        pass

    def __call__(self, pixels):
        tiny = [[5.0 * number, 130, 5 * number + 4, 140] for number in range(self.copies)]
        return Detections(
            torch.tensor([WHOLE, BUST, FAINT, *tiny]),
            torch.tensor([1, 1, 0.5] + [0.9] * self.copies),
        )


@pytest.fixture(autouse=True)
def stand_ins(monkeypatch, tmp_path):
    monkeypatch.setenv("TORCH_HOME", str(tmp_path / "torch"))
    monkeypatch.setattr(labelling, "Describer", ColourDescriber)
    monkeypatch.setattr(labelling, "Finder", FixedFinder)


@pytest.fixture
def voc(tmp_path):
    objects = "".join(
        f"<object><name>person</name><truncated>{flag}</truncated><bndbox><xmin>{left + 1}</xmin>"
        f"<ymin>{top + 1}</ymin><xmax>{right}</xmax><ymax>{bottom}</ymax></bndbox></object>"
        for flag, (left, top, right, bottom) in enumerate([WHOLE, BUST])
    )
    numbers = (picture()[..., :2] // 255 @ np.array([1, 2])).astype(np.uint8)
    numbers[20, [59, 139]] = 1, 2  # So that each mask spans its box.
    (tmp_path / "voc/SegmentationObject").mkdir(parents=True)
    for number in range(4):
        write_image(tmp_path / f"voc/JPEGImages/{number}.png", picture())
        write_text(
            tmp_path / f"voc/Annotations/{number}.xml", f"<annotation>{objects}</annotation>"
        )
        Image.fromarray(numbers).save(tmp_path / f"voc/SegmentationObject/{number}.png")
    return read_dataset(tmp_path / "voc")


@pytest.fixture
def street(tmp_path):
    write_image(tmp_path / "street/a.png", picture())
    return unlabelled_images(tmp_path / "street")


def test_whole_people_count_and_get_outlines_and_the_rest_are_ignored(voc, street):
    photographs, labelled = model_labelled([voc, street], ON, CPU)
    assert photographs.clips[0].labels[0].ignore.tolist() == [False, True]
    labels = labelled.clips[0].labels[0]
    assert labels.boxes[:3].tolist() == [WHOLE, BUST, FAINT]
    assert labels.ignore.tolist() == labels.truncated.tolist() == [False, True, True, True]
    assert (labels.outlines[0, 24] > 128).tolist() == [True] * 12 + [False] * 8


def test_a_set_of_whole_bodies_keeps_its_labels_and_becomes_complete(voc, tmp_path):
    write_image(tmp_path / "inria/pos/a.png", picture())
    write_image(tmp_path / "inria/neg/b.png", 0 * picture())
    write_text(tmp_path / "inria/annotations/a.txt", pascal_text([BUST]))
    _, completed = model_labelled([voc, read_dataset(tmp_path / "inria")], ON, CPU)
    labels = completed.clips[0].labels[0]
    assert labels.boxes[~labels.ignore].tolist() == [BUST, WHOLE]
    assert (
        not completed.backgrounds
        and [clip.weight for clip in completed.clips] == [ON.whole_weight] * 2
    )


def test_nothing_in_a_crowd_is_background(voc, street, monkeypatch):
    monkeypatch.setattr(FixedFinder, "copies", 20)
    labels = model_labelled([voc, street], ON, CPU)[1].clips[0].labels[0]
    assert labels.boxes[labels.ignore & ~labels.truncated][-1].tolist() == [0, 0, 220, 150]


def test_answers_are_kept_for_later_runs(voc, street):
    first = model_labelled([voc, street], ON, CPU)[1].clips[0].labels[0]
    calls = ColourDescriber.calls
    again = model_labelled([voc, street], ON, CPU)[1].clips[0].labels[0]
    assert ColourDescriber.calls == calls > 0
    assert torch.equal(first.outlines, again.outlines)


def test_what_the_teacher_lacks_is_named(street, tmp_path):
    with pytest.raises(InputError, match="PASCAL VOC"):
        model_labelled([street], ON, CPU)
    with pytest.raises(InputError, match="need a recipe with a teacher"):
        model_labelled([street], TeacherSettings(), CPU)
    with pytest.raises(InputError, match="nowhere: holds no images"):
        unlabelled_images(tmp_path / "nowhere")


def test_the_networks_load_from_folders(tmp_path):
    transformers = pytest.importorskip("transformers")
    backbone = transformers.ResNetConfig(
        embedding_size=4,
        hidden_sizes=[4] * 4,
        depths=[1] * 4,
        layer_type="basic",
        out_features=["stage4"],
    )
    sizes = {
        f"{side}coder_{name}": 1
        for side in ("en", "de")
        for name in ("layers", "attention_heads", "ffn_dim")
    }
    detr = transformers.DetrConfig(
        backbone_config=backbone,
        d_model=8,
        num_queries=3,
        id2label={0: "dog", 1: "person"},
        label2id={"dog": 0, "person": 1},
        **sizes,
    )
    model = transformers.DetrForObjectDetection(detr)
    with torch.no_grad():
        model.bbox_predictor.layers[-1].weight.zero_()
        model.bbox_predictor.layers[-1].bias.copy_(torch.tensor([0.25, 0.5, 0.1, 0.8]).logit())
    model.save_pretrained(tmp_path / "detr")
    found = Finder(str(tmp_path / "detr"), CPU)(torch.zeros(3, 100, 200, dtype=torch.uint8))
    torch.testing.assert_close(found.boxes, torch.tensor([[40.0, 10, 60, 90]] * 3))

    dino = transformers.Dinov2Config(
        hidden_size=8, num_hidden_layers=1, num_attention_heads=1, patch_size=14
    )
    transformers.Dinov2Model(dino).save_pretrained(tmp_path / "dino")
    overall, patches = Describer(str(tmp_path / "dino"), CPU)(torch.zeros(2, 3, 42, 28).byte())
    assert overall.shape == (2, 8) and patches.shape == (2, 3, 2, 8)
    with pytest.raises(InputError, match="cannot load the teacher"):
        Describer(str(tmp_path), CPU)(torch.zeros(1, 3, 14, 14).byte())
