import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torchvision import ops

from plsdet_torch.boxes import NMS, BoxCoder, Detections, PaddedDetections, box_iou, nms_mask

seeds = st.integers(0, 2**31)


def random_boxes(seed, count=40):
    draws = torch.rand(count, 4, generator=torch.Generator().manual_seed(seed))
    return torch.cat([draws[:, :2] * 60, draws[:, :2] * 60 + 10 + draws[:, 2:] * 30], 1)


@given(seeds, st.booleans())
def test_decoding_undoes_encoding(seed, log_sizes):
    boxes, targets = random_boxes(seed).chunk(2)
    coder = BoxCoder(log_sizes)
    decoded = coder.decode(boxes, coder.encode(boxes, targets))
    torch.testing.assert_close(decoded, targets, atol=1e-3, rtol=0)


def test_deltas_are_in_units_of_the_boxs_sides():
    box = torch.tensor([0.0, 0, 10, 40])
    target = torch.tensor([0.0, 20, 20, 40])
    assert BoxCoder(log_sizes=False).encode(box, target).tolist() == [0.5, 0.25, 1, -0.5]
    assert BoxCoder().encode(box, target)[2:].tolist() == pytest.approx([math.log(2), -math.log(2)])


@given(seeds)
def test_iou_and_nms_agree_with_torchvision(seed):
    boxes = random_boxes(seed)
    scores = torch.rand(len(boxes), generator=torch.Generator().manual_seed(seed))
    torch.testing.assert_close(box_iou(boxes, boxes), ops.box_iou(boxes, boxes))
    expected = ops.nms(boxes, scores, 0.3)
    kept = nms_mask(boxes, scores, scores >= 0, 0.3)
    assert kept.nonzero()[:, 0].tolist() == sorted(expected.tolist())
    padded = NMS(0.3, "union")(PaddedDetections(boxes[None], scores[None]))
    assert torch.equal(padded.boxes[padded.valid], boxes[expected])


def test_suppression_by_union_and_by_the_smaller_box():
    boxes = torch.tensor([[0.0, 0, 40, 100], [10, 10, 30, 60], [15, 0, 55, 100], [30, 0, 70, 100]])
    found = Detections(boxes, torch.tensor([4.0, 3, 2, 1]))[torch.tensor([2, 0, 3, 1])]
    assert NMS(0.4, "union").apply(found).scores.tolist() == [4, 3, 1]
    assert NMS(0.6, "smaller").apply(found).scores.tolist() == [4, 1]


def test_ids_follow_their_boxes():
    found = Detections(random_boxes(0, 3), torch.tensor([1.0, 3, 2]), torch.tensor([7, 8, 9]))
    joined = Detections.join([Detections.empty(), found.best_first().to("cpu"), found[0]])
    assert joined.ids.tolist() == [8, 9, 7, 7]
    with pytest.raises(ValueError, match="ids"):
        Detections(found.boxes, found.scores, found.ids[:2])
