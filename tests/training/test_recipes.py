from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from plsdet_torch import InputError
from plsdet_torch.training import load_recipe
from tests.media import write_text


@pytest.fixture
def read(tmp_path):
    return lambda text, *overrides: load_recipe(write_text(tmp_path / "mine.yaml", text), overrides)


def test_a_recipe_extends_a_shipped_one_or_its_neighbour(read, tmp_path):
    write_text(tmp_path / "more/deep.yaml", "extends: dwspls\nboosting: {depth: 5}\nseed: 3\n")
    write_text(tmp_path / "more/deeper.yaml", "extends: deep.yaml\nboosting.depth: 6\n")
    shipped = load_recipe("dwspls")
    expected = replace(shipped, boosting=replace(shipped.boosting, depth=6), seed=4, rounds=(7,))
    assert read("extends: more/deeper.yaml\nrounds: [7]\n", "--seed", "4") == expected
    assert shipped.boosting.kind == "real" and shipped.negatives == load_recipe("ldcf").negatives
    assert read("extends: finetune\nbase: null\n").proposer == load_recipe("default").proposer


def test_the_first_releases_names_still_work(read):
    text = """
    kind: verified
    proposer: {positives: {random_views: 3}, calibration: {recall: 0.5}}
    sampling: {views: 5, most_views: 6}
    fitting: {passes: 7}
    detector: {least_presence: -2}
    """
    old = read(text, "--fitting.batch", "8", "--proposer.calibration.slack=2")
    assert (old.proposer.positives.random_samples, old.detector.min_objectness) == (3, -2)
    assert (old.proposer.cascade.recall, old.proposer.cascade.slack) == (0.5, 2)
    assert (old.sampling.per_person, old.sampling.most_samples) == (5, 6)
    assert (old.optimiser.epochs, old.optimiser.batch_size) == (7, 8)
    assert load_recipe("default", ["--detector.least_presence", "-1"]).detector.min_objectness == -1


def test_choices_are_read_in_any_case_and_names_of_files_are_not_changed(read):
    mine = read(
        "kind: Channel\nselection:\n  method: DWSPLS\nfppi: 1e-3\n", "--boosting.kind", "REAL"
    )
    assert (mine.selection.method, mine.boosting.kind, mine.fppi) == ("dwspls", "real", 0.001)
    assert read("selection: {method: None}", "--boosting.kind=Real").selection.method == "none"
    assert read("extends: LDCF") == load_recipe("ldcf")
    assert read("kind: verified\nbase: Verified\n").base == "Verified"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("boosting:\n  depth: 3\nseed: 1\nboosting:\n  kind: real\n", "twice, on lines 1 and 4"),
        ("boosting: {depth: 3, depth: 4}", "depth is given twice"),
        ("boosting: {depth: 3}\nboosting.depth: 4", r"boosting\.depth is given twice"),
        ("cascade: {slack: 1}\ncalibration: {slack: 2}", r"cascade\.slack is given twice"),
        ("boosting:\n  dpeth: 3\n", r"dpeth is not a setting .* mean boosting\.depth"),
        ("boosting:\n  kind:\n", "kind needs a value"),
        ("boosting: other.yaml", "boosting must be a group"),
        ("kind: [pls]", "kind must be one of"),
        ("extends: mine.yaml", "extends itself"),
        ("extends: [acf, ldcf]", "extends must name one recipe"),
        ("rounds: [8, 1000000000]", "rounds must be from 1 to 100,000"),
        ("fppi: .nan", "fppi must be from"),
    ],
)
def test_a_fault_is_named_with_its_file(read, text, message):
    with pytest.raises(InputError, match=rf"mine\.yaml: .*{message}"):
        read(text)


WORDS = "kind: ", "pls", "boosting", "depth: ", "rounds: ", "seed: ", "extends: ", "acf", "1", "-"


@given(st.lists(st.sampled_from([*WORDS, *"[]{},.:\n ", "&a ", "*a", "<<: "]), max_size=12))
def test_any_text_is_a_recipe_or_a_clear_error(tmp_path_factory, words):
    path = write_text(tmp_path_factory.mktemp("recipe") / "any.yaml", "".join(words))
    try:
        assert load_recipe(path).seed >= 0
    except InputError as error:
        assert "\n" not in str(error)


def test_the_command_tells_a_wrong_call_from_a_wrong_file(tmp_path, plsdet):
    call = "train", "--data", tmp_path, "--out", tmp_path, "--config"
    status, _, errors = plsdet(*call, "acf", "--boosting.dpeth", "3")
    assert status == 2 and "dpeth" in errors
    status, _, errors = plsdet(*call, "acf", "--negatives.pool", "1000000000")
    assert status == 2 and "pool must be from 1 to 10,000,000" in errors
    assert plsdet(*call, write_text(tmp_path / "mine.yaml", "boosting:\n  dpeth: 3\n"))[0] == 1
    explained = " ".join(plsdet("train", "--help-settings")[1].split())
    assert "Splits between a root and a leaf" in explained
