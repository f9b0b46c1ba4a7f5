import json
import math

import pytest
import safetensors.torch
import torch
from safetensors import safe_open

import plsdet_torch as plsdet
from plsdet_torch.runtime.loading import shipped_models
from tests.media import CLIP, assert_same, street


def parts(name):
    with safe_open(shipped_models()[name], "pt") as file:
        header = json.loads(file.metadata()["plsdet"])
    return header, safetensors.torch.load_file(shipped_models()[name])


def refusal(tmp_path, header, tensors):
    path = tmp_path / "changed.safetensors"
    safetensors.torch.save_file(tensors, path, {"plsdet": json.dumps(header)})
    with pytest.raises(plsdet.InputError, match=r"^\S*changed\.safetensors: .*$") as caught:
        plsdet.load(path)
    return str(caught.value)


@pytest.mark.parametrize("name", ["ldcf", "pls", "default"])
def test_a_saved_model_is_the_same_model(name, tmp_path):
    plsdet.save(detector := plsdet.load(name), tmp_path / "copy")
    assert_same(plsdet.load(tmp_path / "copy")(street()), detector(street()), 0)
    assert (tmp_path / "copy").stat().st_size < 10e6


def test_files_that_are_no_model_are_named(tmp_path):
    (tmp_path / "cut").write_bytes(shipped_models()["acf"].read_bytes()[:-9])
    torch.save({"weights": torch.ones(1)}, tmp_path / "pickle")
    safetensors.torch.save_file({"weights": torch.ones(1)}, tmp_path / "foreign")
    for path in (
        CLIP,
        tmp_path,
        *(tmp_path / name for name in ("cut", "pickle", "foreign", "absent")),
    ):
        with pytest.raises(plsdet.InputError, match=path.name):
            plsdet.load(path)


def test_a_flipped_bit_is_noticed(tmp_path):
    data = bytearray(shipped_models()["acf"].read_bytes())
    data[len(data) // 2] ^= 1
    (tmp_path / "flipped").write_bytes(data)
    with pytest.raises(plsdet.InputError, match="flipped: damaged"):
        plsdet.load(tmp_path / "flipped")


def test_a_newer_version_asks_for_an_upgrade(tmp_path):
    header, tensors = parts("acf")
    assert "upgrade" in refusal(tmp_path, header | {"version": 99}, tensors)


@pytest.mark.parametrize("name", ["ldcf", "pls", "default"])
def test_no_tensor_can_be_missing_misshapen_or_out_of_range(name, tmp_path, monkeypatch):
    header, tensors = parts(name)
    monkeypatch.setattr("plsdet_torch.models.file._checksum", lambda *_: header["checksum"])
    settings = plsdet.load(name).settings  # Parsing them for each file would take most of the time.
    monkeypatch.setattr("plsdet_torch.models.file.parse_settings", lambda *_, **__: settings)
    for key, tensor in tensors.items():
        if not tensor.numel():
            continue
        wild = (
            []
            if key.endswith("num_batches_tracked")
            else [math.nan]
            if tensor.is_floating_point()
            else [-4, 2**30]
        )
        for changed in (
            torch.stack([tensor, tensor]),
            *(torch.full_like(tensor, value) for value in wild),
        ):
            assert "damaged" in refusal(tmp_path, header, tensors | {key: changed}), key
        assert key.rpartition(".")[2] in refusal(
            tmp_path, header, {k: v for k, v in tensors.items() if k != key}
        )


@pytest.mark.parametrize(
    "settings",
    [
        {"window": {"height": 104}},
        {"window": {"width": 10**9}},
        {"channels": {"shrink": 0}},
        {"channels": {"class_path": "os.system"}},
        {"channels": "settings.yaml"},
        {"min_hieght": 50},
    ],
)
def test_settings_must_be_known_and_fit_the_tensors(settings, tmp_path, monkeypatch):
    header, tensors = parts("acf")
    monkeypatch.setattr("plsdet_torch.models.file._checksum", lambda *_: header["checksum"])
    assert "damaged" in refusal(
        tmp_path, header | {"settings": header["settings"] | settings}, tensors
    )
