"""The picture that is searched is the one that a player or viewer shows, and damage is told."""

import struct
from fractions import Fraction

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from plsdet_torch import InputError
from plsdet_torch.data import video
from plsdet_torch.data.frames import ALL_FRAMES, Damage, Frame
from plsdet_torch.data.pictures import Converter
from plsdet_torch.data.printing import printable
from plsdet_torch.data.sources import Source
from plsdet_torch.pixels import eight_bit_grey
from tests.media import CLIP, records, statuses, street, summary, walk, write_image, write_video


def read(path, wanted=ALL_FRAMES, entry=None):
    return list(Source(path, path.name).read(wanted, entry))


def pictures(path):
    return [frame.pixels.permute(1, 2, 0).numpy() for frame in Source(path, path.name).frames()]


def difference(first, second):
    assert first.shape == second.shape
    return np.abs(first.astype(int) - second).mean()


def test_a_photo_with_a_wrongly_typed_tag_is_still_turned(tmp_path):
    orientation = struct.pack("<HHIHH", 0x0112, 3, 1, 6, 0)
    resolution_as_text = struct.pack("<HHI4s", 0x011A, 2, 3, b"72")
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + orientation + resolution_as_text + bytes(4)
    path = write_image(tmp_path / "a.jpg", np.rot90(street()), exif=exif, quality=95)
    assert difference(pictures(path)[0], street()) < 3


def test_recorders_files_are_found_in_a_folder(tmp_path, plsdet):
    made = {
        "a.264": ("a.h264", "libx264", "yuv420p"),
        "b.265": ("b.hevc", "libx265", "yuv420p"),
        "c.dav": ("c.h264", "libx264", "yuv420p"),
        "d.mjpeg": ("d.mjpeg", "mjpeg", "yuvj420p"),
    }
    for name, (usual, codec, pixels) in made.items():
        quiet = {"x265-params": "log-level=none"} if codec == "libx265" else None
        path = write_video(tmp_path / "in" / usual, [street()] * 2, codec, pixels, options=quiet)
        path.rename(path.with_name(name))
    write_image(tmp_path / "in/e.gif", street())
    write_image(tmp_path / "in/f.jfif", street())
    assert plsdet("detect", tmp_path / "in", "--out", tmp_path / "out")[0] == 0
    sources = summary(tmp_path / "out")["sources"]
    assert [source["frames"] for source in sources] == [2, 2, 2, 2, 1, 1]
    assert all(source["detections"] for source in sources)


@pytest.mark.parametrize("name", ["a.heic", "a.jpg"])
def test_heic_is_refused_with_a_way_forward(name, tmp_path):
    (tmp_path / name).write_bytes(b"\0\0\0\x18ftypheic\0\0\0\0mif1heic" + bytes(64))
    with pytest.raises(InputError, match="convert it to JPEG"):
        pictures(tmp_path / name)


@pytest.mark.parametrize("shrink", [(2, 1), (1, 2)])
def test_oblong_pixels_are_searched_as_shown_and_reported_as_stored(shrink, tmp_path, plsdet):
    stored = np.asarray(Image.fromarray(street()).reduce(shrink))
    write_video(tmp_path / "in/oblong.mp4", [stored], aspect=Fraction(*shrink))
    write_video(tmp_path / "in/square.mp4", [street()])
    plsdet("detect", tmp_path / "in", "--out", tmp_path, "--draw")
    (oblong,) = records(tmp_path / "oblong.mp4.jsonl")
    (square,) = records(tmp_path / "square.mp4.jsonl")
    assert (oblong["height"], oblong["width"]) == stored.shape[:2]
    errors = np.abs(np.array(oblong["boxes"]) * (shrink * 2) - square["boxes"][0]).max(1)
    assert errors.min() < 5
    assert pictures(tmp_path / "oblong.mp4.boxes.mp4")[0].shape == street().shape


def test_the_default_stream_is_read_and_not_the_first(tmp_path):
    with av.open(tmp_path / "a.mkv", "w") as container:
        streams = [container.add_stream("libx264", 10, width=320, height=192) for _ in range(2)]
        streams[1].disposition = av.stream.Disposition.default
        for stream, picture in zip(streams, (street() * 0, street()), strict=True):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "rgb24")))
            container.mux(stream.encode())
    assert difference(pictures(tmp_path / "a.mkv")[0], street()) < 8


@pytest.mark.parametrize(
    "tags", ["colormatrix=bt2020c", "colormatrix=ICtCp", "colormatrix=YCgCo", "transfer=log100"]
)
def test_unusual_colour_tags_are_decoded(tags, tmp_path):
    grey = street().mean(2, keepdims=True).astype(np.uint8).repeat(3, 2)  # Alike in any matrix.
    path = write_video(tmp_path / "a.mp4", [grey], options={"x264-params": tags})
    assert difference(pictures(path)[0], grey) < 3


@pytest.mark.parametrize("compression", ["raw", "tiff_lzw"])
def test_a_turned_grey_tiff(compression, tmp_path):
    grey = street()[..., 1]
    options = {"compression": compression, "tiffinfo": {0x0112: 6}}
    path = write_image(tmp_path / "a.tif", np.rot90(grey), **options)
    np.testing.assert_array_equal(pictures(path)[0][..., 0], grey)


@pytest.mark.parametrize(
    ("name", "options", "times"),
    [
        ("a.tif", {}, [None] * 3),
        ("a.webp", {"lossless": True, "duration": 200}, [0, 0.2, 0.4]),
        ("misnamed.jpg", {"format": "PNG", "duration": 200}, [0, 0.2, 0.4]),
    ],
)
def test_every_page_is_a_frame(name, options, times, tmp_path):
    first, *others = walk(3)
    more = [Image.fromarray(page) for page in others]
    path = write_image(tmp_path / name, first, save_all=True, append_images=more, **options)
    np.testing.assert_array_equal(pictures(path), walk(3))
    assert [frame.time for frame in read(path)] == times


def test_a_narrow_band_of_sixteen_bits_is_stretched(tmp_path):
    grey = street()[..., 1]
    (picture,) = pictures(write_image(tmp_path / "a.png", 29_000 + grey.astype(np.uint16) * 3))
    assert np.corrcoef(picture[..., 0].ravel(), grey.ravel())[0, 1] > 0.99
    assert picture.std() >= grey.std()


@given(st.lists(st.integers(0, 2**16 - 1), min_size=1, max_size=50))
def test_deep_grey_keeps_its_order(values):
    assert (np.diff(eight_bit_grey(np.sort(np.array(values, np.uint16))).astype(int)) >= 0).all()


def test_a_title_that_is_not_utf8_is_no_obstacle(tmp_path):
    path = write_video(tmp_path / "a.avi", [street()])
    assert b"Lavf" in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(b"Lavf", b"Caf\xe9"))
    assert len(pictures(path)) == 1


def test_avif(tmp_path):
    path = write_image(tmp_path / "a.avif", street(), quality=90, speed=10)
    assert difference(pictures(path)[0], street()) < 4


@pytest.mark.parametrize(("name", "codec"), [("a.mpg", "mpeg2video"), ("a.h264", "libx264")])
def test_a_stream_that_is_cut_within_a_frame_is_partial(name, codec, tmp_path, plsdet):
    path = write_video(tmp_path / name, walk(9), codec, options={"g": "4", "bf": "0"})
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * 0.9)])
    assert plsdet("detect", path, "--out", tmp_path / "out")[0] == 1
    assert statuses(tmp_path / "out") == ["partial"]
    assert summary(tmp_path / "out")["frames_lost"] == 1


@pytest.mark.parametrize(
    ("name", "codec", "pixels"), [("a.avi", "mjpeg", "yuvj420p"), ("a.webm", "libvpx", "yuv420p")]
)
def test_frames_that_a_demuxer_passes_over_are_told(name, codec, pixels, tmp_path):
    times = [100 * step for step in range(40) if step not in (5, 6)]  # A whole file may drop some.
    path = write_video(tmp_path / name, walk(38), codec, pixels, options={"g": "99"})
    uneven = write_video(tmp_path / f"uneven{path.suffix}", walk(38), codec, pixels, times)
    assert all(isinstance(item, Frame) for item in read(path) + read(uneven))
    data = bytearray(path.read_bytes())
    fifth = len(data) // 5
    data[2 * fifth : 3 * fifth] = bytes(fifth)
    path.write_bytes(data)
    *frames, damage = read(path)
    assert len(frames) < 38
    assert damage.frames == 38 - len(frames) if name == "a.avi" else "s of 3.8" in damage.cause


def test_a_frame_that_lost_its_time_follows_the_one_before(tmp_path):
    with av.open(write_video(tmp_path / "a.ts", walk(3), options={"bf": "0"})) as container:
        first, second, _ = container.decode(video=0)
        second.pts = None
        converter = Converter(container.streams.video[0], "a.ts")
        assert converter.time(first, 0) + 0.1 == pytest.approx(converter.time(second, 1))


def test_a_sequences_absent_frames_are_listed(tmp_path, plsdet):
    for number in 1, 3:
        write_image(tmp_path / f"in/img1/{number:06}.png", street())
    (tmp_path / "in/seqinfo.ini").write_text("seqLength=5")
    plsdet("detect", tmp_path / "in", "--out", tmp_path)
    assert [entry["reason"] for entry in summary(tmp_path)["unread"]] == [
        "3 of its frames have no file"
    ]


def test_frames_before_the_first_key_frame_are_counted_as_lost(tmp_path):
    path = write_video(tmp_path / "a.ts", walk(12), options={"bf": "0"})
    with av.open(path) as container:
        second = [packet.pos for packet in container.demux(video=0)][1]
    path.write_bytes(path.read_bytes()[second:])
    lost, *frames = read(path)
    assert (lost, len(frames)) == (Damage(video.BEFORE_FIRST_KEY, 3), 8)


@pytest.mark.parametrize(
    ("name", "codec", "pixels", "stated"),
    [("a.h264", "libx264", "yuv420p", [0, 0.1]), ("a.mjpeg", "mjpeg", "yuvj420p", [None, None])],
)
def test_a_bare_stream_has_the_rate_that_it_or_the_user_states(
    name, codec, pixels, stated, tmp_path
):
    path = write_video(tmp_path / name, walk(2), codec, pixels)
    assert [frame.time for frame in read(path)] == stated
    assert [frame.time for frame in Source(path, name, rate=4).frames()] == [0, 0.25]


def test_times_rise_in_an_avi_with_b_frames(tmp_path):
    path = write_video(tmp_path / "a.avi", walk(8), options={"g": "50", "b_strategy": "0"})
    assert [frame.time for frame in read(path)] == pytest.approx(np.arange(8) / 10)


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("a.mp4", "libx264", {"b_strategy": "0"}),
        ("a.mkv", "libx264", {"b_strategy": "0", "x264-params": "open-gop=1"}),
        ("a.ts", "mpeg2video", {"g": "6", "bf": "2"}),
        ("a.avi", "mpeg4", {"g": "5"}),
    ],
)
def test_decoding_from_any_entry_gives_the_same_frames(name, codec, options, tmp_path):
    path = write_video(tmp_path / name, walk(20), codec, options=options)
    whole = read(path)
    index = video.index_video(path, ALL_FRAMES.stop)
    assert index.frames == 20
    assert len(index.entries) >= 2
    for entry in index.entries:
        entered = read(path, ALL_FRAMES[entry.number :], entry)
        for frame, expected in zip(entered, whole[entry.number :], strict=True):
            assert frame[:2] == expected[:2]
            assert frame.pixels.equal(expected.pixels)


def test_a_gpu_that_cannot_decode_leaves_it_to_software(tmp_path):
    path = write_video(tmp_path / "a.mkv", walk(2), "ffv1")  # No card decodes this codec.
    decoder = video.Decoder(gpu=0, uploads=False, used="")
    items = list(video.decode_file(path, ALL_FRAMES, decoder=decoder))
    assert ([type(item) for item in items], decoder.used) == ([Frame] * 2, "software")


@pytest.mark.parametrize(
    ("codec", "pixels", "tags"),
    [
        ("libx264", "yuv420p", ""),
        ("libx264", "yuv420p", "colormatrix=bt709:fullrange=on"),
        ("libx264", "yuv420p", "colormatrix=bt2020nc"),
        ("mjpeg", "yuvj420p", ""),
    ],
)
def test_a_gpu_is_sent_yuv_and_shows_the_same_picture(codec, pixels, tags, tmp_path, card):
    colourful = np.roll(street()[:, :202], 1, 2) // np.array(
        [1, 2, 4], np.uint8
    )  # Rows get padded.
    options = {"x264-params": tags} if tags else None
    path = write_video(tmp_path / "a.nut", [colourful], codec, pixels, options=options)
    (frame,) = video.decode_file(path, ALL_FRAMES, decoder=video.Decoder(gpu=0))
    assert (frame.pixels.is_cuda, card.uploaded, card.waits) == (True, colourful.size // 2, 0)
    assert difference(frame.pixels.cpu().permute(1, 2, 0).numpy(), pictures(path)[0]) < 1.5


def test_a_cards_own_layout_gives_the_same_pixels(card):
    planar = av.VideoFrame.from_ndarray(street()[:, :202].copy(), "rgb24").reformat(
        format="yuv420p"
    )
    with av.open(CLIP) as container:
        converter = Converter(container.streams.video[0], "", gpu=0)
        pair = planar, planar.reformat(format="nv12")
        first, second = (converter.frame(picture, 0, None).pixels for picture in pair)
    assert second.is_cuda
    assert first.equal(second)


@pytest.mark.parametrize("oddity", [{"rotation": 90}, {"aspect": 2}, {"pixels": "yuv444p"}])
def test_other_pictures_are_converted_on_the_host(oddity, tmp_path, card):
    path = write_video(tmp_path / "a.mp4", [street()], **oddity)
    (frame,) = video.decode_file(path, ALL_FRAMES, decoder=video.Decoder(gpu=0))
    assert frame.pixels.equal(read(path)[0].pixels)
    assert not card.uploaded


@given(st.text())
def test_any_text_is_printed_without_control_codes(text):
    assert printable(text).isprintable()


@given(st.text(st.characters(min_codepoint=33, max_codepoint=126)))
def test_any_password_is_left_out(password):
    assert printable(f"at rtsp://me:{password}@camera/a now") == "at rtsp://camera/a now"
    key = password.replace("&", "").replace(";", "")
    assert printable(f"rtsp://camera/a?pwd={key}") in ("rtsp://camera/a?pwd=***", "rtsp://")


def test_the_summary_says_where_the_size_changes(tmp_path, plsdet):
    for number, width in enumerate([320, 320, 160]):
        write_image(tmp_path / f"in/{number}.png", street()[:, :width])
    plsdet("detect", tmp_path / "in", "--sequence", "--out", tmp_path)
    assert summary(tmp_path)["sources"][0]["resized"] == [[2, 160, 192]]
