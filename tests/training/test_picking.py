import numpy as np
import torch

from plsdet_torch import load
from plsdet_torch.data.sources import Source
from plsdet_torch.training.picking import _Candidate, _most_useful, _spaced, pick_frames
from tests.media import street, write_image, write_text, write_video

SURE, UNSURE = torch.tensor([0.99, 0.02]), torch.tensor([0.55, 0.62, 0.99])


def candidates(unsure, looks):
    return [
        _Candidate(0, number, UNSURE if number in unsure else SURE, look)
        for number, look in enumerate(looks)
    ]


def test_the_frames_with_scores_near_the_threshold_are_picked():
    assert _most_useful(candidates({7, 31, 50}, 99 * torch.rand(60, 9)), 0.6, 3) == [7, 31, 50]


def test_one_doubtful_moment_is_picked_once():
    looks = 99 * torch.rand(60, 9)
    looks[20:25] = looks[20]
    picked = _most_useful(candidates(range(20, 25), looks), 0.6, 4)
    assert len(set(picked)) == 4
    assert len(set(picked) & set(range(20, 25))) == 1
    assert min(np.diff(picked)) >= 8


def test_candidates_span_all_sources_evenly(tmp_path):
    video = Source(write_video(tmp_path / "a.mp4", [street()[:32, :32]] * 40), "a")
    stills = [Source(tmp_path / f"{number}.png", "") for number in range(20)]
    spaced = dict(_spaced([video, *stills], range(40), 6))
    assert list(spaced) == [0, 1, 11]
    assert list(spaced[0]) == [0, 10, 20, 30]


def test_as_many_frames_as_asked_for_are_picked_from_those_that_can_be_read(tmp_path):
    frames = [np.roll(street()[:128], 9 * shift, 1) for shift in range(8)]
    video = Source(write_video(tmp_path / "a.mp4", frames), "a")
    still = Source(write_image(tmp_path / "b.png", street()), "b")
    broken = Source(write_text(tmp_path / "c.png", "words"), "c")
    detector = load(device="cpu")
    picked = pick_frames(detector, [video, broken, still], 4)
    assert sum(map(len, picked.values())) == 4
    assert pick_frames(detector, [video, broken, still], 30, range(2, 5)) == {
        video: [2, 3, 4],
        still: [0],
    }
    assert pick_frames(detector, [broken], 3) == {}
