import re
import threading
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest
import torch

from plsdet_torch.backend.compaction import Compactor, FixedCompactor
from plsdet_torch.backend.dispatch import Op, announce_compiling, forcing
from plsdet_torch.backend.memory import empty_like
from plsdet_torch.backend.threads import parallel_map
from plsdet_torch.kernels import gpu


def test_every_triton_kernel_is_compiled_once_for_all_sizes():
    triton_jit = pytest.importorskip("plsdet_torch.backend.triton_jit")
    with mock.patch("triton.jit") as jit:
        triton_jit.gpu_kernel(lambda planes, width, BLOCK: None)
    assert jit.call_args.kwargs["do_not_specialize"] == ["planes", "width"]
    for path in Path(gpu.__file__).parent.glob("*.py"):
        text = path.read_text()
        launched = set(re.findall(r"^ +(\w+)\[.*\]\(", text, re.M))
        assert launched == set(re.findall(r"@gpu_kernel\ndef (\w+)", text))


def test_compiling_a_gpu_kernel_is_announced_once(caplog):
    triton_jit = pytest.importorskip("plsdet_torch.backend.triton_jit")
    announce_compiling.cache_clear()
    source = SimpleNamespace(fn=SimpleNamespace(__module__="plsdet_torch.kernels.gpu.luv"))
    for cache_hit, said in (True, 0), (False, 1), (False, 1):
        triton_jit.triton.knobs.compilation.listener(src=source, cache_hit=cache_hit)
        assert caplog.text.count("Compiling the GPU kernels") == said


def test_a_backend_that_fails_is_reported_once_and_replaced(monkeypatch):
    monkeypatch.setattr(Op, "failed", set())
    attempts = []

    def broken(value):
        attempts.append(value)
        raise RuntimeError("no compiler")

    ops = Op(torch.neg, cuda=broken), Op(torch.neg, cuda=broken)
    with forcing("cuda"), pytest.warns(UserWarning, match="plain torch.*no compiler") as said:
        results = [op(torch.ones(())) for op in ops * 2]
    assert results == [-1] * 4
    assert (len(said), len(attempts)) == (1, 2)


def test_a_buffer_is_reused_only_when_no_view_of_it_is_left():
    like = torch.empty(0)
    view = empty_like(like, 70_001).fill_(1)[5:]
    other = empty_like(like, 70_001).fill_(2)
    assert view.eq(1).all()
    address = other.data_ptr()
    del other
    assert empty_like(like, 70_001).data_ptr() == address


@pytest.mark.parametrize("threads", [1, 2])
def test_nested_maps_stay_within_the_thread_limit(threads):
    torch.set_num_threads(threads)
    cpu = torch.device("cpu")

    def inner(_):
        return parallel_map(
            lambda _: (threading.get_ident(), torch.get_num_threads()), range(4), cpu
        )

    used = {entry for entries in parallel_map(inner, range(8), cpu) for entry in entries}
    assert sum(count for _, count in used) <= threads
    assert torch.get_num_threads() == threads


def test_a_lone_item_has_one_of_torchs_threads_and_shares_out_its_own_items():
    torch.set_num_threads(2)
    cpu = torch.device("cpu")
    both_at_once = threading.Barrier(2, timeout=10)

    def lone(_):
        return torch.get_num_threads(), sorted(parallel_map(both_at_once.wait, [None] * 2, cpu))

    assert parallel_map(lone, [None], cpu) == [(1, [0, 1])]


def test_compactors_agree_until_a_buffer_overflows(device):
    marked = torch.tensor([[0, 1, 1, 0, 1], [0, 0, 0, 1, 0]], device=device).bool()
    positions, valid = Compactor().select("a", marked)
    assert positions.tolist() == [[1, 2, 4], [3, 0, 0]]
    assert valid.sum(1).tolist() == [3, 1]
    for capacity in 2, 3:
        compactor = FixedCompactor({"a": capacity})
        assert torch.equal(compactor.select("a", marked).positions, positions[:, :capacity])
        assert (int(compactor.needed["a"]), bool(compactor.complete(device))) == (3, capacity == 3)
