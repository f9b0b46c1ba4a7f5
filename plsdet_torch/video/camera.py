"""What happens to the whole picture from frame to frame, read from thumbnails."""

from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..backend.dispatch import cpu_kernel
from ..backend.memory import empty_like
from ..features import axes
from ..kernels.resample import resample

# Of a thumbnail, whatever the frame's shape.
_ROWS = 48
_COLUMNS = 64
_SAMPLES = 5  # Pixels along each side of a thumbnail's cell that are averaged, at least.
_NOISE = 8.0  # Grey levels by which a cell may differ without having changed.
_CHANGED = 32.0  # And by which it has wholly changed.
_EDGE = 8.0  # Grey levels from cell to cell at which a shift would show.
_STILL_SHIFT = 0.06  # Cells by which an edge may seem to move, and still count as standing.
_STILL_SHARE = 0.45  # If so many edges stand, the camera does: people move the rest.

_resizing = lru_cache(maxsize=16)(axes.resizing)


class Steps(NamedTuple):
    """For each of a span's `F` steps from a frame to the next."""

    shifts: NDArray  # (F, 2): how far the scene moved right and down, in pixels
    likeness: NDArray  # (F,): 1 for the same picture, shifted; about 0.1 for unrelated ones
    change: NDArray  # (F,): the share of the picture that changed
    net_change: float  # The same from the first frame to the last.


@cpu_kernel
def _gather(pixels: NDArray, out: NDArray) -> None:
    """Twice as fast as torch's or NumPy's copy of bytes that lie apart."""
    for row in range(out.shape[0]):
        for column in range(out.shape[1]):
            out[row, column] = pixels[row, column]


def _thumbnails(frames: Sequence[Tensor]) -> Tensor:
    """Green, which is most of brightness, as floats `(F, _ROWS, _COLUMNS)`."""
    _, height, width = frames[0].shape
    rows = slice(None, None, max(height // (_ROWS * _SAMPLES), 1))
    columns = slice(None, None, max(width // (_COLUMNS * _SAMPLES), 1))
    if frames[0].is_cpu:
        planes = [frame.numpy()[1, rows, columns] for frame in frames]
        green = empty_like(frames[0], len(frames), *planes[0].shape, dtype=torch.uint8)
        for plane, target in zip(planes, green.numpy(), strict=True):
            _gather(plane, target)
    else:  # One launch, where each strided view would take its own.
        green = torch.stack(list(frames))[:, 1, rows, columns].contiguous()
    taps = _resizing(green.shape[1], _ROWS), _resizing(green.shape[2], _COLUMNS)
    return resample(green[:, None], *taps)[:, 0].float()


@cache
def _taper(device: torch.device) -> Tensor:
    """Hides the picture's borders, which would look like edges that never move."""
    down, across = (
        torch.hann_window(side, False, dtype=torch.float32, device=device)
        for side in (_ROWS, _COLUMNS)
    )
    return down.outer(across).sqrt()


def _peak(profiles: Tensor) -> Tensor:
    """Where each circular profile `(F, L)` peaks, from -L/2 to L/2 (Foroosh et al., 2002)."""
    length = profiles.shape[1]
    top = profiles.argmax(1, keepdim=True)
    around = top + torch.arange(-1, 2, device=top.device)
    before, at, after = profiles.gather(1, around % length).clamp_min(0).unbind(1)
    fraction = (after - before) / (at + torch.maximum(before, after)).clamp_min(1e-6)
    return (top[:, 0] + length // 2) % length - length // 2 + fraction


def _phase_correlation(pictures: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Each step's shift to the right and down, in cells, and the height of its peak."""
    centred = pictures - pictures.mean((1, 2), keepdim=True)
    spectra = torch.fft.rfft2(centred * _taper(pictures.device))
    surfaces = torch.fft.irfft2((spectra[1:] * spectra[:-1].conj()).sgn())
    columns = surfaces.amax(1)
    return _peak(columns), _peak(surfaces.amax(2)), columns.amax(1)


def _stands_still(pictures: Tensor, differences: Tensor) -> Tensor:
    """Phase correlation alone would follow a crowd that walks one way."""
    across = (pictures[:, 1:-1, 2:] - pictures[:, 1:-1, :-2]).abs_()
    down = (pictures[:, 2:, 1:-1] - pictures[:, :-2, 1:-1]).abs_()
    slopes = across.add_(down).mul_(0.5)
    edges = slopes > _EDGE
    standing = edges & (differences[:, 1:-1, 1:-1] < _STILL_SHIFT * slopes)
    return standing.sum((1, 2)) >= _STILL_SHARE * edges.sum((1, 2))


def _share_changed(differences: Tensor) -> Tensor:
    return (differences.clamp(_NOISE, _CHANGED).mean((1, 2)) - _NOISE) / (_CHANGED - _NOISE)


def measure_steps(frames: Sequence[Tensor], keys: Sequence[int]) -> Callable[[], list[Steps]]:
    """Start comparing frames of one size, where they lie. Calling the result waits for it.

    `keys` are the indices at which spans meet, the first frame's and the last's included.
    """
    pictures = _thumbnails(frames)
    differences = (pictures[1:] - pictures[:-1]).abs_()
    key_pictures = torch.stack([pictures[key] for key in keys])
    net_changes = _share_changed(key_pictures.diff(dim=0).abs_())
    right, down, likeness = _phase_correlation(pictures)
    moves = ~_stands_still(pictures[1:], differences)
    _, height, width = frames[0].shape
    shifts = torch.stack([right * moves * (width / _COLUMNS), down * moves * (height / _ROWS)], 1)
    numbers = torch.cat([shifts.flatten(), likeness, _share_changed(differences), net_changes])

    def steps() -> list[Steps]:
        count = keys[-1]
        host = numbers.cpu().double().numpy()
        shifts, likeness, change, net = np.split(host, [2 * count, 3 * count, 4 * count])
        shifts = shifts.reshape(count, 2)
        return [
            Steps(shifts[start:end], likeness[start:end], change[start:end], net_change)
            for (start, end), net_change in zip(pairwise(keys), net.tolist(), strict=True)
        ]

    return steps
