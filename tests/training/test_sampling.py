"""Samples must say truly where their person is, whatever is done to them."""

from dataclasses import fields, replace
from fractions import Fraction
from functools import partial

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from plsdet_torch import load
from plsdet_torch.boxes import box_iou, with_aspect
from plsdet_torch.data.frames import Frame
from plsdet_torch.data.labels import Labels, read_dataset
from plsdet_torch.features.geometry import Window
from plsdet_torch.training import load_recipe
from plsdet_torch.training.augmentation import Augmentation, Augmenter
from plsdet_torch.training.loading import FrameLoader, LabelledFrame
from plsdet_torch.training.matching import is_background, is_known, is_misplaced
from plsdet_torch.training.memory import CPU
from plsdet_torch.training.optimisation import OptimiserSettings, shuffled_batches
from plsdet_torch.training.recipe import Sampling
from plsdet_torch.training.samples import (
    BOX_CODER,
    NOBODY_NEAR,
    Cropper,
    HardestSamples,
    Placements,
    Samples,
    in_batches,
    iou_of,
)
from plsdet_torch.training.sampling import PROPOSAL_SCATTER, Sampler, some_people, visiting_order
from plsdet_torch.training.split import Part, count_people
from plsdet_torch.training.trainer import Workspace
from plsdet_torch.training.verified import VerifiedTrainer
from tests.media import pascal_text, write_image, write_text, write_video

WINDOW = Window(96, 48, 72, 29.52)
CROPPER = Cropper.with_margin(WINDOW, 0)
LABELS = Labels.of_rows([[100, 100, 41, 100, 0, 1], [300, 0, 200, 300, 1, 1]])


def sampler(**options):
    return Sampler(FrameLoader(), WINDOW, torch.Generator(), **options)


def assert_white_is_at_the_deltas(samples, window=WINDOW):
    rows, columns = samples.crops.shape[2:]
    white = (samples.crops[:, 0, rows // 2 - 3 : rows // 2 + 3] > 128).sum(1).float()
    across = (torch.arange(columns) + 0.5) / columns - 0.5
    middle = white @ across / white.sum(1) * window.width / window.person_width
    torch.testing.assert_close(middle, samples.deltas[:, 0], atol=0.05, rtol=0)


@pytest.fixture
def poles(tmp_path):
    """Four images in which the person is a white pole."""
    image = np.zeros((300, 400, 3), np.uint8)
    image[100:200, 75:86] = 255
    for number in range(4):
        write_image(tmp_path / f"pos/{number}.png", image)
        write_text(tmp_path / f"annotations/{number}.txt", pascal_text([[60, 100, 101, 200]]))
    return read_dataset(tmp_path).clips


@given(st.integers(0, 999))
def test_deltas_give_the_iou_of_boxes_of_one_shape(seed):
    corners = torch.rand(3, 9, 2, generator=torch.Generator().manual_seed(seed)) * 30
    drawn = [torch.cat([some, 2 * some + 50], 1) for some in corners]
    boxes, people, corrected = (with_aspect(some, 0.41) for some in drawn)
    deltas = BOX_CODER.encode(boxes, drawn[1])
    torch.testing.assert_close(iou_of(deltas), box_iou(boxes, people).diagonal())
    correction = BOX_CODER.encode(boxes, drawn[2])
    torch.testing.assert_close(iou_of(deltas, correction), box_iou(corrected, people).diagonal())


def test_deltas_give_the_persons_own_width_as_the_crop_shows_it(poles):
    for some in sampler().around_people(poles, 20, PROPOSAL_SCATTER):
        widths = (some.boxes[:, 2] - some.boxes[:, 0]) * some.stretch * some.deltas[:, 2].exp()
        torch.testing.assert_close(
            widths[iou_of(some.deltas) > 0].mean(),
            some.labelled.labels.boxes[0, ::2].diff()[0].float(),
        )


@pytest.mark.parametrize("change", [field.name for field in fields(Augmentation)])
def test_each_change_alters_its_share_of_the_crops_and_not_the_originals(change):
    samples = Samples(torch.randint(256, (200, 3, 96, 48), dtype=torch.uint8), torch.zeros(200, 4))
    before = samples.crops.clone()
    changed = Augmenter(Augmentation(**{change: 0.3}), CROPPER, samples, torch.Generator())(samples)
    assert 35 < (changed.crops != before).flatten(1).any(1).sum() < 85
    assert torch.equal(samples.crops, before) and not changed.deltas.any()


@pytest.mark.parametrize("size", [(96, 48), (64, 32), (64, 64)])
def test_a_person_pasted_on_background_becomes_its_target(size, poles):
    cropper = Cropper(WINDOW, size)
    donors = cropper(list(sampler().on_people(poles, jitter=3)))
    empty = Samples(torch.zeros(90, 3, *size).byte(), torch.tensor(NOBODY_NEAR).repeat(90, 1))
    pasted = Augmenter(Augmentation(neighbour=1), cropper, donors, torch.Generator())(empty)
    whole = pasted.take((pasted.deltas[:, :2].abs() < torch.tensor([0.5, 0.2])).all(1))
    assert whole.size > 5
    assert_white_is_at_the_deltas(whole)


def test_batches_point_at_their_person_though_half_are_mirrored(poles):
    samples = CROPPER(list(sampler(vary=True).around_people(poles, 25, PROPOSAL_SCATTER)))
    samples = samples.take((iou_of(samples.deltas) > 0.4) & (samples.deltas[:, 0] > 0.1))
    settings = OptimiserSettings(epochs=4, batch_size=4)
    count, batches = shuffled_batches(
        samples, settings, lambda chunk, _: chunk, torch.Generator(), CPU
    )
    seen = Samples.join(list(batches))
    assert seen.size == 4 * count == 4 * samples.size > 0
    assert (seen.deltas[:, 0] < 0).sum() == seen.size / 2
    assert_white_is_at_the_deltas(seen)


def test_each_verifier_is_given_the_crops_that_it_detects_on(poles, monkeypatch):
    model = load(device="cpu").model
    part = Part(poles, [])
    recipe = replace(load_recipe("default"), detector=model.settings)
    trainer = VerifiedTrainer(recipe, Workspace(part, part, CPU))
    trainer.proposer = model.proposer
    drawn = trainer.draw(part, Sampling(per_person=50, most_samples=120, proposals=5), 1, None)

    pixels = torch.randint(256, (3, 300, 400), dtype=torch.uint8)
    box = with_aspect(torch.tensor([[60.3, 90, 101, 207.7]]), WINDOW.aspect)
    labelled = LabelledFrame(Frame(0, None, pixels), LABELS, poles[0])
    placements = Placements(labelled, box, torch.zeros(1, 4), torch.ones(1))
    cut = {name: cropper([placements]) for name, cropper in trainer._croppers.items()}
    for name, samples in drawn.items():
        assert samples.size == 125
        assert_white_is_at_the_deltas(
            samples.take(iou_of(samples.deltas) > 0.4), recipe.detector.crop
        )
        verifier = model.get_submodule(name)
        assert samples.crops.shape[2:] == verifier.settings.size
        detected = verifier(pixels[None], box[None]).objectness[0]
        torch.testing.assert_close(verifier.predict(cut[name].crops).objectness, detected)


def test_people_are_cut_as_a_player_shows_them(tmp_path):
    stored = np.zeros((160, 80, 3), np.uint8)
    stored[30:130, 20:30] = 255
    write_video(tmp_path / "narrow.mp4", [stored] * 2, aspect=Fraction(2))
    write_text(tmp_path / "gt/gt.txt", "1,1,16,31,20,100,1\n")
    samples = CROPPER(list(sampler().on_people(read_dataset(tmp_path).clips)))
    assert (samples.crops[0, 0, 48] > 128).sum() == pytest.approx(20 * 0.72, abs=1)
    assert_white_is_at_the_deltas(samples)


def test_a_limit_on_people_leaves_the_others_ignored(tiny):
    chosen = some_people(read_dataset(tiny).clips, 5, torch.Generator())
    assert count_people(chosen) == 5
    assert all(len(clip.labels[0].boxes) == 2 and count_people([clip]) for clip in chosen)


@pytest.mark.parametrize("wanted", [6, 40, 200])
def test_mining_covers_a_whole_video_but_only_its_labelled_frames(wanted, tmp_path):
    frames = [np.full((96, 96, 3), 2 * number, np.uint8) for number in range(120)]
    write_video(tmp_path / "long.mkv", frames, "ffv1", "bgr0")
    write_text(tmp_path / "gt/gt.txt", "".join(f"{n},1,1,1,4,9,1\n" for n in range(1, 121, 3)))
    clips = visiting_order(read_dataset(tmp_path, "train").clips, wanted, torch.Generator())
    is_wrong = partial(is_background, max_overlap=0.1)
    mined = CROPPER(list(sampler().negatives(clips, is_wrong, (wanted, 25), None, [])))
    numbers = mined.crops[:, 0, 0, 0] // 2
    assert not (numbers % 3).any()
    assert (numbers // 60).bincount().tolist() == [wanted // 2] * 2 and numbers.max() >= 99


def test_negatives_keep_clear_of_people_and_misplaced_ones_do_not():
    corners = torch.rand(4000, 2) * 400
    boxes = with_aspect(torch.cat([corners, corners + 30 + 200 * torch.rand(4000, 1)], 1), 0.41)
    clear = boxes[is_background(boxes, LABELS, 0.1)]
    assert box_iou(clear, LABELS.boxes[:1]).max() < 0.1
    assert box_iou(clear, LABELS.boxes[1:], "first").max() < 0.1
    iou = box_iou(boxes[is_misplaced(boxes, LABELS, 0.41)], LABELS.boxes[:1])
    assert 0 < iou.min() <= iou.max() < 0.5


@pytest.mark.parametrize(("is_complete", "count"), [(True, 4), (False, 2)])
def test_boxes_that_may_be_on_unlabelled_or_ignored_people_are_not_taught(is_complete, count):
    on = torch.tensor([104.0, 100, 145, 200])
    legs = torch.tensor([112.0, 160, 128, 200])
    beside, far, ignored = (on + torch.tensor([x, 0, x, 0]) for x in (19, -100, 250))
    known = is_known(torch.stack([on, legs, beside, far, ignored]), LABELS, 0.41, is_complete)
    assert known.tolist() == [index < count for index in range(5)]


def test_only_boxes_that_could_complete_a_truncated_person_are_not_taught():
    bust = replace(Labels.of_rows([[100, 100, 80, 100, 1, 1]]), truncated=torch.tensor([True]))
    whole, face, far = [90.0, 100, 190, 340], [130, 100, 146, 140], [300, 100, 340, 200]
    known = is_known(torch.tensor([whole, face, far]), bust, 0.41, True)
    assert known.tolist() == [False, True, True]


@given(st.integers(1, 30), st.lists(st.integers(0, 9), min_size=1, max_size=12))
def test_the_hardest_samples_are_kept(capacity, sizes):
    hardest = HardestSamples(capacity)
    for errors in torch.randperm(sum(sizes)).split(sizes):
        hardest.add(Samples(errors, errors), errors)
    kept = Samples.join(hardest.parts()).crops
    assert sorted(kept.tolist()) == list(range(sum(sizes)))[-capacity:]


@given(st.integers(1, 12), st.lists(st.integers(0, 30), min_size=1, max_size=8))
def test_batches_are_full_and_in_order(size, sizes):
    numbers = torch.arange(sum(sizes))
    placements = (Placements(None, some, some, some) for some in numbers.split(sizes))
    batches = [
        torch.cat([part.boxes for part in batch]).tolist() for batch in in_batches(placements, size)
    ]
    assert batches == [some.tolist() for some in numbers.split(size) if len(some)]
