import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from plsdet_torch.learn.network import Layers, Network


@given(
    st.integers(1, 9), st.integers(1, 9), st.lists(st.sampled_from([1, 2]), min_size=1, max_size=3)
)
def test_a_frozen_network_predicts_as_it_did_while_learning(rows, columns, strides):
    network = Network((3, rows, columns), Layers((6,) * len(strides), tuple(strides), 8), 2)
    generator = torch.Generator().manual_seed(0)
    planes = torch.randn(400, 3, rows, columns, generator=generator) * 5 + 9
    network.initialise(planes, generator)
    with torch.no_grad():
        for layer in network.layers:
            layer.gain.uniform_(0.5, 2, generator=generator)
            layer.bias.normal_(generator=generator)
        for _ in range(70):  # Until the running statistics are the batch's.
            learning = network(planes, learning=True)
    predicted = network.freeze()(planes)
    assert not predicted.requires_grad
    assert (predicted - learning).abs().mean() < 0.1 * learning.std(0).mean()


@pytest.mark.parametrize("shape", [{"widths": (8,)}, {"strides": (1, 2, 3, 1)}, {"hidden": 10**6}])
def test_impossible_layers_are_refused(shape):
    with pytest.raises(ValueError, match="must"):
        Layers(**shape)
