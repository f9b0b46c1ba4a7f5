import pytest
import torch

from plsdet_torch.learn.pls import fit_pls
from plsdet_torch.online.ring import RingRegression


@pytest.mark.parametrize(("capacity", "features"), [(60, 8), (12, 30)], ids=["sums", "rows"])
def test_after_10000_updates_the_fit_is_that_of_the_latest_samples(capacity, features, device):
    ring = RingRegression(capacity, features, 2, 3, device)
    x = (torch.randn(10_000, 5, features) + torch.linspace(100, 0, 10_000)[:, None, None]).to(
        device
    )
    y, valid = (
        x[..., :2] + torch.randn(10_000, 5, 2).to(device),
        torch.rand(10_000, 5).to(device) < 0.7,
    )
    for update in zip(x, y, valid, strict=True):
        ring.add(*update)
    ring.refit()
    x, y = x[valid][-capacity:], y[valid][-capacity:]
    expected = fit_pls(x.double(), y.double(), 3).predict(x.double()).float()
    torch.testing.assert_close(ring.predict(x), expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("features", [4, 40])
def test_empty_constant_and_part_filled_buffers(features, device):
    ring, valid = (
        RingRegression(20, features, 1, 3, device),
        torch.ones(6, dtype=torch.bool, device=device),
    )
    x, y = torch.randn(6, features, device=device), torch.randn(6, 1, device=device)
    ring.add(x * torch.nan, y, ~valid)
    ring.refit()
    assert not ring.informative
    assert ring.predict(x).eq(0).all()
    ring.add(x, torch.full_like(y, 3), valid)
    ring.refit()
    assert not ring.informative
    torch.testing.assert_close(ring.predict(x), torch.full_like(y, 3))
    ring.add(x + 1, y, valid)
    ring.refit()
    assert ring.informative
    expected = fit_pls(torch.cat([x, x + 1]), torch.cat([torch.full_like(y, 3), y]), 3).predict(x)
    torch.testing.assert_close(ring.predict(x), expected, atol=1e-4, rtol=1e-4)
