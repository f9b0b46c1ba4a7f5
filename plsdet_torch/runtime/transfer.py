"""Copies between the host and a GPU that overlap its work."""

from collections.abc import Callable, Sequence
from functools import cache

import torch
from torch import Tensor


@cache
def _upload_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)


def upload(images: Sequence[Tensor], device: torch.device) -> Tensor:
    """`(3, H, W)` images as one batch on a device."""
    if device.type != "cuda" or not all(image.is_cpu for image in images):
        moved = [image.to(device) for image in images]
        return moved[0][None] if len(moved) == 1 else torch.stack(moved)
    # Decoded frames are interleaved; staying so makes staging a plain copy.
    layout = torch.channels_last if images[0].stride(0) == 1 else torch.contiguous_format
    staged = torch.empty(
        len(images), *images[0].shape, dtype=torch.uint8, pin_memory=True, memory_format=layout
    )
    for slot, image in zip(staged, images, strict=True):
        slot.copy_(image)
    computing, copying = torch.cuda.current_stream(device), _upload_stream(device)
    with torch.cuda.stream(copying):
        batch = staged.to(device, non_blocking=True)
    computing.wait_stream(copying)
    batch.record_stream(computing)
    return batch


def download(tensors: Sequence[Tensor]) -> Callable[[], list[Tensor]]:
    """Start copying tensors to the host. Calling the result waits for them, and for nothing later."""
    if not tensors[0].is_cuda:
        return lambda: list(tensors)
    copies, done = [tensor.to("cpu", non_blocking=True) for tensor in tensors], torch.cuda.Event()
    done.record(torch.cuda.current_stream(tensors[0].device))

    def wait() -> list[Tensor]:
        done.synchronize()
        return copies

    return wait
