"""The code that CUDA runs. Without a GPU it runs here on the CPU, with Triton in its interpreter."""

import math
from contextlib import contextmanager

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import plsdet_torch as plsdet
from plsdet_torch.backend import compaction
from plsdet_torch.backend.dispatch import Op, forcing
from plsdet_torch.kernels.channels import cell_channels
from plsdet_torch.kernels.hog import hog_blocks
from plsdet_torch.kernels.integral import integral_histogram
from plsdet_torch.kernels.luv import rgb_to_luv
from plsdet_torch.runtime import runner
from plsdet_torch.runtime.detector import Detector
from plsdet_torch.runtime.graphs import Replayer
from tests.media import assert_same, matched

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
LIMITS = {"min_height": 76, "max_height": 92}
pytestmark = pytest.mark.filterwarnings("error:.*plain torch is used")


@pytest.fixture
def frames(clip):
    return [frame[:, 160:284, 350:430].clone() for frame in clip[:3]]


@pytest.fixture(autouse=True)
def _few_programs(monkeypatch):
    """The interpreter's time goes by the program, so give each far more work than a GPU would."""
    if DEVICE == "cpu":
        pytest.importorskip("triton")
        from plsdet_torch.kernels.gpu import cascade, crop, filter_bank, resample

        monkeypatch.setattr(cascade, "_CLOSING_PROGRAMS", 2)
        monkeypatch.setattr("plsdet_torch.models.verified._USUAL_PROPOSALS", 8)
        monkeypatch.setattr("plsdet_torch.models.verified._USUAL_FINALISTS", 4)
        for tile, sizes in (
            (cascade.OPENING_TILE, {"WINDOWS": 1024, "TREES": 16}),
            (cascade.CLOSING_TILE, {"WINDOWS": 64, "TREES": 512}),
            (crop.TILE, {"BLOCK": 8192}),
            (filter_bank.TILE, {"PLANES": 128, "BLOCK": 512}),
            (resample.TILE, {"PLANES": 16, "BLOCK": 4096}),
        ):
            for name, size in sizes.items():
                monkeypatch.setitem(tile, name, size)


@contextmanager
def cuda_path():
    with (
        forcing("cuda"),
        torch.compiler.set_stance("default" if DEVICE == "cuda" else "force_eager"),
    ):
        yield
    assert not Op.failed


class NoHostReads(TorchDispatchMode):
    """Fails on what would wait for a GPU: reading a value, a shape made by data, or an upload."""

    def __torch_dispatch__(self, operation, types, arguments=(), named=None):
        name = operation.overloadpacket.__name__
        shaped_by_data = torch.Tag.dynamic_output_shape in operation.tags
        if name in ("index", "index_put", "index_put_"):
            shaped_by_data = any(
                index is not None and index.dtype == torch.bool for index in arguments[1]
            )
        assert not shaped_by_data and torch.Tag.data_dependent_output not in operation.tags, name
        assert name != "lift_fresh", "a tensor is made from host data"
        return operation(*arguments, **(named or {}))


@contextmanager
def watched(monkeypatch):
    """Every frame step runs under `NoHostReads`; gives the list of steps seen."""
    step, seen = Detector._step, []

    def refuse(*_):
        raise AssertionError("a tensor is read on the host")

    def watched_step(*arguments):
        with monkeypatch.context() as patch, NoHostReads():
            patch.setattr(torch.Tensor, "tolist", refuse)
            seen.append(1)
            return step(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(Detector, "_step", watched_step)
        yield seen


@pytest.mark.parametrize(
    "read",
    [
        torch.Tensor.item,
        bool,
        torch.nonzero,
        lambda x: x[x > 0],
        torch.unique,
        lambda x: x + torch.tensor([1.0]),
    ],
)
def test_the_watch_catches_host_reads(read):
    value = torch.ones(1)
    with pytest.raises(AssertionError), NoHostReads():
        read(value)


@pytest.mark.parametrize("name", ["acf", "dwspls", "default", "pls"])
def test_it_gives_the_cpus_boxes_and_reads_nothing_on_the_host(name, frames, monkeypatch):
    expected = plsdet.load(name, device="cpu", **LIMITS)(frames[:2])
    detector = plsdet.load(name, device=DEVICE, **LIMITS)
    with cuda_path():
        detector(frames[0])  # Uploads the tables for this size.
        with watched(monkeypatch) as seen, torch.compiler.set_stance("force_eager"):
            found = detector(frames[:2])
    assert seen
    for own, other in zip(found, expected, strict=True):
        assert len(own) == len(other)
        assert matched(own, other, 0.9) == 1
        # Rounding moves a crop a little, and a few of some thousand trees then branch the other way.
        torch.testing.assert_close(own.scores.cpu(), other.scores, atol=0.1, rtol=0.03)


def test_online_refits_read_nothing_on_the_host_and_survive_an_overflow(frames, monkeypatch):
    expected = list(plsdet.load("pls", device="cpu", **LIMITS).stream(frames, "3reg"))
    detector = plsdet.load("pls", device=DEVICE, **LIMITS)
    with cuda_path():
        next(detector.stream(frames, "3reg"))
        monkeypatch.setattr(compaction.FixedCompactor.select, "__defaults__", (2,))
        with watched(monkeypatch) as seen, torch.compiler.set_stance("force_eager"):
            found = list(detector.stream(frames, "3reg"))
    assert len(seen) > len(frames)
    for own, other in zip(found, expected, strict=True):
        assert matched(own, other, 0.9) == 1


def test_an_observer_hears_of_each_frame(frames):
    reports, detector = [], plsdet.load("pls", device=DEVICE, **LIMITS)
    with cuda_path():
        list(detector.stream(frames, "1reg", observer=reports.append))
    assert [report.windows["gate 1"] < report.windows["input"] for report in reports] == [
        False,
        True,
        True,
    ]


def test_an_overflow_is_redone_and_each_attempt_waits_once(frames, monkeypatch):
    detector, download, waits = (
        plsdet.load("acf", device=DEVICE, threshold=-math.inf, **LIMITS),
        runner.download,
        [],
    )
    monkeypatch.setattr(runner, "download", lambda tensors: waits.append(1) or download(tensors))
    with cuda_path():
        roomy = detector(frames[:2])
        assert len(waits) == 1
        monkeypatch.setattr(compaction.FixedCompactor.select, "__defaults__", (2,))
        cramped = plsdet.load("acf", device=DEVICE, threshold=-math.inf, **LIMITS)(frames[:2])
    assert len(waits) == 3
    assert len(roomy[0])
    for own, other in zip(cramped, roomy, strict=True):
        assert_same(own, other)


def test_many_sizes_leave_a_bounded_cache():
    own = runner.Runner(torch.device("cpu"))
    with forcing("cuda"):
        for width in range(1, 300):
            step = lambda images, _: (torch.zeros(1, 0, 5), torch.zeros(1).long())  # noqa: E731
            own.launch(step, width, [torch.zeros(3, 1, width)], False)()
    assert (len(own._programs), len(own._buffers)) == (runner._GRAPHS, runner._SHAPES)


def test_a_failed_capture_is_reported_once_and_the_function_still_runs(monkeypatch):
    def fail(*_):
        raise RuntimeError("operation not permitted")

    monkeypatch.setattr(Op, "failed", set())
    monkeypatch.setattr("plsdet_torch.runtime.graphs.can_capture", lambda _: True)
    monkeypatch.setattr(Replayer, "_record", fail)
    doubles = [Replayer(True) for _ in range(2)]
    with pytest.warns(UserWarning, match="could not be captured") as said:
        assert [double(lambda x: (2 * x,), torch.ones(()))[0] for double in doubles * 5] == [2] * 10
    assert len(said) == 1


def test_compiled_leaves_trace_whole_and_once_for_all_sizes():
    def features(image, origins, blocks):
        return cell_channels.plain(rgb_to_luv.plain(image[None]), 4), hog_blocks.plain(
            integral_histogram.plain(image), origins, blocks
        )

    graphs, places = (
        [],
        (
            torch.tensor([[2, 2], [4, 6]]),
            torch.tensor([[0, 0, 12, 12], [0, 4, 16, 16], [0, 0, 24, 12]]),
        ),
    )
    traced = torch.compile(
        features,
        dynamic=True,
        fullgraph=True,
        backend=lambda graph, _: graphs.append(graph) or graph,
    )
    for size in (40, 56), (64, 48), (72, 100):
        image = torch.randint(256, (3, *size), dtype=torch.uint8)
        torch.testing.assert_close(traced(image, *places), features(image, *places))
    assert len(graphs) == 1


@pytest.mark.cuda
@pytest.mark.parametrize("name", ["acf", "ldcf", "dwspls", "default", "pls"])
def test_replayed_graphs_agree_with_the_cpu_over_the_clip(name, clip):
    cpu, cuda = (plsdet.load(name, device=device) for device in ("cpu", "cuda"))
    pairs = list(zip(cuda.each(clip, batch_size=4), cpu.each(clip, batch_size=4), strict=True))
    assert not Op.failed
    hits = sum(matched(own, other, 0.9) * len(other) for own, other in pairs)
    assert hits >= 0.99 * sum(len(other) for _, other in pairs)
