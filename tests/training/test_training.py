import json
import shutil

import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from plsdet_torch import InputError, load
from plsdet_torch.evaluation import Curve
from plsdet_torch.training import load_recipe, memory, train
from plsdet_torch.training.cascade_thresholds import CascadeThresholds
from plsdet_torch.training.channel import ChannelTrainer
from plsdet_torch.training.pool import Pool
from plsdet_torch.training.verified import VerifiedTrainer, fit_calibration
from tests.media import pascal_text, toy_scene, write_image, write_text, write_toy_inria
from tests.training.toy import BRIEF, QUICK, recall, recipe, write_walk

FROM_NOTHING = [name for name in QUICK if name not in ("finetune", "default-full")]


@pytest.mark.parametrize("name", FROM_NOTHING)
def test_every_recipe_learns_generated_people(name, toy, tmp_path, plsdet, device):
    call = "train", "--config", name, "--data", toy, "--out", tmp_path, "--device", device
    status, printed, errors = plsdet(*call, *QUICK[name].split())
    assert status == 0, errors
    assert recall(tmp_path / "model.safetensors", toy) >= 0.75
    assert load_recipe(tmp_path / "recipe.yaml") == recipe(name)

    metrics = json.loads((tmp_path / "metrics.json").read_text())
    miss_rate = metrics["validation"]["log_average_miss_rate"]
    assert metrics["validation"]["people"] >= 15 and f"{miss_rate:.2%}" in printed
    events = EventAccumulator(str(tmp_path)).Reload()
    by_round = events.Scalars("validation/miss_rate")
    assert [point.step for point in by_round] == [1, 2]
    assert (
        by_round[-1].value
        == events.Scalars("final/log_average_miss_rate")[0].value
        == pytest.approx(miss_rate)
    )
    assert events.Tensors("validation/precision_recall")[-1].step == 2
    images = set(events.Tags()["images"])
    assert {"mined_negatives", "validation/curve", "validation/detections_0"} <= images
    assert ("selected_features" in images) == ("dwspls" in name)


def interrupt(monkeypatch, trainer, at):
    """The first attempt at round `at` is interrupted. Gives the rounds that are fitted."""
    fit = trainer.fit
    fitted = []

    def interrupted(self, number, previous):
        fitted.append(number)
        if len(fitted) == at:
            raise KeyboardInterrupt
        return fit(self, number, previous)

    monkeypatch.setattr(trainer, "fit", interrupted)
    return fitted


def model_bytes(run):
    return (run / "model.safetensors").read_bytes()


def test_a_seed_gives_one_model_even_if_the_run_is_interrupted_or_damaged(
    tiny, tmp_path, monkeypatch, caplog
):
    settings = recipe("acf", "--rounds", "[2,4,8]", "--negatives.vary", "true")
    torch.set_num_threads(1)
    train(settings, tiny, tmp_path / "whole", "cpu")
    train(
        load_recipe(tmp_path / "whole/recipe.yaml", ["--seed=1"]), tiny, tmp_path / "other", "cpu"
    )
    assert model_bytes(tmp_path / "other") != model_bytes(tmp_path / "whole")

    torch.set_num_threads(2)
    fitted = interrupt(monkeypatch, ChannelTrainer, at=3)
    with pytest.raises(KeyboardInterrupt):
        train(settings, tiny, tmp_path / "resumed", "cpu")
    with pytest.raises(InputError, match="other settings"):
        train(recipe(), tiny, tmp_path / "resumed", "cpu")
    state = (
        shutil.copytree(tmp_path / "resumed", tmp_path / "damaged") / "checkpoints/round-2.state"
    )
    train(settings, tiny, tmp_path / "resumed", "cpu")
    assert fitted == [1, 2, 3, 3]
    assert model_bytes(tmp_path / "resumed") == model_bytes(tmp_path / "whole")

    content = bytearray(state.read_bytes())
    content[-42] ^= 0x40  # Within a mined box.
    state.write_bytes(content)
    train(settings, tiny, tmp_path / "damaged", "cpu")
    assert fitted[4:] == [2, 3] and "round-2.state: the checksum is wrong" in caplog.text
    assert model_bytes(tmp_path / "damaged") == model_bytes(tmp_path / "whole")


def test_the_verifiers_resume_to_the_same_model(tiny, tmp_path, monkeypatch):
    settings = recipe("finetune", *BRIEF)
    torch.set_num_threads(2)
    train(settings, tiny, tmp_path / "whole", "cpu")
    fitted = interrupt(monkeypatch, VerifiedTrainer, at=2)
    with pytest.raises(KeyboardInterrupt):
        train(settings, tiny, tmp_path / "resumed", "cpu")
    train(settings, tiny, tmp_path / "resumed", "cpu")
    assert fitted == [1, 2, 2]
    for file in "model.safetensors", "checkpoints/round-2.safetensors":
        assert (tmp_path / "whole" / file).read_bytes() == (
            tmp_path / "resumed" / file
        ).read_bytes()


@pytest.mark.parametrize("file", ["model.safetensors", "metrics.json", "recipe.yaml"])
def test_a_folder_with_other_work_is_refused_and_left_as_it_is(file, tiny, tmp_path):
    write_text(tmp_path / file, "mine")
    with pytest.raises(InputError, match="choose another folder"):
        train(recipe(), tiny, tmp_path)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {file: "mine"}


def test_several_sets_are_trained_on_together(tiny, tmp_path, plsdet):
    walk = write_walk(tmp_path / "walk", 10)
    call = "train", "--config", "acf", "--data", tiny, walk, "--out", tmp_path / "run"
    assert plsdet(*call, *QUICK["acf"].split(), "--rounds", "[4]")[0] == 0
    data = json.loads((tmp_path / "run/metrics.json").read_text())["data"]
    assert (data["people"], data["frames"], data["held_out_frames"]) == (
        10 + 7,
        5 + 3 + 7,
        2 + 1 + 3,
    )


def test_only_the_training_split_and_the_named_class_are_used(tmp_path, plsdet):
    random = np.random.default_rng(0)
    for number in range(9):
        part = "train2017" if number < 6 else "val2017"
        image, boxes = toy_scene(random, 2)
        write_image(tmp_path / f"images/{part}/{number}.png", image)
        rows = (
            f"{kind} {(left + right) / 512} {(top + bottom) / 352} {41 / 256} {100 / 176}\n"
            for kind, (left, top, right, bottom) in enumerate(boxes)
        )
        write_text(tmp_path / f"labels/{part}/{number}.txt", "".join(rows))
    write_image(tmp_path / "images/train2017/unlabelled.png", toy_scene(random, 2)[0])
    description = "train: images/train2017\nval: images/val2017\nnames: [statue, walker]\n"
    data = write_text(tmp_path / "data.yaml", description)
    call = "train", "--config", "acf", "--data", data, "--out", tmp_path / "run"
    reading = "--classes", "walker"
    assert plsdet(*call, *reading, *QUICK["acf"].split(), "--rounds", "[4]")[0] == 0
    used = json.loads((tmp_path / "run/metrics.json").read_text())["data"]
    assert (used["people"], used["frames"], used["held_out_frames"]) == (4, 4, 2)


def test_one_labelled_video_is_enough_and_does_not_tighten_the_cascade(toy, tmp_path):
    detector = train(recipe(), write_walk(tmp_path / "walk", 30), tmp_path / "run")
    assert detector.model.rejection.max() < -1
    assert recall(tmp_path / "run/model.safetensors", toy) >= 0.75


def relabel(name, *boxes):
    return lambda folder: [write_text(path, pascal_text(boxes)) for path in folder.glob(name)]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda folder: (folder / "pos/1.png").unlink(), r"1\.jpg: is labelled but missing; add"),
        (lambda folder: write_text(folder / "neg/0.png", "words"), r"0\.png: not an image"),
        (relabel("annotations/1.txt", [900, 9, 940, 109]), r"1\.png: the box .* outside"),
        (relabel("annotations/1.txt", [9, 9, 50, 90_000]), r"1\.png: the box .* limit of 10 times"),
        (relabel("annotations/*"), "too few people"),
    ],
)
def test_faulty_data_is_named_with_a_remedy_and_leaves_no_folder(damage, message, tmp_path):
    damage(write_toy_inria(tmp_path / "data", 3, 2))
    with pytest.raises(InputError, match=message):
        train(recipe(), tmp_path / "data", tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_pictures_that_show_nothing_get_a_message(tmp_path):
    for number, path in enumerate(write_toy_inria(tmp_path / "data", 4, 2).rglob("*.png")):
        write_image(path, np.zeros((176, 256 + number, 3), np.uint8))
    with pytest.raises(InputError, match="cannot learn from this data"):
        train(recipe(), tmp_path / "data", tmp_path / "run")


@pytest.mark.parametrize(
    ("name", "setting"), [("pls", "negatives.pool"), ("default", "sampling.proposals")]
)
def test_samples_that_cannot_be_held_are_refused(name, setting, tiny, tmp_path, monkeypatch):
    monkeypatch.setattr(memory, "host_bytes", lambda: 16e9)
    with pytest.raises(InputError, match=rf"this machine has 16\.0 GB; lower .*{setting}"):
        train(recipe(name, f"--{setting}", "1000000"), tiny, tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_the_pool_keeps_all_new_negatives_within_its_size():
    pool = Pool(2, 5, 1, torch.device("cpu"))
    pool.set_positives([torch.full((1, 1), 9)] * 2)
    for value in 1.0, 2.0:
        pool.add_negatives([torch.full((2, 1), value)] * 2, torch.Generator())
    assert sorted(pool.samples[:, 0].tolist()) == [1, 2, 2, 2, 2, 9, 9]


def test_the_cascade_keeps_the_best_window_of_the_share_asked_for():
    running = (torch.randn(200, 3, 50) + 0.3).cumsum(2)
    survives = (running > CascadeThresholds(recall=0.9, slack=0).rejection(running)).all(2).any(1)
    assert 180 <= survives.sum() < 200


def curve_with_true_log_odds(calibration, slope, intercept):
    evidence = 2 * torch.randn(20_000).double().sort(descending=True).values
    hits = torch.rand(len(evidence)) < (slope * evidence + intercept).sigmoid()
    scores = (calibration[0] * evidence + calibration[1]).sigmoid()
    return Curve(scores.numpy(), hits.numpy(), int(hits.sum()), 1000)


def test_calibration_recovers_the_true_odds_and_keeps_the_order():
    present = torch.tensor([0.5, 1.0])
    fitted = fit_calibration(curve_with_true_log_odds(present, 1.5, -2), present)
    assert fitted.tolist() == pytest.approx([1.5, -2], abs=0.1)
    assert fit_calibration(curve_with_true_log_odds(present, -1, 0), present) is present


def test_a_finished_model_is_calibrated_on_the_held_out_frames(tiny, tmp_path, monkeypatch):
    def validate(trainer, detector):
        return curve_with_true_log_odds(detector.model.calibration, 1.5, -2)

    monkeypatch.setattr(VerifiedTrainer, "validate", validate)
    monkeypatch.setattr(
        VerifiedTrainer, "train_proposer", lambda _: load(device="cpu").model.proposer
    )
    train(recipe("default", *BRIEF, "--rounds", "1"), tiny, tmp_path, "cpu")
    calibration = load(tmp_path / "model.safetensors").model.calibration
    assert calibration.tolist() == pytest.approx([1.5, -2], abs=0.1)
