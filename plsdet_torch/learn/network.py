"""A small convolutional network over feature planes."""

from contextlib import nullcontext
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..errors import require

_SIDE = 3
_EPSILON = 1e-5
_MOST_LAYERS, _MOST_WIDTH = 16, 512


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
            1 <= len(self.widths) == len(self.strides) <= _MOST_LAYERS,
            f"widths and strides must list the same 1 to {_MOST_LAYERS} layers",
        )
        require(set(self.strides) <= {1, 2}, "a stride must be 1 or 2")
        require(
            all(1 <= width <= _MOST_WIDTH for width in (*self.widths, self.hidden)),
            f"widths and hidden must be from 1 to {_MOST_WIDTH}",
        )


class _Layer(nn.Module):
    """A convolution, or with no stride a dense map, then batch normalisation and a rectifier."""

    mean: Tensor
    variance: Tensor
    _weight: Tensor
    _bias: Tensor

    def __init__(self, inputs: int, outputs: int, stride: int | None = None) -> None:
        super().__init__()
        self._stride = stride
        self.weight = nn.Parameter(torch.zeros(outputs, inputs, *[_SIDE] * (2 if stride else 0)))
        self.gain, self.bias = nn.Parameter(torch.ones(outputs)), nn.Parameter(torch.zeros(outputs))
        self.register_buffer("mean", torch.zeros(outputs))
        self.register_buffer("variance", torch.ones(outputs))

    def fold(self) -> None:
        """Merge the normalisation into the weights that `forward` uses when it is not learning."""
        factor = self.gain * (self.variance + _EPSILON).rsqrt()
        weight = self.weight * factor.reshape(-1, *[1] * (self.weight.ndim - 1))
        if self._stride:
            weight = weight.contiguous(memory_format=torch.channels_last)
        self.register_buffer("_weight", weight.detach(), persistent=False)
        self.register_buffer("_bias", (self.bias - self.mean * factor).detach(), persistent=False)

    def forward(self, x: Tensor, learning: bool) -> Tensor:
        weight, bias = (self.weight, None) if learning else (self._weight, self._bias)
        if self._stride:
            x = functional.conv2d(x, weight, bias, self._stride, _SIDE // 2)
        else:
            x = functional.linear(x.permute(0, 2, 3, 1).flatten(1), weight, bias)
        if learning:
            x = functional.batch_norm(
                x, self.mean, self.variance, self.gain, self.bias, True, eps=_EPSILON
            )
        return x.relu_()


class Network(nn.Module):
    """From planes `(N, *shape)` to `(N, outputs)`. It predicts only after `freeze`."""

    centre: Tensor
    scale: Tensor

    def __init__(self, shape: tuple[int, int, int], layers: Layers, outputs: int) -> None:
        super().__init__()
        planes, rows, columns = shape
        self.register_buffer("centre", torch.zeros(planes, 1, 1))
        self.register_buffer("scale", torch.ones(planes, 1, 1))
        stack = []
        for widths, stride in zip(pairwise((planes, *layers.widths)), layers.strides, strict=True):
            stack.append(_Layer(*widths, stride))
            rows, columns = -(-rows // stride), -(-columns // stride)
        dense = _Layer(layers.widths[-1] * rows * columns, layers.hidden)
        self.layers = nn.ModuleList([*stack, dense])
        self.weight = nn.Parameter(torch.zeros(outputs, layers.hidden))
        self.bias = nn.Parameter(torch.zeros(outputs))

    @torch.no_grad()
    def initialise(self, planes: Tensor, generator: torch.Generator) -> None:
        """Draw the weights at random, and standardise inputs that are like `planes`."""
        deviation, mean = torch.std_mean(planes, (0, 2, 3), keepdim=True)
        self.centre.copy_(mean[0])
        self.scale.copy_(1 / deviation[0].clamp_min(_EPSILON**0.5))
        for weight in self.parameters():
            if weight.ndim > 1:
                draws = 2 * torch.rand(weight.shape, generator=generator) - 1
                weight.copy_(draws / weight[0].numel() ** 0.5)

    def freeze(self) -> "Network":
        """Stop learning, check the weights, and get ready to predict."""
        self.requires_grad_(False)
        for layer in self.modules():
            if isinstance(layer, _Layer):
                layer.fold()
        require(
            all(tensor.isfinite().all() for tensor in (*self.parameters(), *self.buffers())),
            "the network has weights that are not finite",
        )
        return self

    def forward(self, planes: Tensor, learning: bool = False) -> Tensor:
        """While `learning`, each layer is normalised by the batch, and notes its statistics."""
        x = ((planes - self.centre) * self.scale).contiguous(memory_format=torch.channels_last)
        # Half the bits are enough to learn with, and far faster where the processor has them.
        halved = learning and x.is_cpu and torch.cpu.get_capabilities().get("avx512_bf16", False)
        with torch.autocast("cpu") if halved else nullcontext():
            for layer in self.layers:
                x = layer(x, learning)
        return functional.linear(x.float(), self.weight, self.bias)
