import gzip
import json
import math
from dataclasses import asdict
from pathlib import Path

import pytest
import torch
from PIL import Image
from safetensors import safe_open
from safetensors.torch import load_file

import plsdet_torch as plsdet
from plsdet_torch.models.migrations import migrate

FROZEN = Path(__file__).with_name("version_1")
EXPECTED = json.loads((FROZEN / "expected.json").read_text())


def assert_finds_what_it_found(model, name):
    detector = plsdet.load(model, device="cpu", min_height=64, threshold=-math.inf)
    found = detector(Image.open(FROZEN / "image.png"))
    # A box that moves by a rounding error gets a crop in which a few bytes differ by one.
    pixels, score = (0.2, 3e-3) if detector.can_verify else (1e-3, 1e-3)
    expected = {key: torch.tensor(value) for key, value in EXPECTED[name].items()}
    assert len(found)
    torch.testing.assert_close(found.boxes, expected["boxes"], atol=pixels, rtol=0)
    torch.testing.assert_close(found.scores, expected["scores"], atol=score, rtol=1e-3)


@pytest.mark.parametrize("kind", ["channel", "verified", "pls"])
def test_a_version_1_file_gives_its_boxes_also_once_saved_again(kind, tmp_path):
    name = f"{kind}.safetensors.gz"
    (tmp_path / "old").write_bytes(gzip.decompress((FROZEN / name).read_bytes()))
    assert_finds_what_it_found(tmp_path / "old", name)
    plsdet.save(plsdet.load(tmp_path / "old"), tmp_path / "new")
    assert_finds_what_it_found(tmp_path / "new", name)


@pytest.mark.parametrize("name", ["ldcf", "pls"])
def test_the_models_that_are_still_shipped_give_the_released_boxes(name):
    assert_finds_what_it_found(name, name)


@pytest.mark.parametrize("kind", ["channel", "verified", "pls"])
def test_a_migration_leaves_no_setting_to_a_default_that_may_change(kind, tmp_path):
    path = tmp_path / "old"
    path.write_bytes(gzip.decompress((FROZEN / f"{kind}.safetensors.gz").read_bytes()))
    with safe_open(path, "pt") as file:
        stored = json.loads(file.metadata()["plsdet"])["settings"]
    settings, _ = migrate(1, kind, stored, load_file(path))
    assert settings == json.loads(json.dumps(asdict(plsdet.load(path).settings)))
