"""Compile every Triton kernel as its launcher calls it, for GPUs that need not be present.

It fails if a kernel is not reached, does not compile, or spills registers. `make kernels` runs it.
"""

import pkgutil
import re
import subprocess
import sys
import tempfile
from importlib import import_module

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.runtime.jit import JITFunction, mangle_type

import plsdet_torch as plsdet
from plsdet_torch.features import axes
from plsdet_torch.kernels import gpu
from plsdet_torch.kernels.yuv import Colours
from plsdet_torch.learn.pls import Factors

CAPABILITIES = [int(argument) for argument in sys.argv[1:]] or [75, 86, 90, 120]
modules = {
    info.name: import_module(f"{gpu.__name__}.{info.name}")
    for info in pkgutil.iter_modules(gpu.__path__)
}
compiled = set()
spilling = []


def resources(cubin):
    """A thread's registers, and its bytes of stack, where spilled ones go."""
    with tempfile.NamedTemporaryFile() as file:
        file.write(cubin)
        file.flush()
        command = [triton.knobs.nvidia.cuobjdump.path, "-res-usage", file.name]
        usage = subprocess.check_output(command, text=True)
    return map(int, re.search(r"REG:(\d+) STACK:(\d+)", usage).groups())


def compile_instead(kernel, *arguments, grid, warmup, num_warps=4, **named):
    values = dict(zip(kernel.arg_names, arguments, strict=False)) | named
    constants = {param.name: values[param.name] for param in kernel.params if param.is_constexpr}
    assert all(param.is_constexpr or param.do_not_specialize for param in kernel.params)
    signature = {
        name: "constexpr" if name in constants else mangle_type(values[name], False)
        for name in kernel.arg_names
    }
    signature |= {name: "i32" for name in signature.keys() - constants if type(values[name]) is int}
    source = triton.compiler.ASTSource(kernel, signature, constants)
    name = f"{kernel.fn.__module__.rpartition('.')[2]}.{kernel.fn.__name__}"
    for capability in CAPABILITIES:
        target = GPUTarget("cuda", capability, 32)
        binary = triton.compile(source, target, {"num_warps": num_warps})
        registers, stack = resources(binary.asm["cubin"])
        print(f"{name} sm_{capability}: {registers} registers, {stack} bytes of stack")
        if stack:
            spilling.append((name, capability, constants))
    compiled.add(kernel)


JITFunction.run = compile_instead
images = torch.zeros(2, 3, 16, 16, dtype=torch.uint8)
planes = images.float()
taps = axes.padding(16, 0, 16)
places = torch.zeros(2, 4, dtype=torch.int64)

modules["luv"].rgb_to_luv(images)
modules["yuv"].yuv_to_rgb(images[0, 0, :6], True, Colours())
modules["hsv"].hsv_levels(images[0])
modules["crop"].crop_regions(images, torch.rand(2, 2, 4), (8, 8))
modules["filter_bank"].filter_and_halve(planes, torch.rand(2, 6, 6), places[:, 0])
modules["hog"].hog_blocks(modules["integral"].integral_histogram(images[0]), places[:, :2], places)
for pixels in images, planes:
    modules["resample"].resample_into(pixels, taps, taps, 1.0, pixels)
for shrink in 2, 4:
    modules["channels"].cell_channels(planes, shrink)
for size in 16, 32:
    modules["cooccurrence"].block_textures(images[0], places[:, :2], size)
for over in "union", "smaller":
    modules["nms"].keep_greedily(torch.rand(2, 2, 4), torch.ones(2, 2).bool(), 0.5, over)
for model in plsdet.load("acf").model, plsdet.load("ldcf").model, plsdet.load().model.proposer:
    maps = torch.zeros(2, 40, 40, 40)
    modules["cascade"].score_windows(maps, model.cascade, torch.zeros(model.cascade.grid(maps)))
for responses, components, dtype in (1, 20, torch.float64), (1, 10, torch.float32), (4, 5, None):
    cross = torch.zeros(responses, 9, dtype=dtype)
    factors = Factors(*torch.zeros(5, components, 9, dtype=dtype))
    modules["nipals"].start_component(cross, factors, 0)
    modules["nipals"].finish_component(cross, factors, 0, cross[0], cross[0])

kernels = {
    value
    for module in modules.values()
    for value in vars(module).values()
    if isinstance(value, JITFunction) and value.do_not_specialize
}
assert kernels == compiled, kernels - compiled
assert not spilling, spilling
