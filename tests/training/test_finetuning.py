import copy
import json
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.plugins.hparams import metadata

from plsdet_torch import Detector, InputError, load, save
from plsdet_torch.boxes import to_xywh
from plsdet_torch.data.labels import read_dataset
from plsdet_torch.evaluation import Curve
from plsdet_torch.models.verified import VerifiedModel
from plsdet_torch.training import train
from plsdet_torch.training.finetuning import FineTuner
from plsdet_torch.training.memory import CPU
from plsdet_torch.training.optimisation import OptimiserSettings, fit_verifier
from plsdet_torch.training.rehearsal import drift
from plsdet_torch.training.samples import Samples
from plsdet_torch.training.split import split
from plsdet_torch.training.trainer import Workspace
from plsdet_torch.training.validation import Score, choose_threshold
from tests.media import write_text, write_video
from tests.training.toy import BRIEF, QUICK, recall, recipe


def finetune(plsdet, data, out, *more):
    call = "train", "--config", "finetune", "--data", data, "--out", out, "--device", "cpu"
    status, printed, errors = plsdet(*call, *QUICK["finetune"].split(), *more)
    assert status == 0, errors
    return printed, json.loads((out / "metrics.json").read_text())


def test_the_base_and_the_new_model_are_compared_on_the_same_frames(toy, tmp_path, plsdet):
    printed, metrics = finetune(plsdet, toy, tmp_path)
    base = metrics["base"]
    new = metrics["validation"]
    assert new["log_average_miss_rate"] < base["log_average_miss_rate"] and new["f1"] > base["f1"]
    assert new["people"] == base["people"] == 18 and "rejected" not in metrics
    assert recall(tmp_path / "model.safetensors", toy) >= 0.75
    for name, figures in ("base", base), ("new model", new):
        (row,) = (line for line in printed.splitlines() if line.endswith(f"  {name}"))
        assert f"{figures['log_average_miss_rate']:.2%}" in row and f"{figures['f1']:.2%}" in row
    # Three frames without people are held out.
    assert base["threshold"] == load().threshold == pytest.approx(new["threshold"], abs=0.09)

    events = EventAccumulator(str(tmp_path)).Reload()
    for tag in "miss_rate", "ap50", "loss_sifter", "loss_judge":
        assert [point.step for point in events.Scalars(f"validation/{tag}")] == [0, 1, 2]
    assert events.Scalars("validation/miss_rate")[0].value == pytest.approx(
        base["log_average_miss_rate"]
    )
    assert 0 < max(point.value for point in events.Scalars("training/learning_rate")) <= 0.002
    content = events.PluginTagToContent("hparams")[metadata.SESSION_START_INFO_TAG]
    hparams = metadata.parse_session_start_info_plugin_data(content).hparams
    assert hparams["data.digest"].string_value == metrics["data"]["digest"]


@pytest.fixture(scope="module")
def walk(clip, tmp_path_factory):
    """Real footage, labelled by the default model."""
    folder = tmp_path_factory.mktemp("walk")
    frames = [frame[:, 120:344, 320:] for frame in clip[:4]]
    write_video(folder / "walk.mp4", [frame.permute(1, 2, 0).numpy() for frame in frames])
    rows = (
        f"{number},-1,{','.join(map(str, box))},1\n"
        for number, found in enumerate(load(device="cpu")(frames), 1)
        for box in to_xywh(found.boxes + 1).tolist()
    )
    write_text(folder / "gt/gt.txt", "".join(rows))
    return folder


@pytest.mark.parametrize("is_ruined", [True, False])
def test_a_worse_model_is_never_handed_over(is_ruined, walk, tmp_path, plsdet, monkeypatch):
    def harm(trainer, number, previous):
        detector = copy.deepcopy(previous)
        for verifier in detector.model.sifter, detector.model.judge:
            head = verifier.network.head
            factor = -100 if is_ruined else -1
            head.weight.data[:2] *= factor
            head.bias.data[:2] *= factor
        return detector

    monkeypatch.setattr(FineTuner, "fit", harm)
    printed, metrics = finetune(
        plsdet, walk, tmp_path, *BRIEF, "--rounds=1", "--detector.min_height=50"
    )
    assert metrics["validation"]["f1"] >= metrics["base"]["f1"] > 0.7
    assert ("is the base, unchanged" in printed) == ("rejected" in metrics) == is_ruined
    handed = load(tmp_path / "model.safetensors", device="cpu").state_dict()
    changed = [
        name
        for name, tensor in load(device="cpu").state_dict().items()
        if not tensor.equal(handed[name])
    ]
    assert bool(changed) != is_ruined
    assert not [name for name in changed if "proposer" in name]


@pytest.mark.parametrize(("raised", "is_kept"), [(1.5, True), (1e6, False)])
def test_a_proposer_that_overlooks_people_is_loosened_or_else_replaced(
    raised, is_kept, walk, toy, tmp_path
):
    strict = load(device="cpu")
    before = strict.model.proposer
    before.rejection += raised
    save(strict, tmp_path / "strict")
    settings = recipe(
        "finetune", "--base", str(tmp_path / "strict"), *["--detector.min_height=50"] * is_kept
    )
    parts = split([read_dataset(walk if is_kept else toy, "train")], 0.3, 0)
    trainer = FineTuner(settings, Workspace(*parts, CPU))
    after = trainer.start().model.proposer
    assert torch.equal(after.leaves, before.leaves) == is_kept
    assert trainer._coverage(after, parts[1]) >= 0.8 > trainer._coverage(before, parts[1])


def test_a_base_keeps_the_settings_that_the_recipe_leaves_alone(tiny, tmp_path):
    model = load(device="cpu").model
    settings = replace(model.settings, min_height=30, min_objectness=-2)
    save(Detector(VerifiedModel.from_state_dict(settings, model.state_dict())), tmp_path / "mine")
    workspace = Workspace(*split([read_dataset(tiny)], 0.3, 0), CPU)
    base = FineTuner(recipe("finetune", "--base", str(tmp_path / "mine")), workspace).base
    assert (base.settings.min_height, base.settings.min_objectness) == (90, -2)


def test_rehearsal_keeps_the_answers_on_other_pictures(clip):
    base = load(device="cpu").model.sifter
    others = clip[0].unfold(1, 64, 32).unfold(2, 32, 32).flatten(1, 2).transpose(0, 1).contiguous()
    dark = (clip[9].float().mean(0) / 4).byte().unfold(0, 64, 40).unfold(1, 32, 40).flatten(0, 1)
    samples = Samples(dark[:, None].repeat(1, 3, 1, 1), torch.zeros(len(dark), 4))
    changes = []
    for weight in 0, 1:
        verifier = copy.deepcopy(base)
        batches = (samples.take(torch.randperm(len(dark))[:32]) for _ in range(60))
        settings = OptimiserSettings(learning_rate=0.003)
        losses = fit_verifier(
            verifier, (60, batches), settings, (0, 1), partial(drift, base, weight)
        ).losses
        assert losses[-1] < losses[0] / 3
        changes.append(
            (verifier.predict(others).objectness - base.predict(others).objectness).abs().mean()
        )
    assert changes[1] < changes[0] / 3


def test_a_score_must_hold_both_as_a_curve_and_at_its_threshold():
    scores = np.array([0.9, 0.8, 0.7, 0.4, 0.3])
    curve = Curve(scores, np.array([1, 1, 1, 0, 0], bool), 4, 10)
    assert choose_threshold(curve, None) == pytest.approx(0.55)
    assert 0.3 < choose_threshold(curve, 0.1) <= 0.4
    base = Score(curve, 0.5)
    assert Score(curve, 0.6).is_as_good_as(base)
    assert not Score(curve, 0.75).is_as_good_as(base)
    same_f1 = Curve(scores, np.array([0, 1, 1, 1, 0], bool), 4, 10)
    assert not Score(same_f1, 0.35).is_as_good_as(Score(curve, 0.35))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("--base acf", "acf: only a model of kind verified"),
        ("--detector.judge.layers.hidden 8", r"detector\.judge must be"),
    ],
)
def test_a_base_that_does_not_fit_is_named(change, message, tiny, tmp_path):
    with pytest.raises(InputError, match=message):
        train(recipe("finetune", *change.split()), tiny, tmp_path)
