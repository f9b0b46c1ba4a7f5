"""The forms in which users hold an image, as uint8 RGB tensors."""

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image, ImageOps
from torch import Tensor

ImageLike = Tensor | NDArray | Image.Image


def _upright_rgb(image: Image.Image) -> NDArray:
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith(
        ("I", "F")
    ):  # Pillow would clip 16-bit grey to white, and 0..1 to black.
        grey = np.nan_to_num(np.asarray(image))
        # Cameras put 10 to 14 bits in such files, so white is the top of the bits that are used.
        top = grey.max(initial=0)
        white = 1 if image.mode == "F" and top <= 1 else 2 ** max(int(top).bit_length(), 8) - 1
        image = Image.fromarray((grey.clip(0) * (255 / white)).round().astype(np.uint8))
    return np.array(image if image.mode == "RGB" else image.convert("RGBA").convert("RGB"))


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
