import threading

import pytest
import torch

from plsdet_torch import InputError
from plsdet_torch.data import sources
from plsdet_torch.data.labels import read_dataset
from plsdet_torch.training.loading import FrameLoader, prepared, sharing_the_cores
from plsdet_torch.training.memory import CPU
from tests.media import write_text
from tests.training.toy import write_walk

FRAME_BYTES = 3 * 176 * 256


@pytest.fixture
def decoded(monkeypatch):
    """A semaphore that counts the images which are decoded."""
    count = threading.Semaphore(0)
    read_image = sources.read_image

    def counted(path):
        count.release()
        return read_image(path)

    monkeypatch.setattr(sources, "read_image", counted)
    return count


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("capacity", [2 * FRAME_BYTES, None])
def test_frames_are_those_of_the_clips_whatever_is_kept(threads, capacity, tiny, tmp_path):
    torch.set_num_threads(threads)
    (video,) = read_dataset(write_walk(tmp_path, 8)).clips
    loader = FrameLoader(capacity)
    for clips in [video.only([1, 4])], [*read_dataset(tiny).clips, video]:
        expected = [pair for clip in clips for pair in clip.frames()]
        for loaded, (frame, labels) in zip(loader.frames(clips), expected, strict=True):
            assert torch.equal(loaded.frame.pixels, frame.pixels)
            assert torch.equal(loaded.labels.boxes, labels.boxes)


@pytest.mark.parametrize(("capacity", "is_read_again"), [(7, False), (6, True)])
def test_frames_are_decoded_during_other_work_and_kept_within_the_capacity(
    capacity, is_read_again, tiny, decoded
):
    torch.set_num_threads(2)
    clips = read_dataset(tiny).clips
    loader = FrameLoader(capacity * FRAME_BYTES)
    with loader.prefetching(clips):
        assert all(decoded.acquire(timeout=60) for _ in range(capacity))
    assert len(list(loader.frames(clips))) == 7
    assert decoded.acquire(blocking=False) == is_read_again


def test_a_frame_past_the_end_is_named(tmp_path):
    write_text(write_walk(tmp_path, 3) / "gt/gt.txt", "2,1,9,9,41,100,1\n9,1,9,9,41,100,1\n")
    with pytest.raises(InputError, match="frame 9 is labelled but missing"):
        list(FrameLoader().frames(read_dataset(tmp_path, unlisted="skip").clips))


def test_later_batches_are_prepared_while_the_first_is_used():
    torch.set_num_threads(2)
    is_ahead = threading.Event()

    def augment(number):
        if number == 7:
            is_ahead.set()
        return number

    batches = prepared(range(20), abs, augment, CPU)
    with sharing_the_cores():
        assert next(batches) == 0 and is_ahead.wait(60)
        assert list(batches) == list(range(1, 20)) and torch.get_num_threads() == 1
    assert torch.get_num_threads() == 2
