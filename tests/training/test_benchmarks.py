"""The training benchmarks run, on generated data and with tiny settings."""

import runpy
import sys

import pytest

from tests.media import ROOT
from tests.training.toy import BRIEF, QUICK, write_walk


@pytest.fixture
def table(monkeypatch, capsys):
    """Runs a script, and gives the cells of its table's rows."""

    def run(script, *arguments):
        monkeypatch.syspath_prepend(ROOT / "benchmarks")
        monkeypatch.setattr(sys, "argv", [script, *map(str, arguments)])
        runpy.run_path(str(ROOT / "benchmarks" / f"{script}.py"), run_name="__main__")
        rows = [line for line in capsys.readouterr().out.splitlines() if line.startswith("| ")]
        return [row[2:-2].split(" | ") for row in rows[1:]]

    return run


def test_training(table, toy):
    (row,) = table("training", "acf", "--data", toy, "--device", "cpu", *QUICK["acf"].split())
    assert row[0] == "acf" and float(row[-1]) < 50


def test_ablation(table, tiny, tmp_path):
    settings = *QUICK["dwspls"].split(), "--rounds", "[4]", "--negatives.per_round", "30"
    sweep = "--trees", 2, "--repeats", 1, "--variants", 3, "--out", tmp_path
    rows = table("ablation", "--data", tiny, *sweep, *settings)
    assert [(row[0], row[3]) for row in rows] == [("none", "–"), ("spca", "no"), ("spca", "yes")]
    assert rows[0][4] == "20,480" != rows[1][4]
    assert {path.stem for path in tmp_path.iterdir()} == {f"fig{n}" for n in (3, 4, "5a", "5b", 6)}


def test_finetuning(table, tiny, tmp_path):
    settings = *QUICK["finetune"].split(), *BRIEF, "--rounds", "1", "--proposer.rounds", "[4]"
    walk = write_walk(tmp_path / "walk", 12)
    rows = table("finetuning", walk, "--frames", 6, "--photographs", tiny, *settings)
    assert [row[0] for row in rows] == ["walk", "walk, hard"]
    assert all(" → " in row[column] for row in rows for column in (1, 2, 4))
