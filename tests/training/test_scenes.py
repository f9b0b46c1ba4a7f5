"""A scene's labels must be true of its pixels, however it was zoomed, cut and crowded."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from plsdet_torch.data.labels import Labels, read_dataset
from plsdet_torch.training import train
from plsdet_torch.training.crowds import _Layer, _paint, crowd
from plsdet_torch.training.degradation import Degradation
from plsdet_torch.training.loading import FrameLoader
from plsdet_torch.training.scenes import SceneMaker, SceneSettings
from plsdet_torch.training.split import Part, count_people
from tests.media import pascal_text, write_image, write_text
from tests.training.toy import recall, recipe


@pytest.fixture(scope="module")
def slabs(tmp_path_factory):
    """People who are white all over their box, on black."""
    folder = tmp_path_factory.mktemp("slabs")
    for number, left in enumerate((20, 200, 330)):
        image = np.zeros((300, 400, 3), np.uint8)
        image[90:210, left : left + 50] = 255
        write_image(folder / f"pos/{number}.png", image)
        write_text(folder / f"annotations/{number}.txt", pascal_text([[left, 90, left + 50, 210]]))
    return Part(read_dataset(folder).clips, [])


def scenes_of(part, count, seed=0, **settings):
    maker = SceneMaker(SceneSettings(degradation=Degradation(), **settings), part, FrameLoader())
    return maker(count, torch.Generator().manual_seed(seed))


def covered(boxes, picture, margin):
    y, x = (torch.arange(side) + 0.5 for side in picture.shape[1:])
    left, top, right, bottom = boxes.T[:, :, None, None]
    across = (x > left - margin) & (x < right + margin)
    return (across & (y[:, None] > top - margin) & (y[:, None] < bottom + margin)).any(0)


@pytest.mark.parametrize("crowded", [0, 1])
def test_whatever_is_seen_of_people_lies_in_their_boxes(crowded, slabs):
    part = scenes_of(slabs, 60, crowded=crowded, most_pasted=2)
    assert len(part.clips) == 60
    assert (count_people(part.clips) > 70) == bool(crowded)
    strays = 0
    for clip in part.clips:
        picture = clip.source.pixels
        boxes = clip.labels[0].boxes
        strays += bool(picture[0][~covered(boxes, picture, 3)].any())
        if not crowded:
            assert (picture[0][covered(boxes, picture, -3)] == 255).all()
    assert strays <= 10 * crowded  # Of those who are all but hidden, a sliver may show.


def test_a_seed_gives_the_same_scenes_on_any_number_of_threads(slabs):
    runs = []
    for threads, seed in (1, 0), (2, 0), (2, 1):
        torch.set_num_threads(threads)
        runs.append(
            [clip.source.pixels.sum() for clip in scenes_of(slabs, 12, seed, crowded=0.5).clips]
        )
    assert runs[0] == runs[1] != runs[2]


def test_scenes_of_partly_labelled_frames_give_no_background(tiny):
    dataset = read_dataset(tiny)
    part = scenes_of(Part.of([(dataset.clips, dataset.backgrounds)]), 20)
    assert {clip.source.name[:3] for clip in part.complete} == {"neg"}
    assert 0 < len(part.complete) < 20


def test_the_nearer_person_hides_the_other_and_a_hidden_head_counts_for_half():
    def slab(left, top, height, shade):
        return _Layer(left, top, torch.full((3, height, 40), shade), torch.ones(1, height, 40))

    picture = torch.zeros(3, 200, 100)
    seen = _paint(picture, [slab(0, 50, 100, 1.0), slab(0, 0, 100, 0.5)])
    assert seen.tolist() == pytest.approx([1, 0.5], abs=0.01)
    assert picture[0, [25, 75, 175], 5].tolist() == [0.5, 1, 0]

    hat = _Layer(
        0, 0, torch.ones(3, 110, 40), (torch.arange(110) < 20).float()[:, None].expand(1, -1, 40)
    )
    assert _paint(picture, [hat, slab(0, 0, 100, 0.5)])[1] == pytest.approx(0.4, abs=0.01)


@given(st.integers(0, 9999), st.integers(1, 12))
def test_a_crowd_keeps_the_labels_that_were_there(seed, count):
    labels = Labels.of_rows([[10, 10, 30, 70, 0, 1], [60, 0, 30, 30, 1, 1]])
    cutout = torch.full((4, 128, 50), 255, dtype=torch.uint8)
    everyone = crowd(torch.zeros(3, 96, 144), labels, [cutout], count, np.random.default_rng(seed))
    assert torch.equal(everyone.boxes[:2], labels.boxes)
    assert everyone.ignore.tolist() == [False, True] + [False] * count
    assert ((everyone.visibility >= 0) & (everyone.visibility <= 1)).all()


def test_the_full_recipe_learns_generated_people_from_scenes(toy, tmp_path):
    settings = "--teacher.enabled false --scenes.count 100 --sampling.per_person 5 --sampling.min_height 50"
    detector = train(recipe("default-full", *settings.split()), toy, tmp_path, "cpu")
    assert recall(tmp_path / "model.safetensors", toy) >= 0.75
    assert detector.model.rescorer.conclude[-1].weight.any()
