"""A decoder's 4:2:0 picture to RGB, so that a GPU is sent half the bytes and the host converts none."""

from typing import NamedTuple

import torch
from torch import Tensor

from ..backend.dispatch import Op, triton_backend


class Colours(NamedTuple):
    """How a picture codes its colours. The defaults are BT.601's."""

    red_share: float = 0.299  # Of luma: Kr.
    blue_share: float = 0.114  # Kb.
    full_range: bool = False

    def terms(self) -> tuple[float, float, float, float, float, float]:
        """Luma's gain and offset; then V's weight in red, U's and V's in green, and U's in blue."""
        gain = 1.0 if self.full_range else 255 / 219
        black = 0 if self.full_range else 16
        chroma = 2.0 if self.full_range else 2 * 255 / 224
        red = chroma * (1 - self.red_share)
        blue = chroma * (1 - self.blue_share)
        green_share = 1 - self.red_share - self.blue_share
        green_u = -blue * self.blue_share / green_share
        green_v = -red * self.red_share / green_share
        return gain, -gain * black, red, green_u, green_v, blue


def _rgb_torch(picture: Tensor, interleaved: bool, colours: Colours) -> Tensor:
    """uint8 `(3, H, W)` of uint8 `(3 H / 2, W)`: luma, then U and V, apart (I420) or in turn (NV12).

    Each chroma sample serves its four pixels.
    """
    height = len(picture) * 2 // 3
    width = picture.shape[1]
    chroma = picture[height:].float() - 128
    if interleaved:
        chroma = chroma.reshape(-1, 2).T
    chroma = chroma.reshape(2, height // 2, 1, width // 2, 1).expand(-1, -1, 2, -1, 2)
    u, v = chroma.reshape(2, height, width)
    gain, offset, red, green_u, green_v, blue = colours.terms()
    luma = picture[:height] * gain + (offset + 0.5)
    rgb = torch.stack([luma + red * v, luma + green_u * u + green_v * v, luma + blue * u])
    return rgb.clamp(0, 255).to(torch.uint8)


yuv_to_rgb = Op(_rgb_torch, cuda=triton_backend("yuv", "yuv_to_rgb"))
