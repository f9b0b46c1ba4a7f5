import math
from dataclasses import replace

import pytest
import scipy.io
import torch

from plsdet_torch import Detections, InputError
from plsdet_torch.boxes import from_xywh
from plsdet_torch.data.labels import Labels, read_dataset
from plsdet_torch.evaluation import PROTOCOLS, Protocol, detect_labelled, evaluate
from tests.toolbox import load_toolbox_model, reference_pairs

REFERENCE = {
    "inria_hog": 43.54, "inria_acf": 17.29, "inria_ldcf": 13.18,
    "TUD-Campus_acf": 36.16, "TUD-Campus_ldcf": 45.71,
    "TUD-Stadtmitte_acf": 23.96, "TUD-Stadtmitte_ldcf": 22.73,
    "PETS09-S2L1_acf": 21.34, "PETS09-S2L1_ldcf": 21.45,
}  # fmt: skip


def found(*rows):
    table = torch.tensor(rows).float().reshape(-1, 5)
    return Detections(from_xywh(table[:, :4]), table[:, 4])


@pytest.mark.parametrize("name", REFERENCE)
def test_the_peers_scores_are_reproduced(name, shared):
    place = name.rpartition("_")[0]
    dataset = read_dataset(
        shared / "data" / ("INRIAPerson" if place == "inria" else f"MOT15/{place}")
    )
    curve = evaluate(
        reference_pairs(shared / f"reference/detections/{name}.csv", dataset),
        PROTOCOLS[dataset.protocol],
    )
    assert 100 * curve.log_average_miss_rate == pytest.approx(REFERENCE[name], abs=0.05)


def test_the_caltech_benchmarks_score_is_reproduced(shared):
    truth = scipy.io.loadmat(shared / "reference/caltech/gt-Reasonable.mat")["gt"][0]
    detections = scipy.io.loadmat(shared / "reference/caltech/dt-ACF-Caltech.mat")["dt"][0]
    frames = (
        (
            Labels.of_rows([[*row[:5], 1] for row in people.tolist()]),
            found(*(row[:5] for row in other.tolist())),
        )
        for people, other in zip(truth, detections, strict=True)
    )
    unbounded = replace(
        PROTOCOLS["caltech-reasonable"], bounds=Protocol().bounds
    )  # Already filtered.
    assert evaluate(frames, unbounded).log_average_miss_rate == pytest.approx(0.442191, abs=1e-4)


@pytest.mark.parametrize("name", ["acf", "ldcf"])
def test_the_toolboxs_models_score_as_they_do_in_the_toolbox(name, shared):
    detector = load_toolbox_model(shared / f"reference/models/{name.title()}InriaDetector.mat")
    curve = evaluate(
        detect_labelled(detector, read_dataset(shared / "data/INRIAPerson").clips),
        PROTOCOLS["inria"],
    )
    assert 100 * curve.log_average_miss_rate == pytest.approx(REFERENCE[f"inria_{name}"], abs=1)


def test_a_curve_worked_by_hand():
    labels = Labels.of_rows(
        [[0, 0, 41, 100, 0, 1], [100, 0, 41, 100, 0, 1], [300, 0, 300, 300, 1, 1]]
    )
    detections = found(
        [0, 0, 41, 100, 9],  # A hit.
        [310, 0, 41, 100, 8],  # Two in the ignored region.
        [400, 0, 41, 100, 7],
        [2, 0, 41, 100, 6],  # A second box on the first person.
        [100, 5, 41, 100, 5],  # A hit.
    )
    curve = evaluate([(labels, detections), *[(Labels.of_rows([]), found())] * 4], Protocol())
    assert curve.hits.tolist() == [True, False, True]
    assert (curve.recall_at(0.19), curve.recall_at(0.2)) == (0.5, 1)
    assert curve.average_precision == pytest.approx((1 + 2 / 3) / 2)
    assert curve.log_average_miss_rate == pytest.approx((0.5**6 * 1e-30) ** (1 / 9))
    assert 6 < curve.threshold_at(0.1) < 6.001
    assert curve.threshold_at(0.2) == -math.inf


def test_caltech_ignores_the_small_the_hidden_and_the_edge():
    rows = [
        [50, 50, 30, 60, 0, 1],
        [50, 50, 20, 49, 0, 1],
        [50, 50, 30, 60, 0, 0.6],
        [1, 50, 30, 60, 0, 1],
    ]
    reasonable = PROTOCOLS["caltech-reasonable"]
    assert reasonable.truth(Labels.of_rows(rows)).ignore.tolist() == [False, True, True, True]
    assert PROTOCOLS["caltech-heavy"].truth(Labels.of_rows(rows)).ignore.tolist() == [
        True,
        True,
        False,
        True,
    ]
    assert reasonable.detections(found([0, 0, 9, 39, 2], [0, 0, 9, 40, 1])).scores.tolist() == [1]


def test_no_detections_miss_everything_and_no_people_is_an_error():
    assert (
        evaluate(
            [(Labels.of_rows([[0, 0, 41, 100, 0, 1]]), found())], Protocol()
        ).log_average_miss_rate
        == 1
    )
    with pytest.raises(InputError, match="no labelled person"):
        evaluate([(Labels.of_rows([]), found())], Protocol())
