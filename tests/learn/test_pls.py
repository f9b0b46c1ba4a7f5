import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import multivariate_normal
from sklearn.cross_decomposition import PLSRegression
from torch.profiler import profile

from plsdet_torch.learn.pls import Moments, fit_pls
from plsdet_torch.learn.qda import fit_qda
from plsdet_torch.learn.sparse import Sparsity, dwspls, spca, spls


def problem(samples=80, features=12, responses=1):
    x = torch.randn(samples, features).double() * torch.linspace(0.5, 3, features) + 5
    return x, x @ torch.randn(features, responses).double() + torch.randn(samples, responses)


@pytest.mark.parametrize(("responses", "scale"), [(1, False), (1, True), (3, False)])
def test_pls_matches_scikit_learn(responses, scale, device):
    x, y = problem(responses=responses)
    ours = fit_pls(x.to(device), y.to(device), 5, scale=scale)
    theirs = PLSRegression(5, scale=scale, tol=1e-28, max_iter=100_000).fit(x, y)
    np.testing.assert_allclose(ours.coefficients().T.cpu(), theirs.coef_, atol=1e-8, rtol=0)
    np.testing.assert_allclose(
        ours.predict(x.to(device)).cpu(), theirs.predict(x), atol=1e-8, rtol=0
    )
    for found, other in (
        (ours.weights.T, theirs.x_weights_),
        (ours.loadings.T, theirs.x_loadings_),
        (ours.transform(x.to(device)), theirs.x_scores_),
    ):
        np.testing.assert_allclose(found.abs().cpu(), abs(other), atol=1e-8, rtol=0)
    torch.testing.assert_close(
        ours.coefficients(2).cpu(), fit_pls(x, y, 2, scale=scale).coefficients()
    )


def test_vip_follows_its_definition():
    x, y = problem()
    theirs = PLSRegression(4, scale=False).fit(x, y)
    explained = theirs.y_loadings_[0] ** 2 * (theirs.x_scores_**2).sum(0)
    np.testing.assert_allclose(
        fit_pls(x, y, 4).vip() ** 2, 12 * theirs.x_weights_**2 @ explained / explained.sum()
    )


@given(st.integers(10, 60), st.integers(1, 3), st.floats(-1e4, 1e4))
def test_moments_give_the_fit_of_the_rows_that_remain(removed, responses, offset):
    x, y = problem(100, 6, responses)
    moments = Moments(6, responses)
    moments.add(x + offset, y)
    moments.add(x[:removed] + offset, y[:removed], -1)
    expected = fit_pls(x[removed:] + offset, y[removed:], 3).predict(x + offset)
    torch.testing.assert_close(moments.fit(3).predict(x + offset), expected, atol=1e-6, rtol=0)


@given(st.integers(1, 4), st.sampled_from([0.0, 3.0, 1e4]), st.booleans())
def test_duplicate_rows_and_constant_columns_are_harmless_in_float32(distinct, offset, scale):
    x, y = (torch.randn(distinct, 30) + offset).repeat(50, 1), torch.randn(distinct).repeat(50)
    x[:, 3] = 0.1
    model = fit_pls(x, y, 10, scale=scale)
    torch.testing.assert_close(model.predict(x)[:, 0], y, atol=0.02, rtol=0)
    assert model.coefficients().abs().max() < 100
    assert model.coefficients()[3] == 0
    assert model.vip().isfinite().all()


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        (torch.ones(1, 3), torch.ones(1), "two samples"),
        (torch.ones(4, 3), torch.ones(5), "expected responses"),
        (torch.full((4, 3), torch.nan), torch.ones(4), "NaN"),
        (torch.ones(4, 3).long(), torch.ones(4), "float32 or float64"),
    ],
)
def test_bad_matrices_are_refused(x, y, message):
    with pytest.raises(ValueError, match=message):
        fit_pls(x, y, 2)


@pytest.mark.parametrize("offset", [0, 1000])
def test_no_fit_copies_or_changes_the_data(offset):
    x, y, sparsity = torch.randn(4000, 2000) + offset, torch.rand(4000) < 0.5, Sparsity(level=0.25)
    before = x.clone()
    with profile(profile_memory=True) as record:
        (
            fit_pls(x, y, 2, scale=True),
            spls(x, y, 2, sparsity),
            dwspls(x, y, 2, sparsity, 2),
            spca(x, 2, sparsity, 2),
        )
    assert 0 < max(event.self_cpu_memory_usage for event in record.events()) < x.nbytes / 10
    assert torch.equal(x, before)


def test_qda_is_the_difference_of_two_gaussians(device):
    samples, positive = torch.randn(600, 3).double(), torch.arange(600) < 200
    samples[positive] = samples[positive] @ (torch.eye(3) + torch.rand(3, 3)).double() + 1
    logs = [
        multivariate_normal(members.mean(0), members.T.cov()).logpdf(samples)
        for members in (samples[positive], samples[~positive])
    ]
    ours = fit_qda(samples.to(device), positive.to(device)).log_odds(samples.to(device))
    np.testing.assert_allclose(ours.cpu(), logs[0] - logs[1], atol=0.02, rtol=0.01)
