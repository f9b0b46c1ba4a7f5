"""The forms in which users hold an image, as uint8 RGB tensors."""

from contextlib import suppress
from io import BytesIO

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import ExifTags, Image
from torch import Tensor

ImageLike = Tensor | NDArray | Image.Image

# What makes a picture upright, by its EXIF orientation. Pillow's `exif_transpose` also rewrites the
# other tags, and fails on any that has the wrong type.
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_OUTLIERS = 0.5  # Percent of a deep grey picture at either end that may be dead or hot pixels.
_NARROW = 0.5  # A picture that uses less of its range than this is stretched.


def orientation(image: Image.Image) -> int:
    """The EXIF orientation, from 1 to 8. As in a viewer, unreadable EXIF data turns nothing."""
    with suppress(SyntaxError, ValueError, TypeError):
        if (stated := image.getexif().get(ExifTags.Base.Orientation)) in _TURNS:
            return int(stated)
    return 1


def eight_bit_grey(grey: NDArray) -> NDArray:
    """Deep or floating-point grey as uint8, with the contrast that a viewer would give it."""
    is_float = grey.dtype.kind == "f"
    grey = np.nan_to_num(grey.astype(np.float64), posinf=0, neginf=0)
    # Cameras put 10 to 14 bits in 16, so white is the top of the bits that are used.
    top = grey.max(initial=0)
    black = 0
    white = 1 if is_float and top <= 1 else 2 ** max(int(top).bit_length(), 8) - 1
    low, high = np.percentile(grey, [_OUTLIERS, 100 - _OUTLIERS])
    if low < 0 or 0 < high - low < _NARROW * white:  # Thermal cameras use a narrow band.
        black = low
        white = high if high > low else low + 1
    return ((grey - black) * (255 / (white - black))).clip(0, 255).round().astype(np.uint8)


def _in_srgb(image: Image.Image, profile: bytes) -> Image.Image:
    """By its colour profile. As in a viewer, one that is damaged or does not fit is ignored."""
    from PIL import ImageCms

    with suppress(OSError, ImageCms.PyCMSError):
        stated = ImageCms.ImageCmsProfile(BytesIO(profile))
        if not ImageCms.getProfileDescription(stated).startswith("sRGB"):
            srgb = ImageCms.createProfile("sRGB")
            return ImageCms.profileToProfile(image, stated, srgb, outputMode="RGB") or image
    return image


def _upright_rgb(image: Image.Image) -> NDArray:
    image.load()  # This turns a TIFF, and removes its orientation.
    profile = image.info.get("icc_profile")
    if (turn := _TURNS.get(orientation(image))) is not None:
        image = image.transpose(turn)
    if image.mode.startswith(("I", "F")):  # Pillow would clip 16 bits to white, and 0..1 to black.
        image = Image.fromarray(eight_bit_grey(np.asarray(image)))
    if image.has_transparency_data:
        paper = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(paper, image.convert("RGBA")).convert("RGB")
    if profile and image.mode in ("RGB", "CMYK"):
        image = _in_srgb(image, profile)
    return np.array(image if image.mode == "RGB" else image.convert("RGB"))


def as_image(pixels: Tensor) -> Image.Image:
    """uint8 RGB `(3, H, W)` as a PIL image."""
    return Image.fromarray(pixels.permute(1, 2, 0).cpu().numpy())


def as_tensor(images: ImageLike) -> Tensor:
    """`(3, H, W)` or `(B, 3, H, W)`, from such a tensor, a NumPy `([B,] H, W, 3)` or a PIL image."""
    if isinstance(images, Image.Image):
        images = _upright_rgb(images)
    if isinstance(images, np.ndarray):
        if images.dtype != np.uint8 or images.ndim not in (3, 4) or images.shape[-1] != 3:
            raise ValueError(
                f"expected a uint8 RGB array (H, W, 3), got {images.dtype} {images.shape}"
            )
        return torch.from_numpy(np.require(images, requirements=["C", "W"])).movedim(-1, -3)
    if not isinstance(images, Tensor):
        raise TypeError(
            f"expected a tensor, a NumPy array or a PIL image, got {type(images).__name__}"
        )
    if images.dtype != torch.uint8 or images.ndim not in (3, 4) or images.shape[-3] != 3:
        raise ValueError(
            "expected a uint8 RGB tensor (3, H, W) or (B, 3, H, W), "
            f"got {images.dtype} {tuple(images.shape)}"
        )
    return images


def one_image(image: ImageLike) -> Tensor:
    """`(3, H, W)`; a batch is refused."""
    tensor = as_tensor(image)
    if tensor.ndim != 3:
        raise ValueError(f"expected one image, got a batch of shape {tuple(tensor.shape)}")
    return tensor
