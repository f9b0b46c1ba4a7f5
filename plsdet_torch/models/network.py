"""A small convolutional network over feature planes."""

from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval, fuse_linear_bn_eval

from ..backend.modules import DerivingModule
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


def _flat(planes: Tensor) -> Tensor:
    return planes.permute(0, 2, 3, 1).flatten(1)  # In the order of the memory.


class _Folded:
    """Blocks with their batch norm folded into the weights, which spares a CPU a pass over each."""

    def __init__(self, blocks: Sequence[Any]) -> None:
        self._sources = [
            tensor for block in blocks for tensor in block.state_dict(keep_vars=True).values()
        ]
        self._versions = [tensor._version for tensor in self._sources]
        *convolutions, dense = blocks
        self.convolutions = [fuse_conv_bn_eval(block.linear, block.norm) for block in convolutions]
        self.dense = fuse_linear_bn_eval(dense.linear, dense.norm)

    @property
    def is_current(self) -> bool:
        """Whether no weight has been changed in place since."""
        return self._versions == [tensor._version for tensor in self._sources]


class ConvNet(DerivingModule):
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

    def derive(self) -> None:
        """See `DerivingModule.derive`."""
        self._folded: _Folded | None = None

    def _apply(self, *arguments: Any, **named: Any) -> Self:
        self.derive()  # The weights are about to change their type or device.
        return super()._apply(*arguments, **named)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_folded": None}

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
        if self.training or not x.is_cpu or not x.is_inference() or self.mean.is_inference():
            return self.head(self.hidden(_flat(self.features(x)))).float()
        folded = self._folded
        if not (folded and folded.is_current):
            folded = self._folded = _Folded([*self.features, self.hidden])
        for convolution in folded.convolutions:
            x = convolution.forward(x).relu_()
        return self.head(folded.dense.forward(_flat(x)).relu_()).float()
