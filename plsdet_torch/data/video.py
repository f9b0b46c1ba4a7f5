"""Decoding and encoding video with PyAV, which is imported only when a video is met."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path

import numpy as np

from ..errors import InputError, reason
from ..pixels import as_tensor
from .frames import Frame

VIDEO_SUFFIXES = frozenset(
    {".avi", ".flv", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".mts", ".ts", ".webm", ".wmv"}
)
# FFmpeg would draw a text file as a video, and follow a playlist to other files or hosts.
_NOT_VIDEO = frozenset({"tty", "bin", "xbin", "adf", "idf", "concat", "hls", "dash"})
_TICK = Fraction(1, 90_000)  # MPEG's clock, which holds all the usual frame rates exactly.
_UNTIMED_RATE = 25


def read_video(path: Path) -> Iterator[Frame]:
    """The upright frames of a file's first video stream."""
    import av

    decoded = 0
    try:
        with av.open(str(path.absolute()), options={"protocol_whitelist": "file"}) as container:
            if container.format.name not in _NOT_VIDEO and container.streams.video:
                for frame in container.decode(container.streams.video[0]):
                    pixels = np.rot90(frame.to_ndarray(format="rgb24"), round(frame.rotation / 90))
                    yield Frame(decoded, frame.time, as_tensor(pixels))
                    decoded += 1
    except av.FFmpegError as error:
        problem = f"damaged after frame {decoded}" if decoded else "not a readable video"
        raise InputError(f"{path}: {problem} ({reason(error)})") from error
    if not decoded:
        raise InputError(f"{path}: not a video (it holds no frames)")


@contextmanager
def video_writer(path: Path) -> Iterator[Callable[[Frame], None]]:
    """A function that appends a frame, at its own time, to an H.264 file that browsers play."""
    import av

    with av.open(str(path.absolute()), "w", options={"movflags": "+faststart"}) as container:
        stream = container.add_stream("libx264", options={"preset": "veryfast"})
        stream.pix_fmt, stream.time_base, stream.codec_context.time_base = "yuv420p", _TICK, _TICK
        last = -1

        def write(frame: Frame) -> None:
            nonlocal last
            if last < 0:  # 4:2:0 needs even sides.
                stream.height, stream.width = (side + side % 2 for side in frame.pixels.shape[1:])
            rgb = np.ascontiguousarray(frame.pixels.permute(1, 2, 0).numpy())
            picture = av.VideoFrame.from_ndarray(rgb, "rgb24")
            time = frame.number / _UNTIMED_RATE if frame.time is None else frame.time
            picture.pts = last = max(round(time / _TICK), last + 1)
            picture.time_base = _TICK
            container.mux(stream.encode(picture))

        yield write
        container.mux(stream.encode())
