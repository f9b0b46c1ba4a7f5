"""Choosing a leaf operation's form for a device."""

import logging
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from typing import Any, ClassVar, Concatenate, Generic, Literal, ParamSpec, TypeVar

import numba
import torch
from numba.core import event
from torch import Tensor

from ..errors import reason

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

# NumPy's error model spares each division a check for zero.
cpu_kernel = numba.njit(nogil=True, cache=True, error_model="numpy")
cpu_inline = numba.njit(error_model="numpy", forceinline=True, no_cpython_wrapper=True)


class _CompileNotice(event.Listener):
    """Explains the pause of a first run, once."""

    said = False

    def on_start(self, started: event.Event) -> None:
        if not self.said and started.data["dispatcher"].py_func.__module__.startswith(
            "plsdet_torch."
        ):
            self.said = True
            logging.getLogger(__name__).warning(
                "Compiling the CPU kernels, which later runs will reuse..."
            )

    def on_end(self, ended: event.Event) -> None:
        pass


event.register("numba:compile", _CompileNotice())


class Op(Generic[Arguments, Result]):
    """One operation in several forms, chosen by the device of its first argument."""

    forced: ClassVar[str | None] = None
    failed: ClassVar[set[object]] = set()  # What could not be compiled or captured on this machine.

    def __init__(
        self,
        plain: Callable[Concatenate[Tensor, Arguments], Result],
        **by_device: Callable[..., Result],
    ) -> None:
        self.plain = plain
        self.by_device = by_device

    def __call__(
        self, first: Tensor, /, *rest: Arguments.args, **named: Arguments.kwargs
    ) -> Result:
        """Run the fused form for the device if there is one that works, else the torch form."""
        device = Op.forced or first.device.type
        form = self.by_device.get(device, self.plain)
        if device == "cuda" and form is not self.plain:
            if self not in Op.failed:
                with falling_back(self, "a GPU kernel could not be compiled"):
                    return form(first, *rest, **named)
            form = self.plain
        return form(first, *rest, **named)


@contextmanager
def falling_back(what: object, problem: str) -> Iterator[None]:
    """Swallow a failure of GPU tooling and remember it. Only the first is reported."""
    try:
        yield
    except torch.OutOfMemoryError:
        raise
    except Exception as error:  # Compilers and drivers raise errors of every kind.
        if not Op.failed:
            warnings.warn(
                f"{problem}, so plain torch is used, which is slower: {reason(error)[:300]}",
                stacklevel=2,
            )
        Op.failed.add(what)


@contextmanager
def forcing(form: Literal["torch", "cuda"]) -> Iterator[None]:
    """In all threads and on any device, use the leaves' torch forms, or the path that CUDA takes."""
    before, Op.forced = Op.forced, form
    try:
        yield
    finally:
        Op.forced = before


def takes_cuda_path(device: torch.device) -> bool:
    """Whether to use one canvas, static shapes and whole batches."""
    return (Op.forced or device.type) == "cuda"


def compiled(function: Callable[..., Result]) -> Callable[..., Result]:
    """A torch form fused by `torch.compile` on first use, once for all image sizes."""
    get = cache(lambda: torch.compile(function, dynamic=True))
    return lambda *arguments: get()(*arguments)


def triton_backend(module: str, name: str) -> Callable[..., Any]:
    """A launcher in `gpu/`, imported on first use because importing Triton is slow."""

    def launch(first: Tensor, *rest: Any) -> Any:
        with torch.cuda.device(first.device if first.is_cuda else -1):
            return getattr(import_module(f"plsdet_torch.kernels.gpu.{module}"), name)(first, *rest)

    return launch
