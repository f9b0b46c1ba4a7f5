"""Fitting a run to the memory that the host and the GPU have."""

import logging
import math
import os

import torch

from ..errors import InputError

CPU = torch.device("cpu")
_BATCH_SHARE = 1 / 8  # Of a GPU's free memory, for one batch and all that is computed from it.
_POOL_SHARE = 0.6  # For a pool; the rest is for searching, describing and fitting.
_GIGABYTE = 1e9

log = logging.getLogger(__name__)


def host_bytes() -> float:
    """The machine's memory, where the system tells."""
    if not hasattr(os, "sysconf"):
        return math.inf
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def _free_bytes(device: torch.device) -> int:
    cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + cached


def has_bfloat16(device: torch.device) -> bool:
    """Whether it is a CPU that multiplies such numbers faster than whole floats."""
    return device.type == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16", False)


def require_memory(size: float, settings: str) -> None:
    """Refuse samples of `size` bytes if they cannot be held, naming the settings that decide it."""
    if size > host_bytes():
        raise InputError(
            f"the samples would need {size / _GIGABYTE:,.1f} GB, and this machine has "
            f"{host_bytes() / _GIGABYTE:.1f} GB; lower {settings}"
        )


def batch_size(device: torch.device, bytes_each: float, least: int, most: int) -> int:
    """`least` on a CPU, where that fits the cache. On a GPU, as many up to `most` as there is room for."""
    if device.type != "cuda":
        return least
    return int(min(max(_BATCH_SHARE * _free_bytes(device) / bytes_each, 1), most))


def pool_device(device: torch.device, size: float) -> torch.device:
    """Where to keep a pool of `size` bytes. No sample is dropped to suit a small card."""
    if device.type != "cuda" or size <= _POOL_SHARE * _free_bytes(device):
        return device
    log.info(
        "the pool of %.1f GB is too large for the GPU, so it is kept and fitted on the CPU",
        size / _GIGABYTE,
    )
    return CPU
