"""The code that CUDA runs: on a real card where there is one, and on the pretend one otherwise."""

import math

import pytest
import torch

import plsdet_torch as plsdet
from plsdet_torch.backend import compaction
from plsdet_torch.backend.dispatch import Op
from plsdet_torch.kernels.crop import crop_regions
from plsdet_torch.models import ChannelModel
from plsdet_torch.runtime import runner
from plsdet_torch.runtime.loading import choose_device
from tests.media import assert_same, matched

LIMITS = {"min_height": 76, "max_height": 92}
MODELS = pytest.mark.parametrize("name", ["acf", "ldcf", "dwspls", "default", "pls"])


@pytest.fixture
def frames(clip):
    return [frame[:, 160:284, 350:430].clone() for frame in clip[:3]]


def on_cpu(name, **limits):
    return plsdet.load(name, device="cpu", **LIMITS | limits)


def on_gpu(name, **limits):
    return plsdet.load(name, device="cuda", **LIMITS | limits)


def assert_agree(found, expected):
    for actual, wanted in zip(found, expected, strict=True):
        assert len(actual) == len(wanted)
        assert matched(actual, wanted, 0.9) == 1
        torch.testing.assert_close(actual.scores.cpu(), wanted.scores.cpu(), atol=0.02, rtol=0.03)


@MODELS
def test_it_gives_the_cpus_boxes(name, frames, gpu):
    detector = on_gpu(name)
    expected = on_cpu(name)(frames)
    for images in frames, torch.stack(frames).to(gpu), torch.stack(frames):
        found = detector(images)
        assert found[0].boxes.is_cuda
        assert_agree(found, expected)


@pytest.mark.parametrize("setup", ["nms", "3reg"])
def test_online_refits_survive_an_overflow(setup, frames, gpu, monkeypatch):
    expected = list(on_cpu("pls").stream(frames, setup))
    monkeypatch.setattr(compaction.FixedCompactor.select, "__defaults__", (2,))
    assert_agree(on_gpu("pls").stream(frames, setup), expected)


def test_videos_in_step_give_what_each_gives_alone(frames, gpu):
    detector = on_gpu("pls")
    alone = list(detector.stream(frames * 3, "3reg"))
    together = list(detector.streams([frames * 3, frames[::-1] * 3], "3reg"))
    assert_agree([first for first, _ in together], alone)


def test_an_observer_hears_of_each_frame(frames, gpu):
    reports = []
    list(on_gpu("pls").stream(frames, "1reg", observer=reports.append))
    gated = [report.windows["gate 1"] < report.windows["input"] for report in reports]
    assert gated == [False, True, True]


def test_a_loaded_state_replaces_what_was_captured(frames, gpu):
    detector = on_gpu("ldcf")
    detector.model.settings = on_cpu("dwspls").settings
    for _ in range(5):
        detector(frames)
    detector.load_state_dict(on_cpu("dwspls").state_dict())
    assert_agree(detector(frames), on_cpu("dwspls")(frames))


@pytest.mark.parametrize(
    "mistake",
    [
        lambda x: x + torch.ones(2),
        lambda x: torch.ones(2)[x.long()],
        lambda x: x.numpy(),
        lambda x: x.long() @ x.long(),
        lambda x: torch.rand(2, device=x.device, generator=torch.Generator()),
    ],
)
def test_the_pretend_device_refuses_what_a_real_one_would(mistake, card):
    with pytest.raises(AssertionError):
        mistake(torch.ones(2, device="cuda"))


@pytest.mark.parametrize(
    "read",
    [
        torch.Tensor.item,
        torch.Tensor.tolist,
        torch.Tensor.cpu,
        bool,
        torch.nonzero,
        torch.unique,
        lambda x: x[x > 0],
        lambda x: x.new_tensor([1.0]),
    ],
)
def test_the_pretend_device_refuses_a_wait_within_a_step(read, card, frames):
    detector = on_gpu("acf")
    detector(frames)
    detector.model.register_forward_hook(lambda _, __, found: read(found.scores[0, :1]) and None)
    with pytest.raises(AssertionError, match="waits for the GPU"):
        detector(frames)


def test_a_batch_is_copied_once_and_waits_once(frames, card):
    detector = on_gpu("default")
    detector(frames)
    card.reset()
    found = list(detector.each(frames * 4, batch_size=3, on_host=True))
    assert len(found) == 12
    assert card.steps == card.waits == 4
    assert card.uploaded == 12 * frames[0].numel()


def test_a_3reg_frame_waits_once_and_has_at_most_800_operations(clip, card):
    stream = plsdet.load("pls").stream([frame[:, 48:528, 128:] for frame in clip[:6]], "3reg")
    for _ in range(5):
        next(stream)
    card.reset()
    next(stream)
    assert card.waits == 1
    assert card.operations["finish"] == 20 + 10 + 5  # Every component of the three refits.
    assert card.launches <= 800
    assert card.written < 1.5e9  # With the first frame's buffers, it is several times as much.


def test_stills_of_mixed_sizes_share_batches_and_keep_their_order(frames, card):
    stills = [frame[:, :, : 80 - 8 * (number % 2)] for number, frame in enumerate(frames * 2)]
    detector = on_gpu("default")
    card.reset()
    found = list(detector.each(stills, batch_size=6))
    assert card.steps == 2
    assert_agree(found, on_cpu("default")(stills))


def test_an_overflow_is_redone(frames, card, monkeypatch):
    roomy = on_gpu("acf", threshold=-math.inf)(frames)
    monkeypatch.setattr(compaction.FixedCompactor.select, "__defaults__", (2,))
    card.reset()
    cramped = on_gpu("acf", threshold=-math.inf)(frames)
    assert card.steps == 2
    assert len(roomy[0])
    for actual, wanted in zip(cramped, roomy, strict=True):
        assert_same(actual, wanted)


def test_running_out_of_memory_halves_the_batch_from_then_on(frames, gpu, monkeypatch):
    forward = ChannelModel.forward
    sizes = []

    def frugal(model, images, *rest):
        sizes.append(len(images))
        if len(images) > most:
            raise torch.OutOfMemoryError
        return forward(model, images, *rest)

    expected = on_cpu("acf")(frames[:2]) * 4
    monkeypatch.setattr(ChannelModel, "forward", frugal)
    detector = on_gpu("acf")
    most = 2
    assert_agree(detector(frames[:2] * 4), expected)
    assert sizes[:3] == [8, 4, 2]
    sizes.clear()
    assert_agree(detector(frames[:2] * 4), expected)
    assert max(sizes, default=2) == 2
    most = 0
    with pytest.raises(torch.OutOfMemoryError):
        on_gpu("acf")(frames)


def test_many_sizes_leave_bounded_caches(card):
    model = on_gpu("acf").model
    subject = runner.Runner()
    for width in range(1, runner.MAX_SHAPES + 9):
        subject.launch(model, torch.zeros(1, 3, 1, width).byte(), model.default_limits, False)()
    assert (len(subject.programs), len(subject.buffers)) == (runner.MAX_PROGRAMS, runner.MAX_SHAPES)


def test_a_card_that_cannot_run_a_kernel_is_not_chosen(card, monkeypatch):
    def unsupported(*_, **__):
        raise RuntimeError("no kernel image is available for execution on the device")

    assert choose_device(None).type == "cuda"
    monkeypatch.setattr(torch.Tensor, "__add__", unsupported)
    with pytest.warns(UserWarning, match="using the CPU.*no kernel image"):
        assert choose_device(None).type == "cpu"
    with pytest.raises(plsdet.InputError, match="no kernel image"):
        choose_device("cuda")


def test_without_triton_the_launches_do_not_grow_with_the_boxes(card):
    images = torch.zeros(2, 3, 40, 40, dtype=torch.uint8, device="cuda")
    launches = []
    for count in 2, 30:
        regions = torch.tensor([1.0, 2, 20, 30], device="cuda").repeat(2, count, 1)
        card.reset()
        crop_regions.plain(images, regions, (8, 4))
        launches.append((card.launches, card.waits))
    assert launches[0] == launches[1] and not card.waits


@pytest.mark.parametrize("name", ["default", "pls"])
def test_without_triton_it_gives_the_cpus_boxes(name, frames, gpu, monkeypatch):
    expected = on_cpu(name)(frames[:2])
    monkeypatch.setattr(Op, "__call__", lambda op, *arguments: op.plain(*arguments))
    monkeypatch.setattr(Op, "failed", {"all"})
    assert_agree(on_gpu(name)(frames[:2]), expected)


@pytest.mark.cuda
@MODELS
def test_replayed_graphs_agree_with_the_cpu_over_the_clip(name, clip):
    cpu, cuda = (plsdet.load(name, device=device) for device in ("cpu", "cuda"))
    pairs = list(zip(cuda.each(clip, batch_size=4), cpu.each(clip, batch_size=4), strict=True))
    hits = sum(matched(actual, wanted, 0.9) * len(wanted) for actual, wanted in pairs)
    assert hits >= 0.99 * sum(len(wanted) for _, wanted in pairs)
