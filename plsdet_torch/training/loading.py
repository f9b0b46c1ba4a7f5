"""Decoding frames and preparing batches on other threads, beside the work that needs them."""

import threading
from collections import OrderedDict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import batched, groupby
from typing import NamedTuple

import torch
from torch import Tensor

from ..backend.threads import parallel_map
from ..data.frames import Frame, read_ahead
from ..data.labels import Clip, Labels
from ..data.sources import Source
from ..errors import InputError
from ..kernels.layout import planar
from .memory import CPU, host_bytes

_ITEMS_PER_THREAD = 2
_VIDEO_AHEAD = 16  # Frames.
_CACHE_SHARE = 1 / 8  # Of the machine's memory.
_MAX_CACHE = 2 << 30  # Bytes.


def _in_background[Item, Result](
    function: Callable[[Item], Result], items: Iterator[Item], group_size: int
) -> Iterator[Result]:
    pending: deque[Future[list[Result]]] = deque()
    with ThreadPoolExecutor(1, "plsdet-load") as manager:
        for group in batched(items, group_size, strict=False):
            pending.append(manager.submit(parallel_map, function, group, CPU))
            if len(pending) > 1:
                yield from pending.popleft().result()
        for results in pending:
            yield from results.result()


def map_ahead[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item]
) -> Iterator[Result]:
    """`map`, with the next results made on the CPU's threads while earlier ones are used.

    The items themselves are drawn on the caller's thread.
    """
    threads = torch.get_num_threads()
    if threads == 1:
        return map(function, items)
    return _in_background(function, iter(items), threads * _ITEMS_PER_THREAD)


@contextmanager
def sharing_the_cores() -> Iterator[None]:
    """Give half of the threads to the block's operations, and half to a `map_ahead` that feeds it.

    The threads of one operation wait for each other, so one that loses its core stalls them all.
    """
    threads = torch.get_num_threads()
    torch.set_num_threads(max(threads // 2, 1))
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def prepared[Item, Loaded, Result](
    items: Iterable[Item],
    on_host: Callable[[Item], Loaded],
    on_device: Callable[[Loaded], Result],
    device: torch.device,
) -> Iterator[Result]:
    """Both steps on each item. What the CPU does is done ahead; a GPU's work joins its queue."""
    if device.type == "cpu":
        return map_ahead(lambda item: on_device(on_host(item)), items)
    return map(on_device, map_ahead(on_host, items))


class _Decoded(NamedTuple):
    pixels: Tensor
    stretch: Tensor


@dataclass(frozen=True, eq=False, kw_only=True)
class Scene(Source):
    """A picture that was made from a source's frame, and that exists only in memory."""

    pixels: Tensor


class LabelledFrame(NamedTuple):
    """A frame with square pixels, its labels in those pixels, and the clip that it is from."""

    frame: Frame
    labels: Labels
    clip: Clip


def _has_files(clip: Clip) -> bool:
    """Whether each frame has a file of its own, so that they can be decoded in any order."""
    return bool(clip.source.stills) or clip.source.is_still


class FrameLoader:
    """Reads labelled frames, and keeps the latest ones for later rounds."""

    def __init__(self, capacity: float | None = None) -> None:
        """`capacity` is the most bytes of pixels to keep."""
        self._capacity = capacity or min(host_bytes() * _CACHE_SHARE, _MAX_CACHE)
        self._size = 0
        self._kept: OrderedDict[tuple[Source, int], _Decoded] = OrderedDict()
        self._lock = threading.Lock()

    def _recall(self, source: Source, numbers: Iterable[int]) -> dict[int, _Decoded]:
        with self._lock:
            known = [number for number in numbers if (source, number) in self._kept]
            for number in known:
                self._kept.move_to_end((source, number))
            return {number: self._kept[source, number] for number in known}

    def _keep(self, source: Source, frame: Frame) -> _Decoded:
        decoded = _Decoded(planar(frame.shown()[None])[0].clone(), frame.stretch)
        with self._lock:
            if self._kept.setdefault((source, frame.number), decoded) is decoded:
                self._size += decoded.pixels.nbytes
            while self._size > self._capacity:
                self._size -= self._kept.popitem(last=False)[1].pixels.nbytes
        return decoded

    def _read(self, clip: Clip, numbers: Sequence[int]) -> Iterator[LabelledFrame]:
        source = clip.source
        if isinstance(source, Scene):
            yield LabelledFrame(Frame(0, None, source.pixels), clip.labels[0], clip)
            return
        known = self._recall(source, numbers)
        missing = clip.only(number for number in numbers if number not in known)
        if stills := {n: source.stills[n] for n in missing.labels if n in source.stills}:
            missing = replace(missing, source=replace(source, stills=stills))
        fresh = missing.frames()
        for number in numbers:
            pixels, stretch = known.get(number) or self._keep(source, _next_frame(fresh, number))
            labels = clip.labels[number]
            labels = replace(labels, boxes=labels.boxes * stretch)
            yield LabelledFrame(Frame(number, None, pixels), labels, clip)

    def frames(self, clips: Iterable[Clip]) -> Iterator[LabelledFrame]:
        """The clips' labelled frames, in order."""
        for has_files, group in groupby(clips, _has_files):
            if has_files:
                singles = ((clip, [number]) for clip in group for number in clip.labels)
                yield from map_ahead(lambda single: next(self._read(*single)), singles)
            else:
                frames = (
                    frame for clip in group for frame in self._read(clip, sorted(clip.labels))
                )
                yield from (
                    read_ahead(frames, _VIDEO_AHEAD) if torch.get_num_threads() > 1 else frames
                )

    @contextmanager
    def prefetching(self, clips: Sequence[Clip]) -> Iterator[None]:
        """While the block runs, another thread decodes as many of the clips' frames as can be kept."""
        is_over = threading.Event()

        def fill() -> None:
            size = 0
            with suppress(InputError):  # It is raised again when the frame is needed.
                for clip in clips:
                    for labelled in self._read(clip, sorted(clip.labels)):
                        size += labelled.frame.pixels.nbytes
                        if is_over.is_set() or size + labelled.frame.pixels.nbytes > self._capacity:
                            return

        with ThreadPoolExecutor(1, "plsdet-prefetch") as reader:
            if torch.get_num_threads() > 1:
                reader.submit(fill)
            try:
                yield
            finally:
                is_over.set()


def _next_frame(frames: Iterator[tuple[Frame, Labels]], number: int) -> Frame:
    """If that frame is lost, reading on to the end raises the error that says why."""
    return next(frame for frame, _ in frames if frame.number == number)
