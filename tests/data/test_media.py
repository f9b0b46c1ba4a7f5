"""Awkward files must give the plain file's people, in upright pixels."""

import struct
import zlib
from functools import cache

import av
import numpy as np
import pytest
from PIL import Image

import plsdet_torch as plsdet
from plsdet_torch.data.images import upright_size
from plsdet_torch.data.sources import Source
from tests.media import matched, street, write_image, write_seq, write_text, write_video

T = Image.Transpose
# How a camera stores an upright picture under each EXIF orientation.
STORED = {
    2: T.FLIP_LEFT_RIGHT,
    3: T.ROTATE_180,
    4: T.FLIP_TOP_BOTTOM,
    5: T.TRANSPOSE,
    6: T.ROTATE_90,
    7: T.TRANSVERSE,
    8: T.ROTATE_270,
}


@cache
def detector():
    return plsdet.load(device="cpu")


def frames_of(path):
    return list(Source(path, path.name).frames())


def assert_plain_people(path, count=1):
    frames, expected = frames_of(path), detector()(street())
    assert [frame.number for frame in frames] == list(range(count))
    for frame in frames:
        assert matched(detector()(frame.pixels), expected[expected.scores > 0.9], 0.7) == 1
    return frames


def moving(count):
    return [np.roll(street(), 3 * shift, 1) for shift in range(count)]


@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientations(orientation, tmp_path):
    image, exif = Image.fromarray(street()), Image.Exif()
    exif[0x0112] = orientation
    (image.transpose(STORED[orientation]) if orientation > 1 else image).save(
        tmp_path / "a.jpg", exif=exif, quality=95
    )
    assert_plain_people(tmp_path / "a.jpg")
    assert upright_size(tmp_path / "a.jpg") == image.size


@pytest.mark.parametrize(
    ("mode", "suffix"),
    [("L", "png"), ("P", "png"), ("RGBA", "PNG"), ("CMYK", "jpg"), ("I;16", "png"), ("F", "tif")],
)
def test_image_modes(mode, suffix, tmp_path):
    image = Image.fromarray(street())
    grey = np.asarray(image.convert("L"))
    special = {
        "P": image.quantize(),
        "I;16": Image.fromarray(grey * np.uint16(257)),
        "F": Image.fromarray(grey / np.float32(255)),
    }
    (special.get(mode) or image.convert(mode)).save(tmp_path / f"a.{suffix}")
    assert_plain_people(tmp_path / f"a.{suffix}")


@pytest.mark.parametrize("degrees", [90, 180, 270])
def test_rotated_phone_video(degrees, tmp_path):
    stored = np.rot90(street(), -degrees // 90)
    assert_plain_people(write_video(tmp_path / "a.mp4", [stored] * 2, rotation=degrees), 2)


def test_variable_frame_rate_keeps_each_frames_time(tmp_path):
    frames = assert_plain_people(
        write_video(tmp_path / "a.mkv", [street()] * 4, times=[0, 40, 500, 533]), 4
    )
    assert [frame.time for frame in frames] == pytest.approx([0, 0.04, 0.5, 0.533])


def test_ten_bits_and_odd_sizes(tmp_path):
    assert_plain_people(write_video(tmp_path / "a.mp4", [street()] * 2, pixels="yuv420p10le"), 2)
    frames = assert_plain_people(
        write_video(tmp_path / "b.mp4", [street()[:-1, :-3]] * 2, pixels="yuv444p"), 2
    )
    assert frames[0].pixels.shape[1:] == street()[:-1, :-3].shape[:2]


def test_a_size_change_in_mid_stream(tmp_path):
    larger = np.pad(street(), ((0, 32), (0, 64), (0, 0)), "edge")
    parts = [
        write_video(tmp_path / "part.h264", [frame] * 2).read_bytes()
        for frame in (street(), larger)
    ]
    (tmp_path / "a.h264").write_bytes(b"".join(parts))
    assert assert_plain_people(tmp_path / "a.h264", 4)[3].pixels.shape[1:] == larger.shape[:2]


@pytest.mark.parametrize("declared", [0, 1, 99])
def test_a_wrong_frame_count_in_the_header(declared, tmp_path):
    data = bytearray(write_video(tmp_path / "a.avi", [street()] * 3).read_bytes())
    struct.pack_into("<I", data, data.index(b"avih") + 24, declared)
    struct.pack_into("<I", data, data.index(b"strh") + 40, declared)
    (tmp_path / "a.avi").write_bytes(data)
    assert_plain_people(tmp_path / "a.avi", 3)
    assert_plain_people(write_seq(tmp_path / "a.seq", [street()] * 3, declared=declared), 3)


@pytest.mark.parametrize(("kind", "trailer"), [(2, 8), (2, 16), (200, 8)])
def test_seq_files(kind, trailer, tmp_path):
    frames = frames_of(write_seq(tmp_path / "a.seq", moving(3), kind, trailer))
    assert [frame.time for frame in frames] == [0, 0.1, 0.2]
    np.testing.assert_array_equal(frames[2].pixels.permute(1, 2, 0), moving(3)[2])


def test_a_real_seq_file(shared):
    assert len(frames_of(shared / "data/formats/seq/peds30.seq")) == 30


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi", "a.seq"])
def test_a_cut_off_video_gives_its_frames_and_then_an_error(name, tmp_path):
    path, frames = tmp_path / name, []
    if name == "a.seq":
        write_seq(path, moving(20))
    else:
        write_video(path, moving(20), muxer={"movflags": "+faststart"} if name == "a.mp4" else None)
    assert len(frames_of(path)) == 20
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(plsdet.InputError, match=f"{name}: cut off"):
        for frame in Source(path, name).frames():
            frames.append(frame)
    assert 5 < len(frames) < 20


def test_files_that_hold_no_frames_are_named(tmp_path):
    with av.open(str(tmp_path / "audio.mp4"), "w") as container:
        stream, silence = (
            container.add_stream("aac", 8000),
            av.AudioFrame.from_ndarray(np.zeros((1, 4096), np.float32), "fltp", "mono"),
        )
        silence.sample_rate = 8000
        container.mux(stream.encode(silence) + stream.encode())
    texts = [
        write_text(tmp_path / name, "Some words.\n" * 999)
        for name in ("a.nfo", "a.mp4", "a.jpg", "a.seq")
    ]
    for path in (
        *texts,
        tmp_path / "audio.mp4",
        write_text(tmp_path / "empty.avi", ""),
        tmp_path / "absent.mkv",
    ):
        with pytest.raises(plsdet.InputError, match=f"^.*{path.name}: .*$"):
            frames_of(path)


@pytest.mark.parametrize("side", [9000, 12_000, 60_000])
def test_a_huge_image_is_refused_from_its_header(side, tmp_path):
    data = bytearray(write_image(tmp_path / "a.png", street()).read_bytes())
    struct.pack_into(">II", data, 16, side, side)
    struct.pack_into(">I", data, 29, zlib.crc32(data[12:29]))
    (tmp_path / "a.png").write_bytes(data)
    with pytest.raises(plsdet.InputError, match="limit of 80 megapixels"):
        frames_of(tmp_path / "a.png")
