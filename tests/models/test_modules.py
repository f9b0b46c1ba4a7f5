"""Models, and the detectors that hold them, behave as any `nn.Module` does."""

import copy
import math
from dataclasses import replace

import pytest
import torch

import plsdet_torch as plsdet
from plsdet_torch.boxes import with_aspect
from plsdet_torch.models import Limits, VerifiedModel
from plsdet_torch.models.network import ConvNet, Layers
from plsdet_torch.pixels import as_tensor
from tests.media import assert_same, matched, street

KINDS = pytest.mark.parametrize("name", ["default", "ldcf", "pls"])


def load(name, **limits):
    return plsdet.load(name, device="cpu", min_height=70, **limits)


@KINDS
def test_forward_takes_a_batch_and_gives_padded_boxes(name):
    detector = load(name)
    image = as_tensor(street())
    boxes, scores = detector.model(torch.stack([image * 0, image]), detector.limits)
    used = scores > -math.inf
    assert boxes.shape == (2, scores.shape[1], 4)
    assert not used[0].any()
    found = plsdet.Detections(boxes[used], scores[used])
    assert matched(found, detector(image), 0.99) == matched(detector(image), found, 0.99) == 1


def test_loading_another_models_state_gives_its_boxes_and_threshold():
    detector, other = load("ldcf"), load("dwspls")
    detector.model.settings = other.settings
    before = detector.threshold
    detector.load_state_dict(other.state_dict())
    assert detector.threshold == other.threshold != before
    assert_same(detector(street()), other(street()), 0)


@pytest.mark.parametrize(
    ("name", "key"),
    [
        ("default", "model.judge.network.features.0.linear.weight"),
        ("default", "model.sifter.network.hidden.norm.running_var"),
        ("default", "model.proposer.default_threshold"),
        ("ldcf", "model.features.filters"),
        ("ldcf", "model.features.exponents"),
        ("pls", "model.first.row_scales"),
        ("pls", "model.first.thresholds"),
        ("pls", "model.second.directions"),
    ],
)
def test_a_loaded_tensor_takes_effect_as_it_would_from_a_file(name, key, tmp_path):
    detector = load(name, threshold=-math.inf)
    untouched = copy.deepcopy(detector)
    before = detector(street())
    state = detector.state_dict()
    changed = state[key] + 30 if "threshold" in key else state[key] * 1.25
    detector.load_state_dict(state | {key: changed})
    after = detector(street())
    assert after.scores.tolist() != before.scores.tolist()
    plsdet.save(detector, tmp_path / "changed")
    assert_same(load(tmp_path / "changed", threshold=-math.inf)(street()), after, 0)
    assert_same(untouched(street()), before, 0)


def test_folded_batch_norm_gives_the_layers_outputs_also_after_a_change_in_place():
    network = load("default").model.sifter.network
    planes = torch.rand(5, 10, *(side // 4 for side in load("default").settings.sifter.size))
    outputs = []
    for tensor in (
        network.head.bias,
        network.hidden.norm.weight,
        network.features[0].norm.running_var,
    ):
        with torch.no_grad():
            tensor.mul_(1.5)
            outputs.append(network(planes))
        with torch.inference_mode():
            torch.testing.assert_close(network(planes), outputs[-1], atol=1e-4, rtol=1e-4)
    assert not torch.allclose(*outputs[1:], atol=1e-2)


@KINDS
@pytest.mark.parametrize("dtype", [torch.float64, torch.float16])
def test_other_types_find_the_same_people(name, dtype, tmp_path):
    expected = load(name)(street())
    detector = load(name).to(dtype)
    assert matched(detector(street()), expected[:2], 0.7) == 1
    plsdet.save(detector, tmp_path / "converted")
    assert matched(load(tmp_path / "converted")(street()), expected[:2], 0.7) == 1


def test_training_mode_updates_the_statistics_and_gradients_reach_the_networks():
    detector = load("default")
    assert not any(module.training for module in detector.modules())
    assert not detector(street()).scores.requires_grad
    statistics = detector.model.judge.network.hidden.norm.running_mean
    before = statistics.clone()
    images = as_tensor(street())[None]
    detector.model(images)
    assert torch.equal(statistics, before)
    found = detector.train().model(images, Limits(50))
    assert not torch.equal(statistics, before)
    found.scores[found.valid].sum().backward()
    assert all(parameter.grad.any() for parameter in detector.parameters())


def test_loading_draws_no_random_numbers():
    before = torch.get_rng_state()
    load("default")
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.parametrize(
    "change",
    [
        {"sifter_weight": 0},
        {"judge_weight": 0},
        {"vote_weight": 0},
        {"mirror_judge": False},
        {"edge_margin": 9},
        {"height_tolerance": 1},
    ],
    ids=lambda change: next(iter(change)),
)
def test_the_scoring_constants_are_read_from_the_file(change, tmp_path):
    model = load("default").model
    settings = replace(model.settings, scoring=replace(model.settings.scoring, **change))
    changed = VerifiedModel.from_state_dict(settings, model.state_dict())
    plsdet.save(plsdet.Detector(changed), tmp_path / "changed")
    before, after = (
        load(name, threshold=-math.inf).configure(min_height=85)(street())
        for name in ("default", tmp_path / "changed")
    )
    assert after.scores.tolist() != before.scores.tolist()


@pytest.mark.parametrize("stage", ["sifter", "judge"])
def test_verifying_moves_a_box_back_onto_its_person(stage):
    detector = load("default")
    person = detector(street()).boxes[0]
    beside = person + torch.tensor([8.0, 5, 8, 5])
    grass = torch.tensor([5.0, 120, 30, 181])
    verdict = detector.verify(as_tensor(street())[None], torch.stack([beside, grass])[None], stage)
    if stage == "sifter":  # It gives no widths.
        person = with_aspect(person, detector.settings.crop.aspect)
    torch.testing.assert_close(verdict.boxes[0, 0], person, atol=4, rtol=0)
    assert verdict.objectness[0, 0] > 0 > verdict.objectness[0, 1]


@pytest.mark.parametrize("size", [(1, 1), (5, 8), (9, 3)])
def test_a_network_fits_planes_of_any_size(size):
    planes = torch.randn(50, 3, *size) * 5 + 9
    network = ConvNet((3, *size), Layers((6, 6, 6), (2, 1, 2), 8), 2)
    network.standardise(planes)
    assert ((planes - network.mean) * network.inverse_std).std() == pytest.approx(1, abs=0.02)
    assert network(planes).shape == (50, 2)


@pytest.mark.parametrize("shape", [{"widths": (8,)}, {"strides": (1, 2, 3, 1)}, {"hidden": 10**6}])
def test_impossible_layers_are_refused(shape):
    with pytest.raises(ValueError, match="must"):
        Layers(**shape)
