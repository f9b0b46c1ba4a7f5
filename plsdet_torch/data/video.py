"""Decoding video: from its start or from a key frame, in software or on a GPU."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import InputError
from .containers import Inventory, open_video, packets_of
from .frames import ALL_FRAMES, Damage, Frame, raising_damage
from .pictures import Converter

VIDEO_SUFFIXES = frozenset(
    """.264 .265 .3g2 .3gp .asf .avc .avi .dav .divx .dv .f4v .flv .h264 .h265 .hevc .ivf .m1v .m2t
    .m2ts .m2v .m4v .mjpeg .mjpg .mkv .mod .mov .mp4 .mpe .mpeg .mpg .mts .mxf .nut .ogv .qt .rm
    .rmvb .tod .ts .vob .webm .wmv .wtv .y4m""".split()  # noqa: SIM905
)
BEFORE_FIRST_KEY = "lost, as the recording begins between key frames"
_UNDECODABLE = Damage("cannot be decoded", 1)
_TRIAL_PACKETS = 8  # Decoded to see whether a packet is a frame, and not a field of one.


class Entry(NamedTuple):
    """A place at which decoding can begin: a key frame's number, and the packets before it."""

    number: int = 0
    packets: int = 0


@dataclass(frozen=True)
class Index:
    """About how many frames a source has, and its entries.

    It is made from the packets without decoding them, so in an odd or damaged file it can be wrong.
    """

    frames: int
    entries: list[Entry] = field(default_factory=list)

    def entry(self, number: int) -> Entry:
        """The last entry from which a frame can be reached."""
        after = bisect_right(self.entries, number, key=lambda entry: entry.number)
        return self.entries[after - 1] if after else Entry()


@dataclass
class Decoder:
    """The GPU on which to try decoding, if any, and afterwards what was used."""

    gpu: int | None = None
    uploads: bool = True  # Whether frames may be given on that GPU.
    used: str = "software"


def count_video_frames(path: Path) -> int:
    """The header's idea of the number of frames: good enough for a progress bar."""
    with open_video(path) as stream:
        seconds = (stream.container.duration or 0) / 1e6
        return int(stream.frames or seconds * (stream.average_rate or 0))


def _is_leading(packet: Any, key: Any) -> bool:
    """Whether a packet follows a key frame but is shown before it, and so needs earlier frames."""
    return None not in (packet.pts, key.pts) and packet.pts < key.pts


def index_video(path: Path, stop: int) -> Index:
    """Up to frame `stop`."""
    import av

    entries: list[Entry] = []
    frames = 0
    with open_video(path) as stream, suppress(av.FFmpegError):
        trial = []
        key = None
        for position, packet in enumerate(packets_of(stream)):
            if frames >= stop:
                break
            if packet.is_keyframe:
                key = packet
                entries.append(Entry(frames, position))
            elif key is None or (_is_leading(packet, key) and len(entries) == 1):
                continue  # The recording began too late for this frame.
            elif _is_leading(packet, key) and not packet.is_discard:
                entries[-1] = entries[-1]._replace(number=entries[-1].number + 1)
            frames += not packet.is_discard
            if frames <= _TRIAL_PACKETS:
                trial.append(packet)
        pictures = sum(len(stream.decode(packet)) for packet in (*trial, None))
        if pictures == min(frames, _TRIAL_PACKETS):
            return Index(frames, [entry for entry in entries if entry.number])
    return Index(frames)


def _packets_from(packets: Iterator[Any], entry: Entry) -> Iterator[Any]:
    packets = islice(packets, entry.packets, None)
    if entry.packets and (key := next(packets, None)) is not None:
        yield key
        for packet in packets:
            if not _is_leading(packet, key):
                yield packet
                break
    yield from packets


def _pictures(stream: Any, packets: Iterable[Any]) -> Iterator[Any]:
    """Pictures in order, and damage where the decoder gives none or doubts one."""
    import av

    unusable = 0  # Packets before the first key frame, which decoders drop without a word.
    has_key = has_picture = False
    ending = []

    def readable() -> Iterator[Any]:
        try:
            yield from packets
        except av.FFmpegError:
            ending.append(Damage("breaks off, as the rest cannot be read"))
        yield None  # For the pictures that the decoder still holds.

    for packet in readable():
        has_key = has_key or packet is None or packet.is_keyframe
        try:
            pictures = stream.decode(packet)
        except av.FFmpegError:
            yield _UNDECODABLE
            continue
        unusable += not (has_key or packet is None or packet.is_discard)
        for picture in pictures:
            if not has_picture and has_key and unusable:
                yield Damage(BEFORE_FIRST_KEY, unusable)
            has_picture = True
            if picture.is_corrupt:
                yield Damage("decoded with damage", 1)
            yield picture
    yield from ending


def decode(
    stream: Any,
    packets: Iterable[Any],
    name: object,
    wanted: range,
    number: int = 0,
    inventory: Inventory | None = None,
    rate: float | None = None,
    gpu: int | None = None,
) -> Iterator[Frame | Damage]:
    """The wanted frames of packets that begin at frame `number`, and the damage among them."""
    # With more threads, FFmpeg would hide damage differently from run to run.
    stream.codec_context.thread_count = 1
    converter = Converter(stream, name, rate, gpu)
    for picture in _pictures(stream, packets):
        if isinstance(picture, Damage):
            if number >= wanted.start:
                yield picture
            number += picture is _UNDECODABLE
        else:
            time = converter.time(picture, number)
            if number in wanted:
                yield converter.frame(picture, number, time)
            number += 1
        if number >= wanted.stop:
            return
    if not number:
        raise InputError(f"{name}: not a readable video (no frame can be decoded)")
    if inventory:
        yield from inventory.damage(number)


def _hardware(path: Path, gpu: int) -> Any:
    """The settings for decoding on a GPU, if that gives this file's first picture."""
    from av.codec.hwaccel import HWAccel

    # PyTorch's context is shared: one for each video would cost time and memory.
    hwaccel = HWAccel("cuda", str(gpu), allow_software_fallback=False, options={"primary_ctx": "1"})
    with suppress(Exception), open_video(path, hwaccel) as stream:
        next(stream.container.decode(stream))
        return hwaccel if stream.codec_context.is_hwaccel else None
    return None


def decode_file(
    path: Path,
    wanted: range,
    entry: Entry | None = None,
    decoder: Decoder | None = None,
    rate: float | None = None,
) -> Iterator[Frame | Damage]:
    """The same for a file's main stream."""
    entry = entry or Entry()
    hwaccel = None
    if decoder and decoder.gpu is not None:
        hwaccel = _hardware(path, decoder.gpu)
        decoder.used = "cuda" if hwaccel else "software"
    gpu = decoder.gpu if decoder and decoder.uploads else None
    with open_video(path, hwaccel) as stream:
        inventory = Inventory(stream, path)
        packets = _packets_from(inventory.packets(), entry)
        yield from decode(stream, packets, path, wanted, entry.number, inventory, rate, gpu)


def read_video(path: Path, wanted: range = ALL_FRAMES) -> Iterator[Frame]:
    """The upright frames of a file's main video stream. Damage is raised after the good frames."""
    return raising_damage(path, decode_file(path, wanted))
