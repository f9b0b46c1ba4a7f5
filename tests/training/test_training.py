import json
import math

import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from plsdet_torch import InputError, load, save
from plsdet_torch.boxes import box_iou, to_xywh, with_aspect
from plsdet_torch.data.labels import Labels, read_dataset
from plsdet_torch.evaluation import PROTOCOLS, detect_labelled, evaluate
from plsdet_torch.training import load_recipe, train
from plsdet_torch.training.calibration import Calibration
from plsdet_torch.training.channel import ChannelTrainer
from plsdet_torch.training.negatives import _clear_of_people, _misplaced
from plsdet_torch.training.pool import Pool
from plsdet_torch.training.split import split
from plsdet_torch.training.verified import VerifiedTrainer
from tests.media import matched, pascal_text, toy_scene, write_text, write_toy_inria, write_video

SMALL = "--validation_share 0.3 --negatives.per_round 150 --negatives.pool 400 --negatives.min_height 90"
TREES = f"{SMALL} --rounds [8,48] --boosting.learning_rate 0.5 --negatives.misplaced 20 --positives.jitter 0"
NETWORK = "--proposer.rounds [8,32] --proposer.negatives.per_round 300 --proposer.positives.random_views 6 --validation_share 0.3 --rounds 2 --sampling.views 12 --sampling.proposals 500 --sampling.min_height 80 --fitting.passes 2 --fitting.batch 32"
QUICK = {
    "acf": TREES,
    "ldcf": TREES,
    "dwspls": TREES,
    "dwspls-caltech": TREES,
    "pls": f"{SMALL} --rounds 2 --components 3 --detector.min_height 90",
    "default": NETWORK,
    "finetune": NETWORK,
}


@pytest.fixture(scope="module")
def toy(tmp_path_factory):
    folder = tmp_path_factory.mktemp("toy")
    write_toy_inria(folder / "Train")
    write_toy_inria(folder / "Test", images=6, backgrounds=0, seed=1)
    return folder


def recipe(name="acf", *more):
    return load_recipe(name, [*QUICK[name].split(), *more])


def recall(model, data):
    frames = detect_labelled(
        load(model, device="cpu", min_height=90, threshold=-math.inf), read_dataset(data).clips
    )
    return evaluate(frames, PROTOCOLS["inria"]).recall_at(1)


@pytest.mark.parametrize("name", QUICK)
def test_every_recipe_learns_generated_people(name, toy, tmp_path, plsdet, device):
    status, _, errors = plsdet(
        "train",
        "--config",
        name,
        "--data",
        toy,
        "--out",
        tmp_path,
        "--device",
        device,
        *QUICK[name].split(),
    )
    assert status == 0, errors
    assert recall(tmp_path / "model.safetensors", toy) >= 0.75
    assert load_recipe(tmp_path / "recipe.yaml") == recipe(name)
    assert json.loads((tmp_path / "metrics.json").read_text())["validation"]["people"] >= 20
    tags = EventAccumulator(str(tmp_path)).Reload().Tags()
    logged = " ".join(tags["scalars"] + tags["images"])
    for tag in (
        "final/",
        "validation_miss_rate",
        "seconds/mining",
        "mined_negatives",
        "validation/curve",
        "detections",
    ):
        assert tag in logged
    assert ("selected_features" in logged) == ("dwspls" in name)


def test_a_seed_gives_one_model_even_if_the_run_is_interrupted(toy, tmp_path, monkeypatch):
    settings, fit, fitted = recipe("acf", "--rounds", "[4,8,16]"), ChannelTrainer.fit_round, []

    def interrupted(trainer, number):
        fitted.append(number)
        if fitted == [0, 1, 2]:
            raise KeyboardInterrupt
        return fit(trainer, number)

    torch.set_num_threads(1)
    train(settings, toy, tmp_path / "whole", "cpu")
    train(recipe("acf", "--rounds", "[4,8,16]", "--seed", "1"), toy, tmp_path / "other", "cpu")
    torch.set_num_threads(2)
    monkeypatch.setattr(ChannelTrainer, "fit_round", interrupted)
    with pytest.raises(KeyboardInterrupt):
        train(settings, toy, tmp_path / "resumed", "cpu")
    with pytest.raises(InputError, match="other settings"):
        train(recipe(), toy, tmp_path / "resumed", "cpu")
    train(settings, toy, tmp_path / "resumed", "cpu")
    whole, resumed, other = (
        (tmp_path / name / "model.safetensors").read_bytes()
        for name in ("whole", "resumed", "other")
    )
    assert whole == resumed != other
    assert fitted == [0, 1, 2, 2]
    with pytest.raises(InputError, match="already holds"):
        train(settings, toy, tmp_path / "whole", "cpu")


def test_the_verifiers_resume_to_the_same_model(toy, tmp_path, monkeypatch):
    settings, new_round, fitted = recipe("finetune"), VerifiedTrainer.new_round, []

    def interrupted(trainer, number, *rest):
        fitted.append(number)
        if fitted == [0, 1]:
            raise KeyboardInterrupt
        return new_round(trainer, number, *rest)

    whole, base = train(settings, toy, tmp_path / "whole", "cpu"), load(device="cpu")
    monkeypatch.setattr(VerifiedTrainer, "new_round", interrupted)
    with pytest.raises(KeyboardInterrupt):
        train(settings, toy, tmp_path / "resumed", "cpu")
    resumed = train(settings, toy, tmp_path / "resumed", "cpu")
    assert fitted == [0, 1, 1]
    torch.testing.assert_close(resumed.state_dict(), whole.state_dict(), atol=0, rtol=0)
    assert not torch.equal(
        whole.model.judge.network.head.weight, base.model.judge.network.head.weight
    )


def test_a_proposer_that_overlooks_the_people_is_replaced(toy, tmp_path):
    blind = load(device="cpu")
    blind.model.proposer.default_threshold.fill_(1e6)
    save(blind, tmp_path / "blind")
    train(recipe("finetune", "--base", str(tmp_path / "blind")), toy, tmp_path / "run", "cpu")
    assert recall(tmp_path / "run/model.safetensors", toy) >= 0.75


def test_a_proposer_that_suits_the_data_is_kept(clip, tmp_path):
    base = load(device="cpu")
    write_video(tmp_path / "walk/walk.mp4", [frame.permute(1, 2, 0).numpy() for frame in clip[:8]])
    rows = (
        f"{number},1,{','.join(map(str, box))},1\n"
        for number, found in enumerate(base(clip[:8]), 1)
        for box in to_xywh(found.boxes + 1).tolist()
    )
    write_text(tmp_path / "walk/gt/gt.txt", "".join(rows))
    tuned = train(recipe("finetune", "--rounds", "1"), tmp_path / "walk", tmp_path / "run", "cpu")
    assert torch.equal(tuned.model.proposer.leaves, base.model.proposer.leaves)
    assert matched(tuned(clip[9]), (known := base(clip[9]))[known.scores > 0.99], 0.6) == 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("--base acf", "acf: only a model of kind verified"),
        ("--detector.judge.layers.hidden 8", r"detector\.judge must be"),
    ],
)
def test_a_base_that_does_not_fit_is_named(change, message, toy, tmp_path):
    with pytest.raises(InputError, match=message):
        train(recipe("finetune", *change.split()), toy, tmp_path)


def test_one_labelled_video_is_enough_and_its_end_is_held_out(toy, tmp_path):
    random = np.random.default_rng(2)
    scenes = [toy_scene(random, 1) for _ in range(30)]
    write_video(tmp_path / "walk/walk.mp4", [image for image, _ in scenes])
    write_text(
        tmp_path / "walk/gt/gt.txt",
        "".join(
            f"{n},1,{box[0] + 1},{box[1] + 1},41,100,1\n" for n, (_, (box,)) in enumerate(scenes, 1)
        ),
    )
    assert list(
        split(read_dataset(tmp_path / "walk"), 0.3, torch.Generator())[1].clips[0].labels
    ) == list(range(21, 30))
    assert train(recipe(), tmp_path / "walk", tmp_path / "run").model.rejection.max() < -1
    assert recall(tmp_path / "run/model.safetensors", toy) >= 0.75


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: (folder / "pos/1.png").unlink(), r"1\.jpg: is labelled but missing; add"),
        (lambda folder: write_text(folder / "neg/0.png", "words"), r"0\.png: not an image"),
        (
            lambda folder: write_text(
                folder / "annotations/1.txt", pascal_text([[900, 9, 940, 109]])
            ),
            r"1\.png: the box .* outside",
        ),
        (
            lambda folder: [
                write_text(path, pascal_text([])) for path in folder.glob("annotations/*")
            ],
            "too few people",
        ),
    ],
)
def test_faulty_data_is_named_with_a_remedy(damage, message, tmp_path):
    damage(write_toy_inria(tmp_path / "data", 3, 2))
    with pytest.raises(InputError, match=message):
        train(recipe(), tmp_path / "data", tmp_path / "run")


def test_a_misspelt_setting_is_named(tmp_path, plsdet):
    call = "train", "--data", tmp_path, "--out", tmp_path, "--config"
    status, _, errors = plsdet(*call, "acf", "--boosting.dpeth", "3")
    assert (status, "dpeth" in errors) == (2, True)
    status, _, errors = plsdet(*call, write_text(tmp_path / "mine.yaml", "boosting:\n  dpeth: 3\n"))
    assert (status, "dpeth" in errors, "mine.yaml" in errors) == (1, True, True)
    with pytest.raises(InputError, match="kind needs a value"):
        load_recipe(write_text(tmp_path / "mine.yaml", "boosting:\n  kind:\n"))
    assert load_recipe(write_text(tmp_path / "mine.yaml", "fppi: 1e-3\n")).fppi == 0.001
    assert "Splits between a root and a leaf" in " ".join(
        plsdet("train", "--help-settings")[1].split()
    )


def test_negatives_keep_clear_of_people_and_misplaced_ones_do_not():
    labels = Labels.of_rows([[100, 100, 41, 100, 0, 1], [300, 0, 200, 300, 1, 1]])
    corners = torch.rand(4000, 2) * 400
    boxes = with_aspect(torch.cat([corners, corners + 30 + 200 * torch.rand(4000, 1)], 1), 0.41)
    clear, misplaced = _clear_of_people(boxes, labels, 0.1), _misplaced(boxes, labels)
    assert (
        box_iou(clear, labels.boxes[:1]).max()
        < 0.1
        > box_iou(clear, labels.boxes[1:], "first").max()
    )
    assert (
        0
        < box_iou(misplaced, labels.boxes[:1]).min()
        <= box_iou(misplaced, labels.boxes[:1]).max()
        < 0.5
    )


def test_the_pool_keeps_all_new_negatives_within_its_size():
    pool, generator = Pool(2, 5, 1, torch.device("cpu")), torch.Generator()
    pool.positives.fill_(9)
    for value in 1.0, 2.0:
        pool.add_negatives([torch.full((2, 1), value)] * 2, generator)
    assert sorted(pool.samples[:, 0].tolist()) == [1, 2, 2, 2, 2, 9, 9]


def test_the_cascade_keeps_the_best_view_of_the_share_asked_for():
    running = (torch.randn(200, 3, 50) + 0.3).cumsum(2)
    survives = (running > Calibration(recall=0.9, slack=0).rejection(running)).all(2).any(1)
    assert 180 <= survives.sum() < 200


def test_evaluate_saves_a_curve_and_the_mistakes(toy, tmp_path, plsdet):
    status, out, _ = plsdet(
        "evaluate", "--data", toy, "--model", "acf", "default", "--out", tmp_path, "--json"
    )
    assert (status, list(json.loads(out)["detectors"])) == (0, ["acf", "default"])
    assert all((tmp_path / name).stat().st_size > 10_000 for name in ("curve.png", "mistakes.png"))
