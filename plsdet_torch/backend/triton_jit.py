"""How this package's Triton kernels are compiled."""

import inspect
from collections.abc import Callable
from typing import Any

import triton

from .dispatch import announce_compiling


def gpu_kernel(function: Callable[..., None]) -> Any:
    """`triton.jit`, compiled once for all sizes. Constants are the parameters in capitals.

    Left alone, Triton compiles a variant for each pattern of integers that are 1 or multiples of 16.
    """
    variables = [name for name in inspect.signature(function).parameters if not name.isupper()]
    return triton.jit(function, do_not_specialize=variables)


_earlier_listener = triton.knobs.compilation.listener


def _on_compiled(**facts: Any) -> None:
    kernel = getattr(facts["src"], "fn", None)
    if not facts["cache_hit"] and getattr(kernel, "__module__", "").startswith("plsdet_torch."):
        announce_compiling("GPU")
    if _earlier_listener:
        _earlier_listener(**facts)


triton.knobs.compilation.listener = _on_compiled
