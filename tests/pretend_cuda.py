"""A CUDA device that is played by the CPU, so that the GPU's code path runs without one.

Whatever is sent to `cuda` has its storage tagged, and then says that it is there. As on a real card,
it cannot be mixed with the host's tensors, seen by NumPy, or multiplied as integers. Triton's
launchers run, but the CPU's kernels do their arithmetic. Launches, waits and bytes are counted, and
a wait within a model's step is an error. Only the calling thread is fooled, and no graph is captured.
"""

import threading
from collections import Counter
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field
from unittest import mock

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes
from torch.utils._pytree import tree_leaves

from plsdet_torch.backend.dispatch import Op
from plsdet_torch.runtime import batching, graphs

CUDA = torch.device("cuda", 0)
_FLOATS_ONLY = {
    *("mm", "bmm", "mv", "dot", "addmm", "addmv", "baddbmm", "convolution", "avg_pool2d"),
    *("upsample_bilinear2d", "_upsample_bilinear2d_aa", "upsample_bicubic2d", "grid_sampler_2d"),
}
_NO_LAUNCH = {
    *("empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided", "_unsafe_view"),
    *("_local_scalar_dense", "scalar_tensor"),
}
_FROM_HOST_DATA = {"tensor", "as_tensor", "asarray", "new_tensor"}
_MAY_MIX = {"__set__", "_has_compatible_shallow_copy_type", "view_as", "expand_as", "reshape_as"}


def _tag(value, name="on_gpu"):
    for tensor in _tensors(value):
        setattr(tensor.untyped_storage(), name, True)
    return value


def _is(tensor, name="on_gpu"):
    return getattr(tensor.untyped_storage(), name, False)


def _tensors(value):
    return [leaf for leaf in tree_leaves(value) if isinstance(leaf, Tensor)]


def _names_cuda(device):
    return isinstance(device, int) or torch.device(device).type == "cuda"


class _ThreadState(threading.local):
    forbidden = ()  # Kinds of wait.
    computing = False  # Whether the current torch call runs on the card.


@dataclass
class Card:
    """What has been asked of the pretend device."""

    free_memory: int = 80 << 30
    operations: Counter = field(default_factory=Counter)
    waits: int = 0
    uploaded: int = 0
    downloaded: int = 0
    written: int = 0  # Bytes of all operations' results.
    steps: int = 0
    thread: _ThreadState = field(default_factory=_ThreadState)

    @property
    def launches(self):
        return self.operations.total()

    def reset(self):
        self.operations.clear()
        self.waits = self.uploaded = self.downloaded = self.written = self.steps = 0

    def wait(self, kind, what):
        assert kind not in self.thread.forbidden, f"{what} waits for the GPU within a step"
        self.waits += 1

    def transfer(self, source, to_gpu, non_blocking):
        size = source.numel() * source.element_size()
        if to_gpu:
            self.uploaded += size
        else:
            self.downloaded += size
        if not non_blocking or (to_gpu and not _is(source, "pinned")):
            self.wait("upload" if to_gpu else "read", "a copy")


class _Placement(TorchFunctionMode):
    def __init__(self, card):
        super().__init__()
        self.card = card

    @contextmanager
    def _computing(self, on_gpu):
        before, self.card.thread.computing = self.card.thread.computing, on_gpu
        try:
            yield
        finally:
            self.card.thread.computing = before

    def _move(self, tensor, *arguments, copy=False, **named):
        other = arguments[0] if arguments and isinstance(arguments[0], Tensor) else None
        device, dtype, non_blocking, layout = torch._C._nn._parse_to(*arguments, **named)
        to_gpu = _is(tensor) if device is None else _names_cuda(device)
        to_gpu = to_gpu if other is None else _is(other)
        crossing = to_gpu != _is(tensor)
        if crossing:
            self.card.transfer(tensor, to_gpu, non_blocking)
        layout = layout or torch.preserve_format
        with self._computing(to_gpu and not crossing):
            moved = tensor.to(dtype or tensor.dtype, copy=copy or crossing, memory_format=layout)
        return _tag(moved) if to_gpu else moved

    def __torch_function__(self, function, types, arguments=(), named=None):
        named = dict(named or {})
        name = function.__name__
        if name == "__get__" and _is(arguments[0]):
            answers = {"device": CUDA, "is_cuda": True, "is_cpu": False}
            if (attribute := getattr(function.__self__, "__name__", None)) in answers:
                return answers[attribute]
        if name == "to":
            return self._move(*arguments, **named)
        if name in ("cpu", "cuda"):
            return self._move(arguments[0], name, **named)
        if name == "is_pinned":
            return _is(arguments[0], "pinned")
        if name == "pin_memory":
            return _tag(arguments[0].clone(), "pinned")

        tensors = _tensors((arguments, named))
        on_gpu = any(map(_is, tensors))
        if name == "copy_":
            target, source = arguments[:2]
            on_gpu = _is(target) and _is(source)
            if _is(target) != _is(source):
                self.card.transfer(source, _is(target), named.get("non_blocking", False))
        elif on_gpu:
            self._check(name, arguments, tensors)
        if named.get("device") is not None:
            on_gpu = _names_cuda(named["device"])
            named["device"] = "cpu"
        assert not (on_gpu and named.get("generator")), f"{name} has the host's generator"
        pinned = named.pop("pin_memory", False)
        with self._computing(on_gpu):
            result = function(*arguments, **named)
        if on_gpu and name in _FROM_HOST_DATA and not any(result is tensor for tensor in tensors):
            self.card.transfer(result, True, False)
            _tag(result)
        if on_gpu and name == "__deepcopy__":
            _tag(result)
        return _tag(result, "pinned") if pinned else result

    def _check(self, name, arguments, tensors):
        assert name not in ("numpy", "__array__"), "NumPy is given a tensor on the GPU"
        if name == "tolist":
            self.card.transfer(arguments[0], False, False)
        if name in ("__getitem__", "__setitem__"):
            assert _is(arguments[0]) or all(not t.ndim or not _is(t) for t in tensors), (
                "a tensor on the host is indexed from the GPU"
            )
            indices = arguments[1] if isinstance(arguments[1], tuple) else (arguments[1],)
            for index in indices:
                if isinstance(index, list) or (isinstance(index, Tensor) and not _is(index)):
                    self.card.wait("upload", "an index on the host")
        elif name not in _MAY_MIX:
            assert all(_is(t) or not t.ndim for t in tensors), f"{name} mixes the host and the GPU"


class _Accounting(TorchDispatchMode):
    def __init__(self, card):
        super().__init__()
        self.card = card

    def __torch_dispatch__(self, operation, types, arguments=(), named=None):
        result = operation(*arguments, **(named or {}))
        if not self.card.thread.computing:
            return result
        name = operation.overloadpacket.__name__
        with torch._C.DisableTorchFunction():
            if name in _FLOATS_ONLY:
                assert arguments[0].is_floating_point(), f"CUDA has no {name} of integers"
            shaped_by_data = torch.Tag.dynamic_output_shape in operation.tags
            if name in ("index", "index_put", "index_put_"):
                shaped_by_data = any(index.dtype == torch.bool for index in _tensors(arguments[1]))
            if shaped_by_data or torch.Tag.data_dependent_output in operation.tags:
                self.card.wait("read", name)
            if not operation.is_view and name not in _NO_LAUNCH:
                self.card.operations[name] += 1
                self.card.written += sum(tensor.nbytes for tensor in _tensors(result))
            return _tag(result)


@contextmanager
def _as_the_host():
    with torch._C.DisableTorchFunction(), _disable_current_modes():
        yield


@contextmanager
def pretend_cuda(free_memory=80 << 30):
    """Within it, `cuda` is available. Gives the `Card`."""
    from triton.runtime.interpreter import InterpretedFunction
    from triton.runtime.jit import JITFunction

    card = Card(free_memory)
    call_op, call_step = Op.__call__, graphs.Replayer.__call__

    def launch(kernel, *arguments, **named):
        assert all(t.is_cuda for t in _tensors(arguments)), "a kernel is given the host's memory"
        card.operations[kernel.fn.__name__] += 1

    def run_op(op, first, *rest):
        if not first.is_cuda or "cuda" not in op.backends or op in Op.failed:
            return call_op(op, first, *rest)
        op.backends["cuda"](first, *rest)
        with _as_the_host():
            result = _tag(op.backends.get("cpu", op.plain)(first, *rest))
            card.written += sum(tensor.nbytes for tensor in _tensors(result))
        return result

    def run_step(replayer, function, argument):
        # A shape's first step may upload its tables.
        card.thread.forbidden = ("read", "upload") if replayer._calls else ("read",)
        if not replayer._capture or Op.failed:  # Observers, users' stages and fallbacks may wait.
            card.thread.forbidden = ()
        card.steps += 1
        try:
            return call_step(replayer, function, argument)
        finally:
            card.thread.forbidden = ()

    def run_thread(thread, run=threading.Thread.run):
        if thread.name.startswith("plsdet_"):  # The CPU's pool outlives the pretence.
            return run(thread)
        with _Placement(card), _Accounting(card):
            return run(thread)

    class Queue:
        """A stream or an event."""

        device = CUDA

        def __init__(self, *arguments, **named):
            pass

        wait_stream = wait_event = record = __init__

        def synchronize(self, *arguments):
            card.wait("read", "synchronize")

    with ExitStack() as stack:
        for patch in (
            mock.patch.multiple(
                torch.cuda,
                is_available=lambda: True,
                is_current_stream_capturing=lambda: False,
                device_count=lambda: 1,
                current_device=lambda: 0,
                get_device_name=lambda *_: "A pretend GPU",
                mem_get_info=lambda *_: (card.free_memory, card.free_memory),
                empty_cache=lambda: None,
                synchronize=Queue().synchronize,
                current_stream=Queue,
                Stream=Queue,
                Event=Queue,
                stream=nullcontext,
                device=nullcontext,
            ),
            mock.patch.object(Tensor, "record_stream", lambda *_: None),
            mock.patch.object(JITFunction, "run", launch),
            mock.patch.object(InterpretedFunction, "run", launch),
            # Optimisers ask the driver whether a graph is being captured.
            mock.patch.object(torch.accelerator, "current_accelerator", lambda **_: None),
            mock.patch.object(threading.Thread, "run", run_thread),
            mock.patch.object(Op, "__call__", run_op),
            mock.patch.object(graphs.Replayer, "__call__", run_step),
            mock.patch.object(graphs, "_CALLS_BEFORE_CAPTURE", 0),
            _Placement(card),
            _Accounting(card),
        ):
            stack.enter_context(patch)
        stack.callback(batching._free_memory.cache_clear)
        yield card
