"""Compile every Triton kernel as its launcher calls it, for GPUs that need not be present."""

import pkgutil
from importlib import import_module

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.runtime.jit import JITFunction, mangle_type

from plsdet_torch.features import axes
from plsdet_torch.kernels import gpu
from plsdet_torch.kernels.cascade import Cascade

modules = {
    info.name: import_module(f"{gpu.__name__}.{info.name}")
    for info in pkgutil.iter_modules(gpu.__path__)
}
compiled = set()


def compile_instead(kernel, *arguments, grid, warmup, **named):
    values = dict(zip(kernel.arg_names, arguments, strict=False)) | named
    fixed = {param.name for param in kernel.params if param.is_constexpr}
    # At a real launch, Triton also makes a constant of every integer that equals 1.
    for constant in (
        fixed,
        fixed | {name for name, value in values.items() if type(value) is int and value == 1},
    ):
        signature = {
            name: "constexpr" if name in constant else mangle_type(values[name])
            for name in kernel.arg_names
        }
        signature = {
            name: "i32" if kind == "constexpr" and name not in constant else kind
            for name, kind in signature.items()
        }
        source = triton.compiler.ASTSource(
            kernel, signature, {name: values[name] for name in constant}
        )
        for capability in 80, 90:
            assert triton.compile(source, GPUTarget("cuda", capability, 32)).asm["cubin"]
    compiled.add(kernel.fn.__module__.rpartition(".")[2])


JITFunction.run = compile_instead
planes, taps = torch.rand(1, 1, 4, 4), axes.padding(4, 0, 4)
for dtype in torch.float32, torch.uint8:
    modules["resample"].resample_into(planes.to(dtype), taps, taps, 1.0, planes.to(dtype))
modules["filter_bank"].filter_and_halve(planes, torch.rand(1, 6, 6), torch.zeros(1).long())
trees = torch.zeros(3, 1, 7).int(), torch.rand(1, 7), torch.rand(1, 8), torch.rand(1)
modules["cascade"].score_windows(planes, Cascade(*trees, (4, 4)))
modules["crop"].crop_regions(planes.byte(), torch.rand(1, 1, 4), (8, 8))
for over in "union", "smaller":
    modules["nms"].keep_greedily(torch.rand(1, 1, 4), torch.ones(1, 1).bool(), 0.5, over)
assert compiled == set(modules), set(modules) - compiled
