"""The verifier's samples must say truly where their person is, whatever is done to them."""

from dataclasses import fields

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from plsdet_torch import load
from plsdet_torch.boxes import box_iou, with_aspect
from plsdet_torch.data.labels import Labels, read_dataset
from plsdet_torch.features.geometry import Window
from plsdet_torch.training.augmentation import Augmentation, Augmenter, Views
from plsdet_torch.training.crops import Cropper
from plsdet_torch.training.offsets import box_offsets, moved, overlap_of
from plsdet_torch.training.sampling import Sampler, Sampling, _Hardest, _knowable
from tests.media import pascal_text, write_image, write_text

WINDOW = Window(96, 48, 72, 29.52)


def middle_of_white(crops):
    """Across, in person heights from the crop's centre."""
    white = (crops[:, 0, 44:52] > 128).sum(1).float()
    return white @ (torch.arange(48) - 23.5) / white.sum(1) / 72


@given(st.integers(0, 999))
def test_offsets_lead_to_the_person_and_give_the_overlap(seed):
    corners = torch.rand(2, 9, 2, generator=torch.Generator().manual_seed(seed)) * 30
    boxes, people = (with_aspect(torch.cat([own, 2 * own + 50], 1), 0.41) for own in corners)
    offsets = box_offsets(boxes, people)
    torch.testing.assert_close(moved(boxes, offsets), people, atol=1e-3, rtol=0)
    torch.testing.assert_close(overlap_of(offsets, 0.41), box_iou(boxes, people).diagonal())


@pytest.mark.parametrize("change", [field.name for field in fields(Augmentation)])
def test_each_change_alters_its_share_of_the_crops_and_not_the_originals(change):
    views = Views.centred(torch.randint(256, (200, 3, 96, 48), dtype=torch.uint8))
    before = views.crops.clone()
    changed = Augmenter(Augmentation(**{change: 0.3}), WINDOW, views, torch.Generator())(views)
    assert 35 < (changed.crops != before).flatten(1).any(1).sum() < 85
    assert torch.equal(views.crops, before) and not changed.offsets.any()


def test_a_person_pasted_on_background_becomes_its_target():
    people = Views.centred(torch.full((4, 3, 96, 48), 255, dtype=torch.uint8))
    empty = Views.of_nobody(torch.zeros(60, 3, 96, 48, dtype=torch.uint8))
    crops, offsets = Augmenter(Augmentation(neighbour=1), WINDOW, people, torch.Generator())(empty)
    whole = offsets[:, 0].abs() < 0.18
    assert whole.sum() > 5
    torch.testing.assert_close(middle_of_white(crops[whole]), offsets[whole, 0], atol=0.02, rtol=0)


def test_drawn_views_point_at_their_person(tmp_path):
    image = torch.zeros(300, 400, 3, dtype=torch.uint8)
    image[100:200, 75:86] = 255
    for number in range(4):
        write_image(tmp_path / f"pos/{number}.png", image.numpy())
        write_text(tmp_path / f"annotations/{number}.txt", pascal_text([[60, 100, 101, 200]]))
    cropper = Cropper(WINDOW, 0, torch.device("cpu"))
    settings, proposer = Sampling(views=50, most_views=120, proposals=5), load("acf", device="cpu")
    sampler = Sampler(settings, read_dataset(tmp_path), proposer, cropper, torch.Generator())
    (crops, offsets), proposals = sampler.draw(None)
    assert (len(crops), len(proposals.crops)) == (125, 5)
    near = overlap_of(offsets, 0.41) > 0.4
    assert offsets[near, 0].std() > 0.03
    torch.testing.assert_close(middle_of_white(crops[near]), offsets[near, 0], atol=0.02, rtol=0)


@pytest.mark.parametrize(("complete", "expected"), [(True, [0, 1, 2, 3]), (False, [0, 1])])
def test_boxes_that_may_be_on_unlabelled_or_ignored_people_are_not_taught(complete, expected):
    labels = Labels.of_rows([[100, 100, 41, 100, 0, 1], [300, 0, 200, 300, 1, 1]])
    on, legs, beside, far, ignored = range(5)
    boxes = torch.zeros(5, 4)
    boxes[on], boxes[legs] = torch.tensor([[104, 100, 145, 200], [112, 160, 128, 200]])
    boxes[beside], boxes[far], boxes[ignored] = (
        boxes[on] + torch.tensor([x, 0, x, 0]) for x in (19, -100, 250)
    )
    known = _knowable(boxes, labels, labels.boxes[:1].float(), complete)
    assert torch.equal(known, boxes[expected])


@given(st.integers(1, 30), st.lists(st.integers(1, 9), min_size=1, max_size=12))
def test_the_hardest_views_are_kept(capacity, sizes):
    hardest, errors = _Hardest(capacity), torch.randperm(sum(sizes))
    for own in errors.split(sizes):
        hardest.add(Views(own, own), own)
    kept = torch.cat([views.crops for views in hardest.parts()])
    assert sorted(kept.tolist()) == list(range(sum(sizes)))[-capacity:]
