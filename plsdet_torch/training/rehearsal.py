"""Keeping what a verifier knows of other scenes while it learns one camera's, with no picture of them.

Each batch is made to look like the base's own training data, as far as the statistics stored in the
base tell, and there the new verifier must answer as the base does. This is Li and Hoiem's learning
without forgetting, on made-up inputs so that it does not also hold back learning on the real ones.
"""

import torch
from torch import Tensor
from torch.nn import functional

from ..kernels.channels import COLOURS
from ..models.network import ConvNet
from ..models.verifier import Verifier

# All are in deviations of the base's inputs, or of their logarithm.
_FLATTEST = (
    0.2  # A flatter channel, such as the colour of grey video, is not stretched to a whole one.
)
_CLUTTER = 0.5  # The most of another sample that is mixed in.
_GAIN = 0.25
_TINT = 0.5  # How far each colour follows lightness.
_CAST = 0.6
_PATCHES = 0.7
_PATCH_CELLS = 4
_GRAIN = 0.5
_HIDDEN_WEIGHT = 5.0  # Of the hidden units beside the outputs; they say far more of each input.


def restyled(planes: Tensor, base: ConvNet) -> Tensor:
    """Channels `(N, 10, h, w)` with the mean and contrast that `base` is used to, and random colours."""
    count, channels, rows, columns = planes.shape

    def normal(*shape: int) -> Tensor:
        return torch.randn(count, *shape, device=planes.device)

    def uniform() -> Tensor:
        return torch.rand(count, 1, 1, 1, device=planes.device)

    std, mean = torch.std_mean(planes, (0, 2, 3), correction=0, keepdim=True)
    scaled = (planes - mean) / std.maximum(_FLATTEST / base.inverse_std)
    share = _CLUTTER * uniform()
    clutter = scaled.roll(1, 0).flip(2).roll(columns // 2, 3)
    scaled = (1 - share**2).sqrt() * scaled + share * clutter
    scaled = scaled * (_GAIN * normal(channels, 1, 1)).exp()

    colours = scaled[:, :COLOURS] + _TINT * normal(COLOURS, 1, 1) * scaled[:, :1]
    patches = normal(COLOURS, -(-rows // _PATCH_CELLS), -(-columns // _PATCH_CELLS))
    patches = functional.interpolate(patches, (rows, columns), mode="bilinear")
    colours = colours + _CAST * normal(COLOURS, 1, 1) + _PATCHES * patches
    gradients = scaled[:, COLOURS:] + _GRAIN * uniform() * normal(channels - COLOURS, rows, columns)
    return (torch.cat([colours, gradients], 1) / base.inverse_std + base.mean).clamp_min(0)


def _answers(network: ConvNet, planes: Tensor) -> tuple[Tensor, Tensor]:
    """Its outputs, and the hidden units that they come from."""
    hidden = []
    with network.hidden.register_forward_hook(lambda _, __, units: hidden.append(units)):
        outputs = network(planes)
    return outputs, hidden[0].float()


def drift(base: Verifier, weight: float, verifier: Verifier, crops: Tensor) -> Tensor:
    """`weight` times how differently the two answer on restyled copies of half of the crops."""
    with torch.no_grad():
        planes = restyled(base.channels(crops[: len(crops) // 2]), base.network)
        base_outputs, base_hidden = _answers(base.network, planes)
    outputs, hidden = _answers(verifier.network, planes)
    spread = base_hidden.var(correction=0).clamp_min(1e-6)
    hidden_error = functional.mse_loss(hidden, base_hidden) / spread
    return weight * (functional.mse_loss(outputs, base_outputs) + _HIDDEN_WEIGHT * hidden_error)
