"""The rules of capturing, with a stand-in for `CUDAGraph` that notes the circumstances."""

import gc
import threading
import time
import weakref
from contextlib import nullcontext
from types import SimpleNamespace

import pytest
import torch

import plsdet_torch as plsdet
from plsdet_torch.backend.dispatch import FallbackWarning, Op
from plsdet_torch.online.report import FrameReport, timed
from plsdet_torch.runtime import graphs
from plsdet_torch.runtime.graphs import Replayer


class OnGpu(torch.Tensor):
    is_cuda = True


@pytest.fixture
def captures(monkeypatch):
    """The graphs that are alive, and what was so when each capture began."""
    seen = SimpleNamespace(alive=weakref.WeakSet(), active=0, overlapping=[], collecting=[])

    class Graph:
        def capture_begin(self, **_):
            seen.alive.add(self)
            seen.overlapping.append(seen.active)
            seen.collecting.append(gc.isenabled())
            seen.active += 1

        def capture_end(self):
            seen.active -= 1

        def replay(self):
            pass

    monkeypatch.setattr(torch.cuda, "CUDAGraph", Graph)
    monkeypatch.setattr(torch.cuda, "stream", nullcontext)
    monkeypatch.setattr(graphs, "_capture_stream", lambda _: None)
    monkeypatch.setattr(Op, "failed", set())
    return seen


def repeat(function, times=3, size=4):
    replayer = Replayer(capture=True)
    return [replayer(function, torch.ones(1, size)[0].as_subclass(OnGpu)) for _ in range(times)]


def test_the_warm_up_is_on_the_very_tensor_that_is_captured(captures):
    given = []
    repeat(lambda x: given.append(x) or (x,), times=6)
    assert len(given) == 4
    assert given[-1] is given[-2]
    assert captures.collecting == [False]
    assert gc.isenabled()


def test_a_dropped_detectors_graphs_go_without_the_collector(captures, monkeypatch, clip):
    monkeypatch.setattr("plsdet_torch.runtime.runner.takes_cuda_path", lambda _: True)
    image = clip[0][None, :, :150, :90].as_subclass(OnGpu)
    plsdet.load("acf", device="cpu", min_height=100)(image)
    detector = plsdet.load("acf", device="cpu", min_height=100)
    gc.collect()  # Numba's loading and jsonargparse's parsing leave cycles that hold their callers' frames.
    gc.disable()
    try:
        for _ in range(5):
            detector(image)
        assert len(captures.alive) == 1
        del detector
        assert not captures.alive
    finally:
        gc.enable()


def test_threads_capture_in_turn(captures):
    def slow(x):
        time.sleep(0.01)
        return (x,)

    threads = [threading.Thread(target=repeat, args=(slow,)) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert captures.overlapping == [0, 0, 0]


def test_an_input_that_outlasts_its_launches_is_not_captured(captures, monkeypatch):
    monkeypatch.setattr(graphs, "_MAX_ELEMENTS", 8)
    repeat(lambda x: (x,), size=9)
    assert not captures.overlapping


def test_the_capture_stream_comes_from_a_pool_of_its_own(monkeypatch):
    monkeypatch.setattr(torch.cuda, "Stream", lambda _, priority=0: priority)
    assert graphs._capture_stream.__wrapped__("cuda") < 0


def test_timing_waits_for_its_stream_and_not_for_the_device(monkeypatch):
    waited = []
    stream = SimpleNamespace(synchronize=lambda: waited.append("stream"))
    monkeypatch.setattr(torch.cuda, "current_stream", lambda _: stream)
    monkeypatch.setattr(torch.cuda, "synchronize", lambda _: waited.append("device"))
    with timed(FrameReport(), "step", torch.device("cuda")):
        pass
    assert waited == ["stream"]


def doubling_unless_captured(captures):
    def double(x):
        if captures.active:
            raise RuntimeError("operation not permitted")
        return (2 * x,)

    return double


def test_a_failed_capture_is_reported_once_and_the_function_still_runs(captures):
    double = doubling_unless_captured(captures)
    with pytest.warns(FallbackWarning, match="could not be captured") as said:
        results = repeat(double, 5) + repeat(double, 5)
    assert [float(result[0]) for (result,) in results] == [2] * 10
    assert len(said) == 1


def test_in_these_tests_a_fallback_is_an_error(captures):
    with pytest.raises(FallbackWarning):
        repeat(doubling_unless_captured(captures))
