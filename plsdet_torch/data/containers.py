"""Opening a video's container with PyAV, which is imported only when a video is met."""

import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..errors import InputError, reason
from .frames import Damage, check_size
from .images import HEIF_BRANDS, HEIF_REFUSAL

# FFmpeg would draw a text file as a video, and follow a playlist to other files.
_NOT_VIDEO = frozenset({"tty", "bin", "xbin", "adf", "idf", "concat", "hls", "dash"})
_MATROSKA_SEGMENT = b"\x18\x53\x80\x67"
_SLACK = 1.0  # Seconds by which a whole Matroska stream may end before its stated duration.


def main_stream(container: Any, name: object) -> Any:
    """The video stream that a player shows: the default one, or else the largest."""
    from av.stream import Disposition

    if container.metadata.get("major_brand") in HEIF_BRANDS:  # FFmpeg would give one tile.
        raise InputError(f"{name}: {HEIF_REFUSAL}")
    streams = [
        stream
        for stream in container.streams.video
        if not stream.disposition & Disposition.attached_pic
    ]
    if not streams:
        raise InputError(f"{name}: not a video (it has no video stream)")
    known = [stream for stream in streams if stream.codec_context is not None]
    if not known:
        raise InputError(f"{name}: not a readable video (its codec is unknown)")

    def preference(stream: Any) -> tuple[bool, int]:
        is_default = bool(stream.disposition & Disposition.default)
        return is_default, stream.codec_context.width * stream.codec_context.height

    stream = max(known, key=preference)
    check_size(name, stream.codec_context.width, stream.codec_context.height)
    return stream


@contextmanager
def open_video(path: Path, hwaccel: Any = None) -> Iterator[Any]:
    """A file's main stream."""
    import av

    try:
        container = av.open(
            str(path.absolute()), options={"protocol_whitelist": "file"}, hwaccel=hwaccel
        )
    except av.FFmpegError as error:
        raise InputError(f"{path}: not a readable video ({reason(error)})") from error
    with container:
        if container.format.name in _NOT_VIDEO:
            raise InputError(f"{path}: not a video (it has no video stream)")
        yield main_stream(container, path)


def packets_of(stream: Any) -> Iterator[Any]:
    """A stream's packets that hold something."""
    return (packet for packet in stream.container.demux(stream) if packet.size)


def _declared_size(path: Path) -> int:
    """The bytes that an AVI, MP4 or Matroska file's outer structure claims; 0 if it does not say.

    A cut-off file often ends with no error, and the header's frame count is too often wrong in
    whole files to tell.
    """
    size = path.stat().st_size
    end = 0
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


def _matroska_duration(stream: Any) -> float:
    """A stream's own, in seconds, as sound may outlast it; 0 if the file does not say."""
    whole = (stream.container.duration or 0) / 1e6
    if len(stream.container.streams) == 1:
        return whole
    tag = re.fullmatch(r"(\d+):(\d+):(\d+\.?\d*)", stream.metadata.get("DURATION", ""))
    return min(int(tag[1]) * 3600 + int(tag[2]) * 60 + float(tag[3]), whole) if tag else 0


class Inventory:
    """A file's packets, set against what it declares: demuxers pass over damage without a word."""

    def __init__(self, stream: Any, path: Path) -> None:
        self._stream = stream
        declared = _declared_size(path)
        self._is_cut_off = declared > path.stat().st_size
        kind = stream.container.format.name
        self._indexed = len(stream.index_entries) if kind == "avi" else 0
        self._duration = _matroska_duration(stream) if declared and "matroska" in kind else 0
        self._packets = 0
        self._end = 0

    def packets(self) -> Iterator[Any]:
        """All of them, from the first."""
        for packet in packets_of(self._stream):
            self._packets += 1
            self._end = max(self._end, (packet.pts or 0) + (packet.duration or 0))
            yield packet

    def damage(self, frames: int) -> Iterator[Damage]:
        """What is missing, once the packets have ended and given so many frames."""
        end = float(self._end * self._stream.time_base)
        period = end / max(self._packets - 1, 1)  # The last frame may not state its duration.
        if self._is_cut_off:
            yield Damage(f"cut off after {frames} frames")
        elif self._indexed > self._packets:
            yield Damage("missing, though in its index", self._indexed - self._packets)
        elif end + period + _SLACK < self._duration:
            yield Damage(f"breaks off at {end:.1f} s of {self._duration:.1f}")
