"""Keeping one machine busy with a list of sources."""

import signal
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import torch
from torch.utils.data import DataLoader, Dataset

from ..data.sources import Source
from .job import Outcome
from .ledger import source_bytes

_SMALL = 1 << 21  # Bytes of sources that make one task, so that tiny files share its cost.
_TASKS_PER_PROCESS = 8
_MOST_IN_A_TASK = 64
_DECODERS = 8
_FEW_IMAGES = 8  # Not worth starting processes for.


class _Tasks(Dataset):
    def __init__(self, work: Callable[[Source], Outcome], tasks: list[list[Source]]) -> None:
        self.work, self.tasks = work, tasks

    def __len__(self) -> int:
        return len(self.tasks)

    def __getitem__(self, index: int) -> list[Outcome]:
        return [self.work(source) for source in self.tasks[index]]


@contextmanager
def _holding_interrupts() -> Iterator[None]:
    """Put Ctrl-C off until the block ends. Python would swallow one that came during a fork."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    received: list[int] = []
    handler = signal.signal(signal.SIGINT, lambda number, _: received.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
    if received:
        signal.raise_signal(signal.SIGINT)


def _allow_interrupts(_: int) -> None:
    signal.signal(signal.SIGINT, signal.default_int_handler)


def _unchanged(value: Any) -> Any:
    return value


def _group(sources: Sequence[Source], sizes: dict[str, int], processes: int) -> list[list[Source]]:
    most = min(max(len(sources) // (processes * _TASKS_PER_PROCESS), 1), _MOST_IN_A_TASK)
    tasks: list[list[Source]] = []
    load = _SMALL
    for source in sources:
        if load >= _SMALL or len(tasks[-1]) == most:
            tasks.append([])
            load = 0
        tasks[-1].append(source)
        load += sizes[source.name]
    return tasks


def _on_threads(
    work: Callable[[Source], Outcome], sources: Sequence[Source], threads: int
) -> Iterator[Outcome]:
    """A GPU outruns one decoder, so several sources feed it at once."""
    pool = ThreadPoolExecutor(threads, "plsdet-source")
    try:
        yield from pool.map(work, sources)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def run_all(
    work: Callable[[Source], Outcome], sources: Sequence[Source], device: torch.device
) -> Iterator[Outcome]:
    """Outcomes as they come, using `torch.get_num_threads()` cores.

    Processes, a source each, scale best, as they share no interpreter. A source so large that it
    would keep the others waiting is done first instead, with its frames spread over threads.
    """
    cores = torch.get_num_threads()
    if device.type == "cuda":
        yield from _on_threads(work, sources, min(cores, _DECODERS))
        return
    sizes = {source.name: source_bytes(source) for source in sources}
    queue, remaining = (
        sorted(sources, key=lambda source: sizes[source.name], reverse=True),
        sum(sizes.values()),
    )
    can_fork = (
        device.type == "cpu"
        and cores > 1
        and "fork" in torch.multiprocessing.get_all_start_methods()
    )
    if not can_fork or (len(queue) <= _FEW_IMAGES and all(source.is_still for source in queue)):
        yield from map(work, sources)
        return
    while queue and sizes[queue[0].name] * 2 * cores >= remaining:
        remaining -= sizes[queue[0].name]
        yield work(queue.pop(0))
    if queue:  # The smallest loads the kernels, for every process to inherit.
        yield work(queue.pop())
    if not queue:
        return
    with warnings.catch_warnings(), _holding_interrupts():
        # The user chose the number; the loader need not second-guess it.
        warnings.filterwarnings("ignore", "This DataLoader will create")
        # The loader gives each process one thread, and ends them if this one is killed.
        tasks = iter(
            DataLoader(
                _Tasks(work, _group(queue, sizes, cores)),
                batch_size=None,
                num_workers=cores,
                collate_fn=_unchanged,
                multiprocessing_context="fork",
                worker_init_fn=_allow_interrupts,
                prefetch_factor=1,
                in_order=False,
            )
        )
    for outcomes in tasks:
        yield from outcomes
