"""A small convolutional network over feature planes."""

from collections import OrderedDict
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn

from ..errors import require

_MAX_LAYERS = 16
_MAX_WIDTH = 512
_MIN_STD = 3e-3  # Keeps a plane that is constant in the samples from being amplified without limit.


@dataclass(frozen=True)
class Layers:
    """The shape of a network.

    Args:
        widths: Filters in each layer of 3×3 convolutions.
        strides: The stride of each of those layers, 1 or 2.
        hidden: Units in the dense layer that follows them.
    """

    widths: tuple[int, ...] = (32, 48, 48, 64)
    strides: tuple[int, ...] = (1, 2, 1, 2)
    hidden: int = 64

    def __post_init__(self) -> None:
        require(
            1 <= len(self.widths) == len(self.strides) <= _MAX_LAYERS,
            f"widths and strides must list the same 1 to {_MAX_LAYERS} layers",
        )
        require(set(self.strides) <= {1, 2}, "a stride must be 1 or 2")
        require(
            all(1 <= width <= _MAX_WIDTH for width in (*self.widths, self.hidden)),
            f"widths and hidden must be from 1 to {_MAX_WIDTH}",
        )


def _block(linear: nn.Module, norm: nn.Module) -> nn.Sequential:
    return nn.Sequential(OrderedDict(linear=linear, norm=norm, relu=nn.ReLU(inplace=True)))


class ConvNet(nn.Module):
    """From planes `(N, *shape)` to `(N, outputs)`."""

    mean: Tensor
    inverse_std: Tensor

    def __init__(self, shape: tuple[int, int, int], layers: Layers, outputs: int) -> None:
        super().__init__()
        planes, rows, columns = shape
        self.register_buffer("mean", torch.zeros(planes, 1, 1))
        self.register_buffer("inverse_std", torch.ones(planes, 1, 1))
        self.features = nn.Sequential()
        widths = pairwise((planes, *layers.widths))
        for (inputs, width), stride in zip(widths, layers.strides, strict=True):
            convolution = nn.Conv2d(inputs, width, 3, stride, padding=1, bias=False)
            self.features.append(_block(convolution, nn.BatchNorm2d(width)))
            rows = -(-rows // stride)
            columns = -(-columns // stride)
        dense = nn.Linear(rows * columns * layers.widths[-1], layers.hidden, bias=False)
        self.hidden = _block(dense, nn.BatchNorm1d(layers.hidden))
        self.head = nn.Linear(layers.hidden, outputs)
        self.float()  # Whatever torch's default type is.
        self.to(memory_format=torch.channels_last)

    @torch.no_grad()
    def standardise(self, planes: Tensor) -> None:
        """Give inputs that are like these a mean of 0 and a deviation of 1."""
        std, mean = torch.std_mean(planes, (0, 2, 3), keepdim=True)
        self.mean.copy_(mean[0])
        self.inverse_std.copy_(1 / std[0].clamp_min(_MIN_STD))

    def forward(self, planes: Tensor) -> Tensor:
        """The outputs, in float32 whatever the layers' type is."""
        x = (planes - self.mean).mul_(self.inverse_std)
        x = x.to(self.mean.dtype, memory_format=torch.channels_last)
        x = self.features(x)
        x = self.hidden(x.permute(0, 2, 3, 1).flatten(1))  # In the order of the memory.
        return self.head(x).float()
