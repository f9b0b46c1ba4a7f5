import shutil

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from plsdet_torch.data.labels import Clip, Labels, read_dataset
from plsdet_torch.training.split import split, spread_frames
from tests.media import pascal_text, write_image, write_text
from tests.training.toy import write_walk


def write_stills(folder, widths):
    for number, width in enumerate(widths):
        write_image(folder / f"pos/frame{number}.png", np.full((8, width, 3), number, np.uint8))
        write_text(folder / f"annotations/frame{number}.txt", pascal_text([[1, 1, 4, 7]]))
    return read_dataset(folder)


def names(clips):
    return [clip.source.path.stem for clip in clips]


def test_of_one_recording_the_end_is_held_out_whether_it_is_a_video_or_stills(tmp_path):
    training, held_out = split([read_dataset(write_walk(tmp_path / "walk", 10))], 0.3, 0)
    assert list(training.clips[0].labels) == list(range(7))
    assert list(held_out.clips[0].labels) == [7, 8, 9]
    _, held_out = split([write_stills(tmp_path / "stills", [8] * 12)], 0.25, 0)
    assert names(held_out.clips) == ["frame9", "frame10", "frame11"]


def test_unrelated_images_are_held_out_by_the_seed(tmp_path):
    photographs = write_stills(tmp_path, range(8, 28))
    first, again, other = (split([photographs], 0.25, seed) for seed in (0, 0, 1))
    assert names(first[1].clips) == names(again[1].clips) != names(other[1].clips)
    assert sorted(names(first[0].clips + first[1].clips)) == sorted(names(photographs.clips))


def test_no_copy_of_a_held_out_frame_is_trained_on(tmp_path, caplog):
    write_stills(tmp_path / "stills", [8] * 4)
    shutil.copy(tmp_path / "stills/pos/frame3.png", tmp_path / "stills/pos/frame0.png")
    training, _ = split([read_dataset(tmp_path / "stills")], 0.25, 0)
    assert names(training.clips) == ["frame1", "frame2"]
    assert "repeat held-out frames: frame0.png" in caplog.text

    early = write_walk(tmp_path / "early", 10, labelled=range(5))
    whole = write_walk(tmp_path / "whole", 10)
    training, held_out = split([read_dataset(early), read_dataset(whole)], 0.2, 0)
    assert [list(clip.labels) for clip in held_out.clips] == [[4], [8, 9]]
    assert list(training.clips[1].labels) == [0, 1, 2, 3, 5, 6, 7]


def test_only_a_set_with_person_free_images_may_have_unlabelled_people(tiny, tmp_path):
    walk = read_dataset(write_walk(tmp_path, 5))
    training, _ = split([read_dataset(tiny), walk], 0.3, 0)
    assert [clip.source.path.parent.name for clip in training.complete[:-1]] == ["neg"] * 3
    assert training.complete[-1].source is walk.clips[0].source


@given(st.integers(1, 300), st.integers(1, 40))
def test_frames_are_drawn_from_every_stretch(length, most):
    clip = Clip(None, dict.fromkeys(range(0, 5 * length, 5), Labels.of_rows([])))
    (chosen,) = spread_frames([clip], most, torch.Generator())
    assert len(chosen.labels) == min(most, length) and set(chosen.labels) <= set(clip.labels)
    assert np.diff([0, *chosen.labels, 5 * length]).max() <= 5 * (2 * length / most + 1)
