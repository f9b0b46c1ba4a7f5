"""The one loader of still images."""

from pathlib import Path

from PIL import Image, UnidentifiedImageError
from torch import Tensor

from ..errors import InputError, reason
from ..pixels import as_tensor

IMAGE_SUFFIXES = frozenset(
    {".avif", ".bmp", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
)


def read_image(path: Path) -> Tensor:
    """Upright uint8 RGB `(3, H, W)`."""
    try:
        with Image.open(path) as image:
            return as_tensor(image)
    except UnidentifiedImageError as error:
        raise InputError(f"{path}: not an image") from error
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"{path}: {reason(error)}") from error
