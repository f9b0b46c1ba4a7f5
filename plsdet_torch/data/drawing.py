"""Pictures and videos with the boxes drawn on."""

import colorsys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from functools import lru_cache
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont, ImageOps
from torch import Tensor

from ..boxes import Detections
from ..pixels import as_image
from .frames import UNTIMED_RATE, Frame

Writer = Callable[[Frame, Detections], None]

JPEG_QUALITY = 92
_GREEN = 0, 230, 64
_GOLDEN = 0.618034  # Steps of this share of the colour wheel keep near ids farthest apart.
_TICK = Fraction(1, 90_000)  # MPEG's clock, which holds all the usual frame rates exactly.
_ENCODERS = 2
_LARGEST_VIDEO = 8192, 8192  # Players stop about here, and H.264 at twice this.


def id_colour(person: int) -> tuple[int, int, int]:
    """A bright colour that depends on the id alone."""
    red, green, blue = colorsys.hsv_to_rgb(person * _GOLDEN % 1, 0.65, 255)
    return round(red), round(green), round(blue)


@lru_cache(maxsize=8)
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)


@lru_cache(maxsize=1024)
def _tag(text: str, colour: tuple[int, int, int], size: int) -> Image.Image:
    """Text on a colour. Setting it takes longer than all else that is drawn."""
    tag = Image.new("RGB", (round(_font(size).getlength(text)) + 4, size + size // 6), colour)
    ImageDraw.Draw(tag).text((2, -size // 12), text, "black", _font(size))
    return tag


def draw(frame: Frame, found: Detections) -> Image.Image:
    """The frame as a player shows it, with each box and its id, or else its score."""
    image = as_image(frame.shown())
    pen = ImageDraw.Draw(image)
    line = max(2, min(image.size) // 300)
    if found.ids is None:
        tags = [(f"{score:.3g}", _GREEN) for score in found.scores.tolist()]
    else:
        tags = [(str(person), id_colour(person)) for person in found.ids.tolist()]
    boxes = found.boxes.cpu() * frame.stretch
    for box, (text, colour) in zip(boxes.tolist(), tags, strict=True):
        pen.rectangle(box, outline=colour, width=line)
        tag = _tag(text, colour, 7 * line)
        image.paste(tag, (max(int(box[0]), 0), max(int(box[1]) - tag.height, 0)))
    return image


def picture_writer(path: Path) -> Writer:
    """A function that writes a drawn frame as a JPEG file."""
    return lambda frame, found: draw(frame, found).save(path, "JPEG", quality=JPEG_QUALITY)


def _even(size: tuple[int, int]) -> tuple[int, int]:
    """As 4:2:0 colour needs."""
    return size[0] + size[0] % 2, size[1] + size[1] % 2


@contextmanager
def video_writer(path: Path) -> Iterator[Writer]:
    """A function that appends a drawn frame, at its own time, to H.264 that browsers play."""
    import av
    from av.video.reformatter import VideoReformatter

    with av.open(str(path.absolute()), "w", "mp4", {"movflags": "+faststart"}) as container:
        # Without B-frames, each frame's duration is simply the time until the next.
        stream = container.add_stream("libx264", options={"preset": "veryfast", "bf": "0"})
        encoder = stream.codec_context
        encoder.pix_fmt = "yuv420p"
        # It encodes beside the drawing. With a fixed count, every machine writes the same file.
        encoder.thread_type = "FRAME"
        encoder.thread_count = _ENCODERS
        stream.time_base = encoder.time_base = _TICK
        converter = VideoReformatter()
        origin: float | None = None
        last = -1
        gap = round(1 / UNTIMED_RATE / _TICK)

        def encode(picture: av.VideoFrame | None) -> None:
            for packet in stream.encode(picture):
                packet.duration = gap  # Matters only for the last frame, which has no next.
                container.mux(packet)

        def write(frame: Frame, found: Detections) -> None:
            nonlocal origin, last, gap
            image = draw(frame, found)
            image.thumbnail(_LARGEST_VIDEO)
            if origin is None:
                origin = frame.clock
                encoder.width, encoder.height = _even(image.size)
            size = encoder.width, encoder.height
            if image.size != size:
                fits = _even(image.size) == size
                image = image.crop((0, 0, *size)) if fits else ImageOps.pad(image, size)
            tick = round((frame.clock - origin) / _TICK)
            if tick <= last:  # The source's clock was reset, as where recordings were joined.
                origin -= float((last + gap - tick) * _TICK)
                tick = last + gap
            gap = tick - last if tick else gap
            last = tick
            picture = converter.reformat(
                av.VideoFrame.from_image(image), format="yuv420p", threads=1
            )
            picture.pts = tick
            picture.time_base = _TICK
            encode(picture)

        yield write
        if origin is not None:
            encode(None)


def contact_sheet(tiles: Tensor, columns: int) -> Tensor:
    """uint8 `(N, 3, h, w)` pictures in rows, as one `(3, H, W)` picture."""
    from torchvision.utils import make_grid  # Slow to import.

    return make_grid(tiles.cpu(), columns)
