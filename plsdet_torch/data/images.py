"""The one loader of image files, whether they hold one picture or several."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path

from PIL import ExifTags, Image, ImageSequence, UnidentifiedImageError
from torch import Tensor

from ..errors import InputError, reason
from ..files import refuse_special
from ..pixels import as_tensor, orientation
from .frames import MAX_PIXELS, Frame, check_size

IMAGE_SUFFIXES = frozenset(
    ".apng .avif .bmp .dib .gif .heic .heif .hif .j2k .jfif .jp2 .jpe .jpeg .jpg .mpo .pbm .pgm .png "  # noqa: SIM905
    ".pnm .ppm .tga .tif .tiff .webp".split()
)
HEIF_BRANDS = "heic", "heix", "heim", "heis", "hevc", "mif1"
HEIF_REFUSAL = "HEIC is not read; convert it to JPEG first, for example with `heif-convert`"
_THUMBNAIL = 1  # The bit of a TIFF page's type that marks a reduced copy of another.


@contextmanager
def _opened(path: Path, embedded: bytes | None = None) -> Iterator[Image.Image]:
    """Pillow raises all kinds of errors on damaged files; here they become one, which names the file."""
    try:
        refuse_special(path)
        # Given a name, Pillow would map a raw TIFF into memory, and then not turn it upright.
        with path.open("rb") if embedded is None else BytesIO(embedded) as file:
            brand = file.read(12)[8:].decode("latin-1")
            # Our own size limit is lower than the one at which Pillow warns.
            with warnings.catch_warnings(action="ignore"):
                image = Image.open(file)
            check_size(path, *image.size)
            yield image
    except InputError:
        raise
    except UnidentifiedImageError as error:
        cause = HEIF_REFUSAL if brand in HEIF_BRANDS else "not an image"
        raise InputError(f"{path}: {cause}") from error
    except Image.DecompressionBombError as error:
        raise InputError(f"{path}: past the limit of {MAX_PIXELS // 10**6} megapixels") from error
    except Exception as error:
        raise InputError(f"{path}: {reason(error) or 'damaged'}") from error


def read_image(path: Path, embedded: bytes | None = None) -> Tensor:
    """Upright uint8 RGB `(3, H, W)`, from a file or from an image file `embedded` in it."""
    with _opened(path, embedded) as image:
        return as_tensor(image)


def upright_size(path: Path) -> tuple[int, int]:
    """The width and height that `read_image` would give, from the header."""
    with _opened(path) as image:
        # Pillow states a TIFF's size as it is once turned.
        on_its_side = image.format != "TIFF" and orientation(image) >= 5
        return (image.height, image.width) if on_its_side else image.size


def _pages(image: Image.Image) -> Iterator[Image.Image]:
    for number, page in enumerate(ImageSequence.Iterator(image)):
        kind = page.getexif().get(ExifTags.Base.NewSubfileType, 0) if page.format == "TIFF" else 0
        if not (number and kind & _THUMBNAIL):
            yield page


def count_pages(path: Path) -> int:
    """How many pictures a viewer would show of an image file."""
    with _opened(path) as image:
        if image.format == "TIFF":
            return sum(1 for _ in _pages(image))
        # A JPEG's further pictures are only previews.
        return 1 if image.format == "MPO" else getattr(image, "n_frames", 1)


def read_pages(path: Path, wanted: range) -> Iterator[Frame]:
    """The pages of a file, or the frames of an animation with their times."""
    milliseconds = 0
    with _opened(path) as image:
        for number, page in enumerate(_pages(image)):
            if number >= wanted.stop:
                return
            check_size(path, *page.size)
            if number in wanted or page.format != "TIFF":
                page.load()  # An animation states a frame's duration only once it is loaded.
            duration = page.info.get("duration")
            if number in wanted:
                time = milliseconds / 1000 if duration or milliseconds else None
                yield Frame(number, time, as_tensor(page))
            milliseconds += duration or 0
