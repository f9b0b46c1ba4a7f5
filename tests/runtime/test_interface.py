import copy
import math
from functools import cache
from itertools import islice, repeat

import numpy as np
import pytest
import torch
from PIL import Image

import plsdet_torch as plsdet
from plsdet_torch.backend.dispatch import forcing
from plsdet_torch.boxes import box_iou
from plsdet_torch.data.labels import read_dataset
from plsdet_torch.evaluation import PROTOCOLS, detect_labelled, evaluate
from plsdet_torch.runtime.loading import shipped_models
from plsdet_torch.training.recipe_files import load_recipe, shipped_recipes
from tests.media import assert_same, matched, street

MODELS = pytest.mark.parametrize("name", ["default", "acf", "ldcf", "dwspls", "pls"])
# The PETS09 labels of the clip's first frame, for two people who stand clear of others.
PEOPLE = plsdet.Detections(
    torch.tensor([[686.0, 214, 726, 305], [377, 180, 403, 259]]), torch.ones(2)
)


@cache
def default():
    return plsdet.load(device="cpu")


@MODELS
def test_boxes_sit_on_the_people(name, clip, device):
    found = plsdet.load(name, device=device)(clip[0])
    assert found.boxes.device.type == device.type
    assert matched(found, PEOPLE, 0.5) == 1
    assert len(found) < 12
    assert found.scores.tolist() == sorted(found.scores.tolist(), reverse=True)


def test_every_shipped_model_has_its_recipe():
    assert set(shipped_models()) <= set(shipped_recipes())
    for name in shipped_models():
        recipe = "default-full" if name == "default" else name
        assert plsdet.load(name).settings == load_recipe(recipe).detector


@MODELS
def test_the_torch_backends_find_the_same_boxes(name):
    detector = plsdet.load(name, device="cpu", min_height=70)
    with forcing("torch"):
        plain = detector(street())
    assert matched(plain, detector(street()), 0.9) == 1


def test_every_form_of_image_gives_the_same_boxes():
    array, expected = street(), default()(street())
    tensor = torch.from_numpy(array).permute(2, 0, 1)
    assert len(expected)
    for image in (
        tensor,
        tensor.contiguous(),
        Image.fromarray(array),
        array[..., ::-1].copy()[..., ::-1],
    ):
        assert_same(default()(image), expected)
    for batch in torch.stack([tensor, tensor]), np.stack([array, array]), [array[:100], tensor]:
        assert_same(default()(batch)[1], expected)
    assert default()(tensor[None][:0]) == []


@pytest.mark.parametrize(
    "image", [torch.zeros(3, 99, 99), torch.zeros(99, 99, 3).byte(), np.zeros((99, 99), np.uint8)]
)
def test_a_wrong_image_is_named_by_its_shape(image):
    with pytest.raises(ValueError, match=r"got .*99, 99"):
        default()(image)


@MODELS
@pytest.mark.parametrize("size", [(1, 1), (127, 400), (400, 60), (0, 0)])
def test_an_image_smaller_than_the_window_has_no_boxes(name, size):
    found = plsdet.load(name, min_height=100, threshold=-math.inf)(
        torch.randint(256, (3, *size), dtype=torch.uint8)
    )
    assert (found.boxes.shape, found.scores.shape) == ((0, 4), (0,))


@MODELS
def test_the_threshold_only_filters_and_heights_bound_the_search(name, clip):
    detector = plsdet.load(name, device="cpu", min_height=70, threshold=-math.inf)
    everything = detector(clip[0])
    middle = float(everything.scores[2])
    assert_same(
        detector.configure(threshold=middle)(clip[0]), everything[everything.scores >= middle]
    )
    heights = (
        detector.configure(min_height=80, max_height=90, threshold=-math.inf)(clip[0])
        .boxes.unflatten(1, (2, 2))
        .diff(dim=1)[:, 0, 1]
    )
    assert 60 < heights.min() <= heights.max() < 120


@pytest.mark.parametrize("hidden", ["side", "legs"])
def test_a_person_of_whom_the_edge_hides_three_tenths_keeps_a_whole_box(hidden, clip):
    person = PEOPLE.boxes[1]
    left, top, right, bottom = person.tolist()
    first = round(left + 0.3 * (right - left)) if hidden == "side" else 0
    last = round(bottom - 0.3 * (bottom - top)) if hidden == "legs" else None
    found = default()(clip[0][:, :last, first:])
    overlaps = box_iou(person[None] - torch.tensor([first, 0, first, 0]), found.boxes)[0]
    assert found.scores[overlaps > 0.6].item() > 0.5


def test_boxes_are_as_wide_as_their_people(clip):
    sizes = torch.cat([found.boxes[:, 2:] - found.boxes[:, :2] for found in default()(clip[:12])])
    aspects = sizes[:, 0] / sizes[:, 1]
    assert 0.2 < aspects.min() < 0.35 < 0.45 < aspects.max() < 0.8


def test_tall_people_are_found_in_place_through_the_reduced_image(clip):
    large = clip[0].repeat_interleave(3, 1).repeat_interleave(3, 2)[:, :-1, :-2]
    found, expected = plsdet.load(device="cpu", min_height=150)(large), default()(clip[0])
    assert (
        matched(
            plsdet.Detections(found.boxes / 3, found.scores), expected[expected.scores > 0.9], 0.85
        )
        == 1
    )


def test_default_scores_are_probabilities(clip):
    scores = plsdet.load(threshold=-math.inf)(clip[0]).scores
    assert 0 <= scores.min() < 0.5 < scores.max() <= 1


@pytest.mark.parametrize("batch_size", [1, 3])
def test_a_stream_is_lazy_and_safe_from_a_reused_buffer(clip, batch_size):
    buffer, pulled = clip[0].clone(), []

    def camera():
        for frame in clip:
            pulled.append(1)
            yield buffer.copy_(frame)

    stream = default().stream(camera(), batch_size=batch_size)
    assert not pulled
    for found, frame in zip(islice(stream, 3), clip, strict=False):
        assert_same(found, default()(frame))
    assert len(pulled) == 3


@MODELS
def test_threads_and_copies_change_nothing(name, clip):
    detector = plsdet.load(name, device="cpu", min_height=80)
    torch.set_num_threads(1)
    expected = detector(clip[0])
    torch.set_num_threads(2)
    for found in copy.deepcopy(detector)(clip[0]), detector(clip[:2])[0]:
        assert found.boxes.equal(expected.boxes) and found.scores.equal(expected.scores)


def test_searching_in_tiles_finds_the_same_people(clip, monkeypatch):
    image = torch.cat(clip[:2], 2)
    expected = default()(image)
    monkeypatch.setattr(type(default().model), "max_pixels", 400_000)
    found = default()(image)
    assert matched(found, expected[expected.scores > 0.9], 0.7) == 1
    assert len(found) <= len(expected) + 2


def test_wrong_limits_are_refused(clip):
    with pytest.raises(plsdet.InputError, match="min_height"):
        plsdet.load(min_height=100, max_height=50)
    with pytest.raises(plsdet.InputError, match="megapixels"):
        plsdet.load(min_height=1)(clip[0])
    with pytest.raises(plsdet.InputError, match="gates"):
        default().stream(repeat(clip[0]), online="2reg")


@pytest.mark.parametrize(
    ("name", "limit"), [("acf", 0.168), ("ldcf", 0.127), ("dwspls", 0.132), ("default", 0.095)]
)
def test_inria_miss_rates_are_no_worse_than_documented(name, limit, shared):
    frames = detect_labelled(
        plsdet.load(name, min_height=100, threshold=-math.inf),
        read_dataset(shared / "data/INRIAPerson").clips,
    )
    assert evaluate(frames, PROTOCOLS["inria"]).log_average_miss_rate <= limit
