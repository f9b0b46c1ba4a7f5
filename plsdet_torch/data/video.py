"""Decoding video with PyAV, which is imported only when a video is met."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..errors import InputError, reason
from ..pixels import as_tensor
from .frames import ALL_FRAMES, Frame, check_size

VIDEO_SUFFIXES = frozenset(
    ".3gp .asf .avi .flv .h264 .m2ts .m4v .mkv .mov .mp4 .mpeg .mpg .mts .ogv .ts .webm .wmv".split()  # noqa: SIM905
)
# FFmpeg would draw a text file as a video, and follow a playlist to other files.
_NOT_VIDEO = frozenset({"tty", "bin", "xbin", "adf", "idf", "concat", "hls", "dash"})
_MATROSKA_SEGMENT = b"\x18\x53\x80\x67"


@contextmanager
def _video_stream(path: Path) -> Iterator[Any]:
    import av

    try:
        container = av.open(
            str(path.absolute()), options={"protocol_whitelist": "file"}, metadata_errors="replace"
        )
    except av.FFmpegError as error:
        raise InputError(f"{path}: not a readable video ({reason(error)})") from error
    with container:
        cover = av.stream.Disposition.attached_pic
        streams = [stream for stream in container.streams.video if not stream.disposition & cover]
        if container.format.name in _NOT_VIDEO or not streams:
            raise InputError(f"{path}: not a video (it has no video stream)")
        if streams[0].codec_context is None:
            raise InputError(f"{path}: not a readable video (its codec is unknown)")
        check_size(path, streams[0].width, streams[0].height)
        yield streams[0]


def _declared_size(path: Path) -> int:
    """The bytes that an AVI, MP4 or Matroska file's outer structure claims; 0 if it does not say.

    A cut-off file often ends with no error, and frame counts and durations are too often wrong in
    whole files to tell.
    """
    size, end = path.stat().st_size, 0
    with path.open("rb") as file:
        head = file.read(256)
        if head[:4] == b"\x1a\x45\xdf\xa3" and (at := head.find(_MATROSKA_SEGMENT) + 4) > 3:
            width = 9 - head[at].bit_length()
            unknown = (1 << 7 * width) - 1
            length = int.from_bytes(head[at : at + width]) & unknown
            return 0 if length == unknown else at + width + length
        while end + 8 <= size:
            file.seek(end)
            box = file.read(16).ljust(16, b"\0")
            if box[:4] == b"RIFF":
                length = (int.from_bytes(box[4:8], "little") + 8) % 2**32
            elif box[4:8] in (b"ftyp", b"moov", b"mdat", b"moof", b"free", b"wide", b"sidx"):
                short, long = struct.unpack(">I4xQ", box)
                length = long if short == 1 else short
            else:
                break
            if length < 8:  # Written as a stream, with no length.
                break
            end += length
    return end


def count_video_frames(path: Path) -> int:
    """The header's idea of the number of frames: good enough for a progress bar."""
    with _video_stream(path) as stream:
        seconds = (stream.container.duration or 0) / 1e6
        return int(stream.frames or seconds * (stream.average_rate or 0))


def _decode(stream: Any) -> Iterator[Any]:
    """Pictures in order, with None for each packet that cannot be decoded."""
    import av

    try:
        for packet in stream.container.demux(stream):
            try:
                yield from packet.decode()
            except av.FFmpegError:
                yield None
    except av.FFmpegError:
        yield None


def read_video(path: Path, wanted: range = ALL_FRAMES) -> Iterator[Frame]:
    """The upright frames of a file's first video stream. Damage is raised after the good frames."""
    from av.video.reformatter import VideoReformatter

    decoded = lost = 0
    with _video_stream(path) as stream:
        stream.codec_context.thread_count = min(torch.get_num_threads(), 4)
        converter = VideoReformatter()
        for number, picture in enumerate(_decode(stream)):
            if number >= wanted.stop:
                break
            decoded, lost = decoded + (picture is not None), lost + (picture is None)
            if picture is not None and number in wanted:
                check_size(path, picture.width, picture.height)
                rgb = converter.reformat(picture, format="rgb24").to_ndarray()
                yield Frame(
                    number, picture.time, as_tensor(np.rot90(rgb, round(picture.rotation / 90)))
                )
        else:
            if not decoded:
                raise InputError(f"{path}: not a readable video (no frame can be decoded)")
            if _declared_size(path) > path.stat().st_size:
                raise InputError(f"{path}: cut off after {decoded} frames")
    if lost:
        raise InputError(f"{path}: damaged: {lost} of {decoded + lost} frames cannot be decoded")
