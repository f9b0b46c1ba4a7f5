"""The benchmark scripts still run, on inputs too small to time."""

import re
import shutil
from importlib import import_module

import pytest

from plsdet_torch.training import load_recipe
from tests.labelled import mot_rows
from tests.media import ROOT, write_text, write_toy_inria, write_video

PERSON = [24, 22, 56, 102]  # In `frames`.


@pytest.fixture
def script(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    return import_module


@pytest.fixture
def frames(clip):
    return [frame[:, 160:288, 350:446].contiguous() for frame in clip[:3]]


@pytest.fixture
def run(script, frames, monkeypatch, capsys):
    """Gives what a script prints, with a few small frames as the street."""

    def run(name, *arguments):
        module = script(name)
        if hasattr(module, "street_frames"):
            monkeypatch.setattr(module, "street_frames", lambda: frames)
        monkeypatch.setattr("sys.argv", [name, *map(str, arguments)])
        module.main()
        return capsys.readouterr().out

    return run


@pytest.fixture
def sequence(frames, tmp_path):
    folder = tmp_path / "walk"
    write_text(folder / "gt/gt.txt", mot_rows([1, 2, 3], 1, boxes=[PERSON]))
    write_video(folder / "walk.mp4", [frame.permute(1, 2, 0).numpy() for frame in frames])
    return folder


def test_every_script_has_a_smoke_test():
    tests = "".join(path.read_text() for path in (ROOT / "tests").rglob("test_*.py"))
    for path in (ROOT / "benchmarks").glob("*.py"):
        if "__main__" in path.read_text():
            assert re.search(rf'\("{path.stem}"|benchmarks/{path.name}', tests), path.name


def test_gpu(run, script, sequence, monkeypatch):
    monkeypatch.setattr(script("common"), "CLIP", sequence / "walk.mp4")
    options = (
        "--device cpu --batch-sizes 1 --batches 1 --gated-frames 1 --videos 1 --video-frames 3"
    )
    printed = run("gpu", *options.split())
    assert len(re.findall(r"^\| [\w' ]+ \| [\d,]+ \|", printed, re.MULTILINE)) == 7
    assert "pls with 3reg" in printed
    assert "of decoding alone" in printed


def test_gpu_check_tells_agreement_from_none(run, script, gpu, monkeypatch):
    check = script("gpu_check")
    monkeypatch.setattr(check, "describe", str)
    assert run("gpu_check", "--models", "default").endswith("| ok |\n")
    monkeypatch.setattr(check, "_SAME_BOX", 1.1)
    with pytest.raises(SystemExit):
        run("gpu_check", "--models", "default")


def test_edges(run, sequence):
    printed = run("edges", "--data", sequence)
    assert len(re.findall(r"hidden, \w+ \| \d+%", printed)) == 4


def test_launches(run):
    pytest.importorskip("triton")
    printed = run("launches", "--models", "default", "--batch", 2)
    assert re.search(r"`default`: 2 frames \| \d+ \| 1 \|", printed)


def test_models(run, script, sequence, tmp_path, monkeypatch):
    models = script("models")
    monkeypatch.setattr(models, "SETS", {"INRIAPerson": 100, "MOT15/TUD-Stadtmitte": 60})
    monkeypatch.setattr(models, "LARGE_SIZES", [(256, 192)])
    write_toy_inria(tmp_path / "INRIAPerson/Test", images=2, backgrounds=0)
    for name in "MOT15/TUD-Stadtmitte", "ETH-Bahnhof":
        shutil.copytree(sequence, tmp_path / name)
    printed = run("models", "--data", tmp_path, "--models", "acf", "--plot", tmp_path / "a.png")
    assert re.search(r"\| acf \| \d+\.\d× ", printed)
    assert re.search(r"\| acf \| \d+\.\d \| \d+\.\d \|", printed)
    assert (tmp_path / "a.png").exists()


def test_online(run, sequence, tmp_path):
    printed = run("online", "--data", sequence, "--out", tmp_path)
    assert re.findall(r"Table (\d)", printed) == ["2", "3", "4", "1"]
    assert {path.stem for path in tmp_path.glob("*.png")} == {
        f"fig{n}" for n in (5, 7, 8, 9, "10-12-walk")
    }


def test_pls_fit(run):
    assert "| 500 × 100 |" in run("pls_fit", "--shrink", 20)


@pytest.mark.parametrize("group", ["detecting", "files", "scoring", "learning"])
def test_scaling(group, run, script, frames, sequence, monkeypatch):
    scaling = script("scaling")
    monkeypatch.setattr(script("common"), "CLIP", sequence / "walk.mp4")
    monkeypatch.setattr(scaling, "CLIP", sequence / "walk.mp4")
    for size in "LEARNING_SAMPLES", "SCORED_FRAMES", "IMAGES":
        monkeypatch.setattr(scaling, size, getattr(scaling, size) // 50)
    monkeypatch.setattr(scaling, "TIMES", 1)
    monkeypatch.setattr(scaling, "SHORT_RECIPES", {})
    monkeypatch.setattr(scaling, "_REPEATS", 1)
    assert len(re.findall(r"\| \d+\.\d \|\n", run("scaling", "--groups", group))) >= 3


def test_scalings_recipes_load(script):
    for name, options in script("scaling").SHORT_RECIPES.items():
        assert load_recipe(name, options.split()) != load_recipe(name)
