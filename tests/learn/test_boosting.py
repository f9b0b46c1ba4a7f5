import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from plsdet_torch.learn.boosting import Boosting, boost, quantise


def ring(samples=1500):
    x = torch.randn(samples, 6)
    return x, x[:, :2].norm(dim=1) < 1


@given(st.floats(0, 1e3), st.floats(-1e3, 1e3))
def test_quantising_errs_by_at_most_half_a_step(scale, offset):
    x = torch.randn(600, 3) * scale + offset
    bins, low, step = quantise(x)
    assert ((low + bins.T * step - x).abs() <= 0.51 * step + 1e-3).all()


@pytest.mark.parametrize("kind", ["discrete", "real"])
def test_boosting_learns_a_ring_and_reports_its_true_loss(kind, device):
    (x, y), (unseen, truth) = ring(), ring()
    forest, losses = boost(x.to(device), y.to(device), 60, Boosting(kind, 2, feature_share=1))
    assert (
        (forest.running_scores(unseen.to(device))[:, -1].cpu() > 0) == truth
    ).float().mean() > 0.96
    sums = forest.running_scores(x.to(device)).cpu().double()
    expected = ((-sums[y]).exp().mean(0) + sums[~y].exp().mean(0)) / 2
    torch.testing.assert_close(torch.tensor(losses).double(), expected, rtol=1e-3, atol=0)
    assert losses == sorted(losses, reverse=True)


def test_the_first_stump_is_adaboosts():
    x, y = torch.arange(10.0)[:, None], torch.tensor([0, 1, 0, 0, 0, 1, 1, 1, 1, 0]).bool()
    forest, _ = boost(x, y, 1, Boosting("discrete", 1))
    assert 4 <= forest.thresholds.item() < 5
    assert forest.leaves[0].tolist() == pytest.approx([-0.5 * math.log(4), 0.5 * math.log(4)])


def test_trees_use_only_candidates_and_are_scaled_by_their_importance():
    (x, y), settings, importance = (
        ring(),
        Boosting("real", 2, feature_share=1),
        torch.linspace(0.2, 0.7, 6),
    )
    candidates = torch.tensor([0, 1, 4])
    assert set(
        boost(x, y, 20, settings, candidates=candidates[1:])[0].features.flatten().tolist()
    ) <= {1, 4}
    plain, weighted = (
        boost(x, y, 1, settings, candidates=candidates, importance=given)[0]
        for given in (None, importance)
    )
    split = plain.features[plain.thresholds.isfinite()]
    torch.testing.assert_close(weighted.leaves, plain.leaves * importance[split].mean())


def test_a_feature_waits_for_its_first_tree():
    first_trees = torch.tensor([0, 6, 0, 0, 0, 0])
    forest, _ = boost(*ring(), 9, Boosting("real", 2, feature_share=1), first_trees=first_trees)
    assert (forest.features == 1).any(1).tolist().index(True) == 6


def test_separable_data_ends_early_and_hopeless_data_is_an_error():
    y = torch.arange(40) < 20
    assert len(boost(y.float()[:, None], y, 500, Boosting("real"))[0]) < 30
    with pytest.raises(ValueError, match="better than chance"):
        boost(torch.ones(40, 2), y, 5, Boosting())
    with pytest.raises(ValueError, match="both classes"):
        boost(torch.rand(40, 2), y | True, 5, Boosting())


def test_a_gpu_is_waited_for_once_a_tree_and_grows_the_same_tree(card):
    x = torch.randn(256, 6)
    y = x[:, :2].norm(dim=1).argsort().argsort() < 128  # The first weights are then exact.
    settings = Boosting("real", 3, feature_share=0.5)
    importance = torch.linspace(0.2, 0.7, 6)

    def grow(trees, device):
        card.reset()
        given = {"generator": torch.Generator(), "importance": importance.to(device)}
        return boost(x.to(device), y.to(device), trees, settings, **given)[1], card.waits

    _, waits_for_one = grow(1, "cuda")
    losses, waits = grow(6, "cuda")
    assert waits - waits_for_one == 5
    assert losses[0] == pytest.approx(grow(1, "cpu")[0][0])
    assert losses[-1] < losses[0] / 2
