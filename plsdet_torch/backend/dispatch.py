"""Choosing an operation's backend for a device."""

import logging
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from typing import Any, ClassVar, Concatenate, Literal

import numba
import torch
from numba.core import event
from torch import Tensor

from ..errors import reason

# NumPy's error model spares each division a check for zero.
cpu_kernel = numba.njit(nogil=True, cache=True, error_model="numpy")
cpu_inline = numba.njit(error_model="numpy", forceinline=True, no_cpython_wrapper=True)


class FallbackWarning(UserWarning):
    """A GPU kernel or a CUDA graph failed, and slower code gives the same results."""


@cache
def announce_compiling(processor: str) -> None:
    """Explain the pause of a first run, once."""
    logging.getLogger(__name__).warning(
        "Compiling the %s kernels, which later runs will reuse...", processor
    )


class _NumbaListener(event.Listener):
    def on_start(self, started: event.Event) -> None:
        if started.data["dispatcher"].py_func.__module__.startswith("plsdet_torch."):
            announce_compiling("CPU")

    def on_end(self, ended: event.Event) -> None:
        pass


event.register("numba:compile", _NumbaListener())


class Op[**Arguments, Result]:
    """An operation that torch code defines, with fused backends for its first argument's device."""

    forced: ClassVar[str | None] = None
    failed: ClassVar[set[object]] = set()  # What could not be compiled or captured on this machine.

    def __init__(
        self,
        plain: Callable[Concatenate[Tensor, Arguments], Result],
        **backends: Callable[..., Result],
    ) -> None:
        self.plain = plain
        self.backends = backends

    def __call__(
        self, first: Tensor, /, *rest: Arguments.args, **named: Arguments.kwargs
    ) -> Result:
        """Run the device's fused backend if there is one that works, else the torch code."""
        device = Op.forced or ("cpu" if first.is_cpu else first.device.type)  # The first is quick.
        backend = self.backends.get(device)
        if backend and device != "cuda":
            return backend(first, *rest, **named)
        if backend and self not in Op.failed:
            with falling_back(self, "a GPU kernel could not be compiled"):
                return backend(first, *rest, **named)
        return self.plain(first, *rest, **named)


@contextmanager
def falling_back(what: object, problem: str) -> Iterator[None]:
    """Swallow a failure of GPU tooling and remember it. Only the first is reported."""
    try:
        yield
    except torch.OutOfMemoryError:
        raise
    except Exception as error:  # Compilers and drivers raise errors of every kind.
        if not Op.failed:
            message = f"{problem}, so plain torch is used, which is slower: {reason(error)[:300]}"
            warnings.warn(message, FallbackWarning, stacklevel=2)
        Op.failed.add(what)


@contextmanager
def forcing(backend: Literal["torch", "cuda"]) -> Iterator[None]:
    """In all threads and on any device, use the ops' torch code, or the path that CUDA takes."""
    before = Op.forced
    Op.forced = backend
    try:
        yield
    finally:
        Op.forced = before


def takes_cuda_path(device: torch.device) -> bool:
    """Whether to use one packed pyramid, static shapes and whole batches."""
    return (Op.forced or device.type) == "cuda"


def triton_backend(module: str, name: str) -> Callable[..., Any]:
    """A launcher in `kernels/gpu/`, imported on first use because importing Triton is slow."""

    def launch(first: Tensor, *rest: Any) -> Any:
        launcher = getattr(import_module(f"plsdet_torch.kernels.gpu.{module}"), name)
        with torch.cuda.device(first.device if first.is_cuda else -1):
            return launcher(first, *rest)

    return launch
