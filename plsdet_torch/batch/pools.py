"""Doing tasks in this thread, on threads or in processes, behind one interface.

`concurrent.futures`' process pool does not serve: one dead worker breaks all of it, without saying
which task it had, and its workers outlive a parent that is killed.
"""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent import futures
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any, NamedTuple, Protocol

import torch

from .monitor import Monitor

Work = Callable[[Any], Any]


class Died(NamedTuple):
    """The result of a task whose process ended under it."""

    cause: str


class Pool(Protocol):
    """At most `size` tasks are under way at once."""

    size: int

    def start(self, task: Any) -> None:
        """Begin a task."""

    def wait(self) -> tuple[Any, Any]:
        """The next task to end, and its result."""

    def close(self) -> None:
        """Give up what is under way."""


class InThisThread:
    """A task is done when it is waited for, and may use all of torch's threads."""

    size = 1

    def __init__(self, work: Work) -> None:
        self._work = work

    def start(self, task: Any) -> None:
        """See `Pool`."""
        self._task = task

    def wait(self) -> tuple[Any, Any]:
        """See `Pool`."""
        return self._task, self._work(self._task)

    def close(self) -> None:
        """Nothing is under way."""


class Threads:
    """For tasks that mostly wait, for a GPU or for a camera."""

    def __init__(self, work: Work, size: int, monitor: Monitor) -> None:
        self.size = size
        self._monitor = monitor
        self._work = work
        self._executor = futures.ThreadPoolExecutor(size, "plsdet-source")
        self._tasks: dict[futures.Future[Any], Any] = {}

    def start(self, task: Any) -> None:
        """See `Pool`."""
        self._tasks[self._executor.submit(self._work, task)] = task

    def wait(self) -> tuple[Any, Any]:
        """See `Pool`."""
        future = next(futures.as_completed(self._tasks))
        return self._tasks.pop(future), future.result()

    def close(self) -> None:
        """The threads end when they next report to the monitor."""
        if self._tasks:
            self._monitor.abandon()
        self._executor.shutdown(cancel_futures=True)


@contextmanager
def on_signals(action: Callable[[], None], *numbers: signal.Signals) -> Iterator[None]:
    """Within the block, these signals only cause an action. Only the main thread ever gets any."""
    if threading.current_thread() is not threading.main_thread():
        numbers = ()
    handlers = {number: signal.signal(number, lambda *_: action()) for number in numbers}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


@dataclass
class _Worker:
    process: BaseProcess
    task: Any = None


class Processes:
    """Forked workers of one thread each, which share no lock: so none can be left waiting for another."""

    is_available = "fork" in multiprocessing.get_all_start_methods()

    def __init__(self, work: Work, size: int, monitor: Monitor) -> None:
        self.size = size
        self._work = work
        self._monitor = monitor
        self._workers: dict[Connection, _Worker] = {}

    def _fork(self) -> Connection:
        context = multiprocessing.get_context("fork")
        ours, theirs = context.Pipe()
        process = context.Process(target=self._serve, args=(theirs, ours), daemon=True)
        interrupted = threading.Event()  # Python would swallow a Ctrl-C that came during a fork.
        with on_signals(interrupted.set, signal.SIGINT), theirs:
            process.start()
            self._workers[ours] = _Worker(process)
        if interrupted.is_set():
            signal.raise_signal(signal.SIGINT)
        return ours

    def _serve(self, parent: Connection, parents_end: Connection) -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent ends its workers.
        torch.set_num_threads(1)
        # Only if the parent alone holds its ends of the pipes do they break when it is killed.
        for connection in parents_end, *self._workers:
            connection.close()

        def send(is_result: bool, message: Any) -> None:
            try:
                parent.send((is_result, message))
            except OSError:
                os._exit(1)

        self._monitor.post = lambda event: send(False, event)
        with suppress(EOFError, ConnectionError):
            while True:
                send(True, self._work(parent.recv()))

    def start(self, task: Any) -> None:
        """See `Pool`."""
        idle = (connection for connection, worker in self._workers.items() if worker.task is None)
        connection = next(idle, None) or self._fork()
        self._workers[connection].task = task
        with suppress(OSError):  # If it has died, `wait` says so.
            connection.send(task)

    def wait(self) -> tuple[Any, Any]:
        """See `Pool`."""
        busy = {end: worker for end, worker in self._workers.items() if worker.task is not None}
        while True:
            ready = wait(list(busy))
            for connection, worker in busy.items():
                if connection not in ready:
                    continue
                task = worker.task
                try:
                    is_result, message = connection.recv()
                except EOFError, OSError:
                    return task, self._bury(connection)
                if is_result:
                    worker.task = None
                    return task, message
                self._monitor.post(message)

    def _bury(self, connection: Connection) -> Died:
        process = self._workers.pop(connection).process
        process.kill()
        process.join()
        connection.close()
        status = process.exitcode or 0
        return Died(str(signal.strsignal(-status)) if status < 0 else f"exit status {status}")

    def close(self) -> None:
        """See `Pool`."""
        for worker in self._workers.values():
            worker.process.kill()
        for connection in list(self._workers):
            self._bury(connection)
