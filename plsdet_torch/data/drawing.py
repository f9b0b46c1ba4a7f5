"""Pictures and videos with the boxes drawn on."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path

from PIL import Image, ImageDraw, ImageOps
from torch import Tensor
from torch.nn import functional

from ..boxes import Detections
from .frames import Frame

_GREEN = 0, 230, 64
_TICK = Fraction(1, 90_000)  # MPEG's clock, which holds all the usual frame rates exactly.
_UNTIMED_RATE = 25


def draw(frame: Frame, found: Detections) -> Image.Image:
    """The frame with each box and its score."""
    image = Image.fromarray(frame.pixels.permute(1, 2, 0).cpu().numpy())
    pen, line = ImageDraw.Draw(image), max(2, min(image.size) // 300)
    for box, score in zip(found.boxes.tolist(), found.scores.tolist(), strict=True):
        pen.rectangle(box, outline=_GREEN, width=line)
        corner = box[0], max(box[1] - 7 * line, 0)
        pen.text(
            corner, f"{score:.3g}", _GREEN, font_size=6 * line, stroke_width=1, stroke_fill="black"
        )
    return image


@contextmanager
def picture_writer(path: Path) -> Iterator[Callable[[Frame, Detections], None]]:
    """A function that writes a drawn frame as a JPEG file."""
    yield lambda frame, found: draw(frame, found).save(path, "JPEG", quality=92)


@contextmanager
def video_writer(path: Path) -> Iterator[Callable[[Frame, Detections], None]]:
    """A function that appends a drawn frame, at its own time, to H.264 that browsers play."""
    import av

    with av.open(str(path.absolute()), "w", "mp4", {"movflags": "+faststart"}) as container:
        # Without B-frames, each frame's duration is simply the time until the next.
        stream = container.add_stream("libx264", options={"preset": "veryfast", "bf": "0"})
        stream.pix_fmt, stream.time_base, stream.codec_context.time_base = "yuv420p", _TICK, _TICK
        origin: float | None = None
        last, gap = -1, round(1 / _UNTIMED_RATE / _TICK)

        def encode(picture: av.VideoFrame | None) -> None:
            for packet in stream.encode(picture):
                packet.duration = gap  # Matters only for the last frame, which has no next.
                container.mux(packet)

        def write(frame: Frame, found: Detections) -> None:
            nonlocal origin, last, gap
            image = draw(frame, found)
            even = image.width + image.width % 2, image.height + image.height % 2  # For 4:2:0.
            time = frame.number / _UNTIMED_RATE if frame.time is None else frame.time
            if origin is None:
                origin, (stream.width, stream.height) = time, even
            size = stream.width, stream.height
            picture = av.VideoFrame.from_image(
                image.crop((0, 0, *size)) if even == size else ImageOps.pad(image, size)
            )
            tick = max(round((time - origin) / _TICK), last + 1)
            gap, last = tick - last if tick else gap, tick
            picture.pts, picture.time_base = tick, _TICK
            encode(picture)

        yield write
        if origin is not None:
            encode(None)


def contact_sheet(tiles: Tensor, columns: int) -> Tensor:
    """uint8 `(N, 3, h, w)` pictures in rows, as one `(3, H, W)` picture."""
    columns = min(columns, len(tiles))
    spaced = functional.pad(tiles.cpu(), (1, 1, 1, 1, 0, 0, 0, -len(tiles) % columns))
    return spaced.unflatten(0, (-1, columns)).permute(2, 0, 3, 1, 4).flatten(3).flatten(1, 2)
