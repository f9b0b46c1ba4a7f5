"""Filling a GPU's batches with the frames of several sources."""

import queue
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from itertools import islice
from typing import NamedTuple

from torch import Tensor

from ..boxes import Detections
from ..feeding import GPU_BATCH
from ..runtime.detector import Detector
from ..runtime.runner import Pending

_LINGER = 0.005  # Seconds for which a batch that is not full waits for more frames.


class _Request(NamedTuple):
    images: Sequence[Tensor] | Tensor
    result: Future[list[Detections]]


class _Merger:
    """One thread that searches what several ask for, a batch ahead of the results that it reads."""

    def __init__(self, search: Callable[[list[Tensor]], Pending]) -> None:
        self._search = search
        self._requests: queue.SimpleQueue[_Request | None] = queue.SimpleQueue()
        self._is_closed = False
        self._thread = threading.Thread(target=self._serve, name="plsdet-batch", daemon=True)
        self._thread.start()

    def ask(self, images: Sequence[Tensor] | Tensor) -> Pending:
        request = _Request(images, Future())
        self._requests.put(request)
        return request.result.result

    def close(self) -> None:
        self._requests.put(None)
        self._thread.join()

    def _collect(self, may_idle: bool) -> list[_Request]:
        batch: list[_Request] = []
        frames = 0
        with suppress(queue.Empty):
            while frames < GPU_BATCH and not self._is_closed:
                request = self._requests.get(timeout=None if may_idle and not batch else _LINGER)
                if request is None:
                    self._is_closed = True
                else:
                    batch.append(request)
                    frames += len(request.images)
        return batch

    def _launch(self, batch: list[_Request]) -> Pending:
        """An error is raised when the results are read, whenever it arose."""
        try:
            return self._search([image for request in batch for image in request.images])
        except Exception as error:
            failed: Future[list[Detections]] = Future()
            failed.set_exception(error)
            return failed.result

    def _deliver(self, batch: list[_Request], pending: Pending) -> None:
        try:
            found = iter(pending())
        except Exception as error:
            if len(batch) == 1:
                batch[0].result.set_exception(error)
                return
            for request in batch:  # So that only the source that is at fault fails.
                self._deliver([request], self._launch([request]))
        else:
            for request in batch:
                request.result.set_result(list(islice(found, len(request.images))))

    def _serve(self) -> None:
        under_way = None
        while under_way or not self._is_closed:
            batch = self._collect(may_idle=under_way is None)
            launched = (batch, self._launch(batch)) if batch else None
            if under_way:
                self._deliver(*under_way)
            under_way = launched


class _SharedDetector(Detector):
    """Searches with the same options are merged, whichever threads start them."""

    def __init__(self, detector: Detector) -> None:
        super().__init__(detector.model)
        self.configure(**detector.limits._asdict())
        self._lock = threading.Lock()
        self.mergers: dict[tuple[float | None, bool], _Merger] = {}

    def search(
        self,
        images: Sequence[Tensor] | Tensor,
        *,
        threshold: float | None = None,
        on_host: bool = False,
    ) -> Pending:
        def search_together(merged: list[Tensor]) -> Pending:
            return Detector.search(self, merged, threshold=threshold, on_host=on_host)

        with self._lock:
            if (threshold, on_host) not in self.mergers:
                self.mergers[threshold, on_host] = _Merger(search_together)
            return self.mergers[threshold, on_host].ask(images)


@contextmanager
def shared(detector: Detector) -> Iterator[Detector]:
    """The same detector for several threads at once, whose frames then fill the same batches."""
    merging = _SharedDetector(detector)
    try:
        yield merging
    finally:
        for merger in merging.mergers.values():
            merger.close()
