"""The one loader of still images."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path

from PIL import ExifTags, Image, UnidentifiedImageError
from torch import Tensor

from ..errors import InputError, reason
from ..pixels import as_tensor
from .frames import MAX_PIXELS, check_size

IMAGE_SUFFIXES = frozenset(
    {".avif", ".bmp", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
)


@contextmanager
def _opened(path: Path, embedded: bytes | None = None) -> Iterator[Image.Image]:
    try:
        # Our own limit is lower than the one at which Pillow warns.
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            opened = Image.open(path if embedded is None else BytesIO(embedded))
        with opened as image:
            check_size(path, *image.size)
            yield image
    except InputError:
        raise
    except UnidentifiedImageError as error:
        raise InputError(f"{path}: not an image") from error
    except Image.DecompressionBombError as error:
        raise InputError(f"{path}: past the limit of {MAX_PIXELS // 10**6} megapixels") from error
    except (OSError, ValueError, SyntaxError) as error:
        raise InputError(f"{path}: {reason(error)}") from error


def read_image(path: Path, embedded: bytes | None = None) -> Tensor:
    """Upright uint8 RGB `(3, H, W)`, from a file or from an image file `embedded` in it."""
    with _opened(path, embedded) as image:
        return as_tensor(image)


def upright_size(path: Path) -> tuple[int, int]:
    """The width and height that `read_image` would give, from the header."""
    with _opened(path) as image:
        on_its_side = image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
        return (image.height, image.width) if on_its_side else image.size
