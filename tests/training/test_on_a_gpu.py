"""Training on a CUDA device: a real one if there is one, and else the pretend one."""

import json

import pytest
import torch

from plsdet_torch import load
from plsdet_torch.data.labels import read_dataset
from plsdet_torch.training import train
from plsdet_torch.training.augmentation import Augmentation, Augmenter
from plsdet_torch.training.channel import ChannelTrainer
from plsdet_torch.training.memory import batch_size
from plsdet_torch.training.optimisation import OptimiserSettings, fit_verifier, shuffled_batches
from plsdet_torch.training.samples import Cropper, Samples
from plsdet_torch.training.split import split
from plsdet_torch.training.trainer import Workspace
from tests.training.toy import BRIEF, recipe

ONE_FRAME = "--sampling.frames", "1", "--rounds", "1", *BRIEF
FEW = "--negatives.per_round", "20", "--negatives.misplaced", "4"
METHODS = {
    "acf": (*FEW, "--rounds", "[2,2]"),
    "dwspls": (*FEW, "--rounds", "[2]", "--selection.components", "2"),
    "pls": (*FEW, "--rounds", "1", "--detector.scale_step", "1.5"),
    "default": (*ONE_FRAME, "--proposer.rounds", "[2]", "--augmentation.compression", "0.5"),
    "finetune": ONE_FRAME,
}


@pytest.mark.parametrize("name", METHODS)
def test_every_method_trains_on_the_device(name, gpu, tiny, tmp_path):
    torch.set_num_threads(1)
    detector = train(recipe(name, *METHODS[name], "--validation_share", "0.1"), tiny, tmp_path, gpu)
    assert all(tensor.is_cuda for tensor in detector.buffers())
    assert json.loads((tmp_path / "metrics.json").read_text())["validation"]["ap50"] > 0
    assert load(tmp_path / "model.safetensors", device="cpu").threshold == detector.threshold


@pytest.mark.parametrize(("free", "is_on_card"), [(7 << 30, True), (1 << 20, False)])
def test_a_pool_that_the_card_cannot_hold_is_fitted_on_the_host(free, is_on_card, card, tiny):
    card.free_memory = free
    settings = recipe("acf", *FEW, "--rounds", "[2]")
    parts = split([read_dataset(tiny)], 0.3, 0)
    trainer = ChannelTrainer(settings, Workspace(*parts, torch.device("cuda", 0)))
    detector = trainer.run_round(1, trainer.start())
    assert trainer.pool.samples.is_cuda == is_on_card and len(trainer.pool.negatives) == 20
    assert detector.device.type == "cuda"


def test_batches_follow_the_free_memory(card):
    sizes = []
    for card.free_memory in 1 << 20, 4 << 30, 8 << 30, 80 << 30:
        sizes.append(batch_size(torch.device("cuda"), 4 << 20, 64, 512))
    assert sizes == [1, 128, 256, 512]


def test_steps_do_not_wait_for_the_card(card):
    verifier = load(device="cuda").model.sifter
    crops = torch.randint(256, (32, 3, *verifier.settings.size), dtype=torch.uint8)
    samples = Samples(crops, torch.zeros(32, 4))
    changes = Augmentation(colour=0.5, neighbour=0.5, noise=0.5, occlusion=0.5, edge=0.5)
    cropper = Cropper(verifier.window, verifier.settings.size)
    augmenter = Augmenter(changes, cropper, samples.to("cuda"), torch.Generator())
    waits = []
    for size in 32, 8:
        card.reset()
        settings = OptimiserSettings(epochs=1, batch_size=size)
        batches = shuffled_batches(
            samples,
            settings,
            lambda chunk, _: augmenter(chunk),
            torch.Generator(),
            torch.device("cuda"),
        )
        assert len(fit_verifier(verifier, batches, settings, (0, 1)).losses) == 32 / size
        waits.append(card.waits)
    assert waits[1] <= waits[0]
