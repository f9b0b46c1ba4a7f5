import math

import torch
from hypothesis import given
from hypothesis import strategies as st

from plsdet_torch.boxes import PaddedDetections, from_xywh
from plsdet_torch.models.rescorer import CUES, Rescorer, neighbourhoods
from plsdet_torch.training.rescoring import fit_rescorer


@given(st.integers(0, 999), st.integers(1, 5))
def test_order_unused_slots_and_far_boxes_change_nothing(seed, count):
    torch.manual_seed(seed)
    rescorer = Rescorer()
    torch.nn.init.normal_(rescorer.conclude[-1].weight)
    boxes = from_xywh(20 + 60 * torch.rand(count + 3, 4))
    boxes[count] += 1000
    scores = torch.randn(count + 3)
    scores[count + 1 :] = -math.inf
    cues = torch.randn(count + 3, CUES)

    def corrections(slots):
        found = PaddedDetections(boxes[None, slots], scores[None, slots])
        return rescorer(cues[None, slots], *neighbourhoods(found))[0]

    order = torch.randperm(count + 3)
    torch.testing.assert_close(
        corrections(order)[order.argsort()][:count], corrections(torch.arange(count))
    )


def test_it_learns_that_a_box_within_a_larger_one_is_wrong():
    person, legs, child = [0.0, 0, 40, 100], [10, 50, 30, 100], [60, 50, 80, 100]
    found = PaddedDetections(torch.tensor([[person, legs, child]] * 400), torch.ones(400, 3))
    rows = (
        torch.tensor([[1.0, 0, 1]] * 400),
        found.scores,
        torch.zeros(400, 3, CUES),
        *neighbourhoods(found),
    )
    rescorer = Rescorer()
    assert not rescorer(*rows[2:]).any()
    fit_rescorer(rescorer, [values.flatten(0, 1) for values in rows], torch.Generator())
    assert (1 + rescorer(*rows[2:])[0]).sigmoid().round().tolist() == [1, 0, 1]
