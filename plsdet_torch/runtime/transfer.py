"""Copies between the host and a GPU that overlap its work."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache

import numpy as np
import torch
from torch import Tensor


@cache
def _upload_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)


def _pinned(image: Tensor) -> Tensor:
    """A copy in the same layout, which for a decoded frame is interleaved."""
    return torch.empty_like(image, pin_memory=True).copy_(image)


def are_in_memory(frames: Iterable[object]) -> bool:
    """Such frames are not being refilled, and nobody waits for the next to be filmed."""
    return isinstance(frames, list | tuple | Tensor | np.ndarray)


def hold(image: Tensor, device: torch.device) -> Tensor:
    """A copy of an image that must wait for its batch, as a camera may refill its buffer.

    For a GPU it is the host's only copy: `upload` sends it as it is.
    """
    return _pinned(image) if image.is_cpu and device.type == "cuda" else image.clone()


def upload(images: Sequence[Tensor] | Tensor, device: torch.device) -> Tensor:
    """`(3, H, W)` images as one batch on a device."""
    if isinstance(images, Tensor) and images.device == device:
        return images
    if device.type != "cuda" or not all(image.is_cpu for image in images):
        moved = [image.to(device) for image in images]
        return moved[0][None] if len(moved) == 1 else torch.stack(moved)
    layout = torch.channels_last if images[0].stride(0) == 1 else torch.contiguous_format
    computing = torch.cuda.current_stream(device)
    copying = _upload_stream(device)
    with torch.cuda.stream(copying):
        shape = len(images), *images[0].shape
        batch = torch.empty(shape, dtype=torch.uint8, device=device, memory_format=layout)
        for slot, image in zip(batch, images, strict=True):
            slot.copy_(image if image.is_pinned() else _pinned(image), non_blocking=True)
    computing.wait_stream(copying)
    batch.record_stream(computing)
    return batch


def download(tensors: Sequence[Tensor]) -> Callable[[], list[Tensor]]:
    """Start copying tensors to the host. Calling the result waits for them, and for nothing later."""
    if not tensors[0].is_cuda:
        return lambda: list(tensors)
    copies = [tensor.to("cpu", non_blocking=True) for tensor in tensors]
    done = torch.cuda.Event()
    done.record(torch.cuda.current_stream(tensors[0].device))

    def wait() -> list[Tensor]:
        done.synchronize()
        return copies

    return wait
