from fractions import Fraction

import numpy as np
import pytest
import torch
import trackeval
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.util.tensor_util import make_ndarray

from plsdet_torch import Detections
from plsdet_torch.data.labels import Labels, read_dataset
from plsdet_torch.data.results import pair_results
from plsdet_torch.evaluation import Curve, Protocol, evaluate
from plsdet_torch.evaluation.mistakes import worst_mistakes
from tests.labelled import LEFT, RIGHT, mot_row, mot_rows, score, voc, write_files
from tests.media import write_video

FAR = [60, 130, 72, 158]


def test_identity_scores_worked_by_hand(tmp_path, plsdet):
    # One of two people changes id halfway through.
    found = mot_rows(range(1, 6), 1) + "".join(
        mot_row(frame, 1, LEFT, 1) + mot_row(frame, 9, RIGHT, 1) for frame in range(6, 11)
    )
    write_files(tmp_path, {"walk/gt/gt.txt": mot_rows(range(1, 11)), "out/walk.txt": found})
    figures = score(plsdet, tmp_path / "walk", tmp_path / "out")
    assert [figures[name] for name in ("idf1", "hota", "mota")] == pytest.approx(
        [0.75, 0.75**0.5, 0.95]
    )
    assert [figures[name] for name in ("id_switches", "ids", "labelled_ids")] == [1, 3, 2]
    _, table, _ = plsdet("evaluate", "--data", tmp_path / "walk", "--results", tmp_path / "out")
    assert table.splitlines()[-1].split()[:3] == ["75.00%", "86.60%", "95.00%"]


def test_identity_scores_are_those_of_trackevals_own_pipeline(tmp_path, plsdet):
    random = np.random.default_rng(0)
    for name in "a", "b":
        truth = found = ""
        for frame in range(1, 21):
            for person, (flag, kind) in enumerate([(1, 1)] * 3 + [(0, 1), (0, 7), (0, 3)], 1):
                box = np.array(LEFT) + [25 * person + frame, 0] * 2
                truth += mot_row(frame, person, box, flag, kind, 1)
                if random.random() < 0.8:
                    alias = person + 10 * (frame > 4 * person)
                    found += mot_row(frame, alias, box + random.integers(-9, 9, 4), 1, -1, -1, -1)
        write_files(tmp_path, {f"gt/{name}/gt/gt.txt": truth, f"out/ours/data/{name}.txt": found})
    dataset = trackeval.datasets.MotChallenge2DBox(
        {
            "GT_FOLDER": str(tmp_path / "gt"),
            "TRACKERS_FOLDER": str(tmp_path / "out"),
            "SKIP_SPLIT_FOL": True,
            "SEQ_INFO": {"a": 20, "b": 20},
            "PRINT_CONFIG": False,
        }
    )
    sequences = {
        name: dataset.get_preprocessed_seq_data(
            dataset.get_raw_seq_data("ours", name), "pedestrian"
        )
        for name in "ab"
    }
    figures = score(plsdet, tmp_path / "gt", tmp_path / "out/ours/data")
    metrics = trackeval.metrics
    for name, metric in (
        ("IDF1", metrics.Identity()),
        ("HOTA", metrics.HOTA()),
        ("MOTA", metrics.CLEAR()),
    ):
        theirs = metric.combine_sequences(
            {key: metric.eval_sequence(data) for key, data in sequences.items()}
        )
        assert figures[name.lower()] == pytest.approx(np.mean(theirs[name]))


def test_too_many_ids_cost_the_identity_scores_alone(tmp_path, plsdet):
    rows = "".join(mot_row(1 + person // 100, person, LEFT, 1) for person in range(4100))
    write_files(tmp_path, {"walk/gt/gt.txt": rows, "out/walk.txt": rows})
    figures = score(plsdet, tmp_path / "walk", tmp_path / "out")
    assert (figures["ap50"], "idf1" in figures) == (1, False)
    assert "8,200 ids in one video are past the limit of 8,000" in figures["notes"][0]


def test_detections_with_no_ids_get_no_identity_scores(tmp_path, plsdet):
    write_files(
        tmp_path, {"walk/gt/gt.txt": mot_rows([1]), "out/walk.txt": mot_row(1, -1, LEFT, 1)}
    )
    assert "idf1" not in score(plsdet, tmp_path / "walk", tmp_path / "out")


@pytest.mark.parametrize(
    ("labels", "place"),
    [({"gt/gt.txt": mot_row(1, 1, LEFT)}, 1), ({"walk.xml": voc(("person", LEFT))}, "walk")],
)
def test_more_regions_and_small_people_can_be_ignored(labels, place, tmp_path, plsdet):
    found = mot_row(1, -1, RIGHT, 3) + mot_row(1, -1, FAR, 2) + mot_row(1, -1, LEFT, 1)
    write_files(tmp_path, {"out/walk.txt": found, "more.csv": f"{place},110,20,40,100,0.6"})
    call = plsdet, write_files(tmp_path / "walk", labels), tmp_path / "out"
    ignoring = "--ignore", tmp_path / "more.csv"
    assert score(*call)["ap50"] == pytest.approx(1 / 3)
    assert score(*call, *ignoring)["ap50"] == 0.5
    assert score(*call, *ignoring, "--people-from", 50)["ap50"] == 1


def test_a_crowd_is_matched_as_a_few_people_are():
    boxes = torch.tensor(LEFT).double() + 50 * torch.arange(700)[:, None]
    found = Detections(boxes.repeat(2, 1), torch.arange(1400.0, 0, -1))
    assert (
        evaluate([(Labels.of(boxes), found)], Protocol()).hits.tolist()
        == [True] * 700 + [False] * 700
    )


def test_precision_and_operating_points():
    curve = Curve(
        np.array([4.0, 3, 2, 1]), np.array([True, False, True, False]), people=4, images=2
    )
    assert curve.at_threshold(2) == pytest.approx((2 / 3, 0.5, 4 / 7, 0.5))
    assert curve.precision_at(np.array([0.25, 0.3, 0.51])).tolist() == [1, 2 / 3, 0]


@pytest.mark.parametrize("step", [1, 14], ids=["in every frame", "now and then"])
def test_the_mistakes_that_are_shown_differ(step, tmp_path):
    frames = range(1, 41)
    lamp = "".join(
        mot_row(frame, -1, np.add(FAR, [frame, 0] * 2), 5 + frame) for frame in frames[::-step]
    )
    other = mot_row(3, -1, [170, 0, 190, 50], 1)
    write_files(tmp_path, {"walk/gt/gt.txt": mot_rows(frames), "out/walk.txt": lamp + other})
    dataset = read_dataset(tmp_path / "walk")
    wrong, missed = worst_mistakes(
        dataset.clips, pair_results(dataset, tmp_path / "out"), Protocol()
    )
    assert [mistake.caption for mistake in wrong] == ["false 45", "false 1"]
    assert sorted(mistake.person for mistake in missed) == [1, 2]


@pytest.mark.parametrize("aspect", [Fraction(1, 2), Fraction(2)])
def test_protocols_apply_to_the_picture_as_it_is_shown(aspect, tmp_path, plsdet):
    stretch = np.array([max(aspect, 1), 1 / min(aspect, 1)] * 2, float)
    person = np.array([40, 20, 64, 80]) / stretch  # Shown 60 px tall, so it counts.
    # Aside by a quarter of its width is a hit, and by a half is not.
    found = [np.add(person, np.array([shift, 0] * 2) / stretch) for shift in (6, 12)]
    rows = mot_row(1, -1, found[0], 2) + mot_row(2, -1, found[1], 1)
    truth = mot_rows([1, 2], boxes=[person])
    write_files(tmp_path, {"walk/gt/gt.txt": truth, "out/walk.txt": rows})
    write_video(tmp_path / "walk/a.mp4", [np.zeros((96, 96, 3), np.uint8)] * 2, aspect=aspect)
    figures = score(plsdet, tmp_path / "walk", tmp_path / "out")
    assert (figures["people"], figures["ap50"]) == (2, 0.5)
    (clip,) = read_dataset(tmp_path / "walk").clips
    assert [labels.pixel_aspect for _, labels in clip.frames()] == [aspect] * 2


def test_earlier_pictures_and_logs_are_kept(tmp_path, plsdet):
    data = write_files(
        tmp_path / "data", {"a.png": 0, "a.xml": voc(("person", LEFT), ("person", RIGHT))}
    )
    out = write_files(tmp_path / "out", {"mistakes.png": 7})
    mine = (out / "mistakes.png").read_bytes()
    write_files(tmp_path, {"found/a.txt": mot_row(1, -1, LEFT, 1), "logs/x": ""})
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path)
        (tmp_path / "logs/found").mkdir()
        score(plsdet, data, "found", "--out", out, "--logdir", "logs")
    assert (out / "mistakes.png.replaced-1").read_bytes() == mine
    assert {path.name for path in out.glob("*.png")} == {
        "curve.png",
        "precision-recall.png",
        "mistakes.png",
    }
    log = EventAccumulator(str(tmp_path / "logs/found-2")).Reload()
    assert log.Scalars("final/ap50")[0].value == 0.5
    (curve,) = log.Tensors("evaluation/curve")
    assert make_ndarray(curve.tensor_proto)[-2:, 0].tolist() == [1, 0.5]  # Precision and recall.
    assert len(log.Tags()["images"]) == 3
