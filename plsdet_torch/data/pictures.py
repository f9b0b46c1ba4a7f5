"""From a decoder's pictures to frames as a player shows them: colours, orientation, shape and time."""

from fractions import Fraction
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..errors import InputError
from ..kernels.yuv import Colours, yuv_to_rgb
from ..pixels import as_tensor, eight_bit_grey
from .frames import Frame, check_size

# FFmpeg's numbers for the colour matrices that it cannot convert, and for the nearest that it can.
_BT709 = 1
_BT2020 = 9
_YCGCO = 8
_NEAREST_MATRIX = {_YCGCO: _BT709} | dict.fromkeys(range(10, 18), _BT2020)
_UNSPECIFIED = 2
_FULL_RANGE = 2
# Red's and blue's shares of luma in the matrices that a GPU applies; 5 and 6 are BT.601.
_SHARES = {_BT709: (0.2126, 0.0722), _BT2020: (0.2627, 0.0593)}
_SHARES |= dict.fromkeys((_UNSPECIFIED, 5, 6), (0.299, 0.114))
_UPLOADED = "yuv420p", "yuvj420p", "nv12"
_FROM_YCGCO = np.array([[1, 1, 1], [-1, 1, -1], [1, 0, -1]], np.float32)
_MOST_ASPECT = 8  # Real pixels are at most about three times as wide as they are high.
_DECODING_ORDER = "avi", "asf"  # Containers that store no time at which to show a frame.


def _is_plain(picture: Any) -> bool:
    """Whether `yuv_to_rgb` is all that it needs."""
    is_even = picture.width % 2 == picture.height % 2 == 0
    return is_even and picture.format.name in _UPLOADED and picture.colorspace in _SHARES


def _uploaded(picture: Any, gpu: int) -> Tensor:
    """RGB on a GPU. The host copies the planes once, without their padding, to pinned memory."""
    staged = torch.empty(picture.height * 3 // 2, picture.width, dtype=torch.uint8, pin_memory=True)
    interleaved = picture.format.name == "nv12"
    free = staged.numpy().reshape(-1)
    for plane in picture.planes:
        width = picture.width if interleaved else plane.width
        rows = np.frombuffer(plane, np.uint8).reshape(plane.height, -1)[:, :width]
        free[: rows.size].reshape(rows.shape)[:] = rows
        free = free[rows.size :]
    is_full = picture.color_range == _FULL_RANGE or picture.format.name == "yuvj420p"
    colours = Colours(*_SHARES[picture.colorspace], is_full)
    sent = staged.to(torch.device("cuda", gpu), non_blocking=True)
    return yuv_to_rgb(sent, interleaved, colours)


class Converter:
    """Makes frames of one stream's pictures.

    `rate` is for a bare stream, which stores no times. With a `gpu`, the usual kinds of picture are
    converted there, and their frames' pixels stay there.
    """

    def __init__(
        self, stream: Any, name: object, rate: float | None = None, gpu: int | None = None
    ) -> None:
        from av.format import Flags
        from av.video.reformatter import VideoReformatter

        self._stream = stream
        self._name = name
        self._reformatter = VideoReformatter()
        self._in_decoding_order = stream.container.format.name in _DECODING_ORDER
        self._next_time: Fraction | None = None
        self._rate = rate
        self._gpu = gpu
        self._is_bare = bool(stream.container.format.flags & Flags.no_timestamps.value)

    def time(self, picture: Any, number: int) -> float | None:
        """When a picture is shown. Call it for every picture, in order."""
        if self._is_bare:  # Any time that FFmpeg gives it is made up.
            known_rate = self._rate or self._stream.codec_context.framerate
            return float(number / known_rate) if known_rate else None
        rate = self._stream.guessed_rate
        stamp = picture.pts
        late = Fraction()
        if rate and self._in_decoding_order and self._stream.codec_context.has_b_frames:
            stamp = picture.dts  # That of the later packet with which it left the decoder.
            late = self._stream.codec_context.reorder_depth / rate
        # One that has no stamp, as after damage, follows on from the one before.
        time = self._next_time if stamp is None else stamp * self._stream.time_base - late
        if late:
            time = max(time or 0, 0)
        self._next_time = time + 1 / rate if rate and time is not None else None
        return None if time is None else float(time)

    def frame(self, picture: Any, number: int, time: float | None) -> Frame:
        """The upright RGB frame."""
        aspect = float(self._stream.sample_aspect_ratio or 1)
        if not 1 / _MOST_ASPECT <= aspect <= _MOST_ASPECT:
            raise InputError(
                f"{self._name}: its pixels' shape, {aspect:g}:1, is past the limit of {_MOST_ASPECT}:1"
            )
        check_size(self._name, picture.width, picture.height)
        matrix = picture.side_data.get("DISPLAYMATRIX")
        if self._gpu is not None and matrix is None and aspect == 1 and _is_plain(picture):
            return Frame(number, time, _uploaded(picture, self._gpu))
        rgb = self._rgb(picture)
        if matrix is not None:
            # A point (x, y) is shown at (a x + c y, b x + d y), which covers mirroring too.
            a, b, _, c, d, *_ = np.frombuffer(bytes(matrix), np.int32).tolist()
            across = a
            down = d
            if abs(b) > abs(a):
                rgb = rgb.swapaxes(0, 1)
                aspect = 1 / aspect
                across = c
                down = b
            rgb = rgb[:: -1 if down < 0 else 1, :: -1 if across < 0 else 1]
        frame = Frame(number, time, as_tensor(rgb), aspect)
        check_size(self._name, *frame.shown_size)
        return frame

    def _convert(self, picture: Any, format: str) -> NDArray:
        return self._reformatter.reformat(picture, format=format, threads=1).to_ndarray()

    def _rgb(self, picture: Any) -> NDArray:
        matrix = picture.colorspace
        picture.colorspace = _NEAREST_MATRIX.get(matrix, matrix)
        # Only the matrix is applied, yet FFmpeg refuses a picture whose other tags are unusual.
        picture.color_trc = picture.color_primaries = _UNSPECIFIED
        planes = picture.format.components
        if len(planes) == 1 and planes[0].is_luma and planes[0].bits > 8:
            grey = eight_bit_grey(self._convert(picture, "gray16le"))
            return grey[..., None].repeat(3, 2)
        if matrix == _YCGCO and len(planes) >= 3 and not picture.format.is_rgb:
            return self._from_ycgco(picture)
        return self._convert(picture, "rgb24")

    def _from_ycgco(self, picture: Any) -> NDArray:
        """No other matrix is near this one."""
        planes = np.moveaxis(self._convert(picture, "yuv444p"), 0, 2).astype(np.float32)
        if picture.color_range == _FULL_RANGE:
            planes -= 0, 128, 128
        else:
            planes = (planes - (16, 128, 128)) * (255 / 219, 255 / 224, 255 / 224)
        return (planes @ _FROM_YCGCO).clip(0, 255).round().astype(np.uint8)
