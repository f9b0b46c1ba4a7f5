import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize

from plsdet_torch.learn.drwls import drwls_step
from plsdet_torch.learn.pls import fit_pls
from plsdet_torch.learn.sparse import Sparsity, dwspls, spca, spls

QUARTER = Sparsity(level=0.25)


def planted(samples=1500):
    """The first 50 of 400 features depend on the label."""
    x, y = torch.randn(samples, 400), torch.rand(samples) < 0.4
    x[:, :50] += y[:, None] * torch.linspace(0.4, 1, 50) * torch.tensor([1, -1]).repeat(25)
    return x, y


@given(st.floats(-2, 2))
def test_drwls_minimises_its_primal(loading):
    scores, target, weights = (
        torch.randn(20).double(),
        torch.randn(20).double(),
        torch.rand(20).double() + 0.1,
    )
    positive = torch.arange(20) < 8
    scores[positive] += 2
    high, low = scores[positive].mean(), scores[~positive].mean()

    def primal(values):
        t = torch.tensor(values, requires_grad=True)
        spread = (t - torch.where(positive, high, low)).square().sum() / (2 * (high - low) ** 2)
        (loss := (weights * (target - loading * t).square()).sum() + spread).backward()
        return loss.item(), t.grad.numpy()

    direct = minimize(primal, scores.numpy(), jac=True, tol=1e-12).x
    np.testing.assert_allclose(
        drwls_step(scores, target, torch.tensor(loading).double(), weights, positive),
        direct,
        atol=1e-5,
    )


@given(st.integers(1, 200), st.floats(0.01, 1))
def test_a_level_keeps_that_share_of_the_largest_weights(size, level):
    direction = torch.randn(size).double()
    weights = Sparsity(level=level).apply(direction)
    kept = direction.abs().topk(int(np.ceil(round(level * size, 9)))).indices.sort().values
    assert torch.equal(weights.nonzero()[:, 0], kept)
    assert weights.norm() == pytest.approx(1)
    assert (weights * direction >= 0).all()


def test_eta_is_a_share_of_the_largest_absolute_weight():
    weights = Sparsity(eta=0.5).apply(torch.tensor([1.0, -10, 7, -4]))
    torch.testing.assert_close(weights, torch.tensor([0.0, -5, 2, 0]) / 29**0.5)


def test_spls_without_sparsity_is_pls():
    x, y = planted(200)
    torch.testing.assert_close(
        spls(x.double(), y, 3, Sparsity(level=1)).weights,
        fit_pls(x.double(), y, 3, scale=True).weights,
    )


@pytest.mark.parametrize("method", [spls, dwspls])
def test_relevant_features_are_found_and_components_differ(method, device):
    x, y = planted()
    result = method(x.to(device), y.to(device), 4, Sparsity(level=0.125))
    used = result.weights.cpu() != 0
    assert used[0, :50].sum() >= 48
    assert (used.float() @ used.float().T).triu(1).max() < 35
    torch.testing.assert_close(
        (result.scores @ result.scores.T).cpu(), torch.eye(4), atol=1e-4, rtol=0
    )
    assert torch.equal(result.importance().nonzero()[:, 0], result.selected())
    assert result.importance().max() == 1


def test_dwspls_moves_away_from_spls_and_reports_convergence():
    x, y = planted()
    full = dwspls(x, y, 1, QUARTER)
    assert full.converged == (True,)
    assert dwspls(x, y, 1, QUARTER, iterations=1).converged == (False,)
    assert 1e-3 < (full.weights - spls(x, y, 1, QUARTER).weights).norm() < 0.5


def test_spca_finds_correlated_groups(device):
    x = torch.randn(1000, 80)
    x[:, :20] += 3 * torch.randn(1000, 1)
    x[:, 60:] += torch.randn(1000, 1)
    used = spca(x.to(device), 2, QUARTER, 200).weights != 0
    assert sorted(row.nonzero()[:, 0].tolist() for row in used) == [
        list(range(20)),
        list(range(60, 80)),
    ]


@pytest.mark.parametrize("method", [spls, dwspls, lambda x, y, *rest: spca(x, *rest)])
def test_degenerate_data_gives_a_sound_result_or_a_clear_error(method):
    x, y = torch.randn(2, 12).repeat(30, 1), torch.tensor([True, False]).repeat(30)
    x[:, :3] = 7
    result = method(x, y, 4, QUARTER)
    assert len(result.weights) == 1
    assert result.weights.isfinite().all()
    assert not result.weights[:, :3].any()
    with pytest.raises(ValueError, match="no feature varies"):
        method(torch.ones(60, 12), y, 4, QUARTER)


@pytest.mark.parametrize("method", [spls, dwspls])
def test_one_class_is_an_error(method):
    with pytest.raises(ValueError, match="only one class"):
        method(torch.randn(9, 4), torch.ones(9), 2, QUARTER)
