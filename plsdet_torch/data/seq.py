"""NorPix `.seq` video, as the Caltech benchmark uses it."""

import struct
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
from torch import Tensor

from ..errors import InputError
from ..pixels import as_tensor
from .frames import Damage, Frame, check_size
from .images import read_image

_HEADER = struct.Struct("<I544xII12xII4xI440x")
_STAMP = struct.Struct("<IH")  # Seconds and milliseconds.
_MAGIC = 0xFEED
_RAW_BANDS = {100: 1, 200: 3}  # Grey and BGR.
_COMPRESSED = 1, 2, 102, 201  # PNG and JPEG, each grey and colour.


class _Header(NamedTuple):
    magic: int
    width: int
    height: int
    format: int
    frames: int
    raw_stride: int


def _read_header(file: BinaryIO, path: Path) -> _Header:
    data = file.read(_HEADER.size)
    if len(data) < _HEADER.size or (header := _Header(*_HEADER.unpack(data))).magic != _MAGIC:
        raise InputError(f"{path}: not a NorPix .seq file")
    if header.format not in (*_RAW_BANDS, *_COMPRESSED):
        raise InputError(
            f"{path}: .seq format {header.format} is not read; only grey and colour are"
        )
    check_size(path, header.width, header.height)
    return header


def count_seq_frames(path: Path) -> int:
    """The header's number of frames, which may be 0."""
    with path.open("rb") as file:
        return _read_header(file, path).frames


def _records(file: BinaryIO, header: _Header, size: int) -> Iterator[tuple[int, int]]:
    """The offset and length of each image, which its time stamp follows. The last may be cut off."""
    start = _HEADER.size
    trailer = 8
    raw = header.width * header.height * _RAW_BANDS.get(header.format, 0)
    for number in count():
        if start >= size:
            return
        if raw:
            yield start, raw
            start += max(header.raw_stride, raw)
            continue
        file.seek(start)
        length = int.from_bytes(file.read(4), "little")  # It counts its own four bytes.
        if length == 0:  # Space that a recorder reserved and did not use.
            return
        length = max(length, 4)
        if number == 0:  # The trailer has 16 bytes if no record starts after 8.
            file.seek(start + length + trailer)
            trailer = 8 if any(file.read(4)) else 16
        yield start + 4, length - 4
        start += length + trailer


def _pixels(data: bytes, header: _Header, path: Path) -> Tensor:
    if header.format in _COMPRESSED:
        return read_image(path, data)
    raw = np.frombuffer(data, np.uint8).reshape(header.height, header.width, -1)
    return as_tensor(np.broadcast_to(raw[..., ::-1], (header.height, header.width, 3)))


def read_seq(path: Path, wanted: range) -> Iterator[Frame | Damage]:
    """Frames, timed from the first one's stamp."""
    size = path.stat().st_size
    origin = None
    with path.open("rb") as file:
        header = _read_header(file, path)
        for number, (start, length) in enumerate(_records(file, header, size)):
            if number >= wanted.stop:
                return
            # The header's count is not to be trusted; a cut all but always falls within a record.
            if start + length + _STAMP.size > size:
                yield Damage(f"cut off after {number} frames")
                return
            file.seek(start + length)
            seconds, milliseconds = _STAMP.unpack(file.read(_STAMP.size))
            stamp = 1000 * seconds + milliseconds
            origin = stamp if origin is None else origin
            if number in wanted:
                file.seek(start)
                try:
                    pixels = _pixels(file.read(length), header, path)
                except InputError:
                    yield Damage("cannot be decoded", 1)
                else:
                    yield Frame(number, (stamp - origin) / 1000, pixels)
    if origin is None:
        raise InputError(f"{path}: holds no frames")
