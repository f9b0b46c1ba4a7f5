"""One video's frames, searched in order by a model that may learn from them."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

import torch
from torch import Tensor

from ..boxes import Detections
from ..models.base import DetectionModel, Limits
from ..online import FrameReport, OnlineSettings
from .batching import Batcher


class Stream:
    """A video's state, with the buffers and graphs that belong to it."""

    def __init__(
        self,
        model: DetectionModel,
        online: str | OnlineSettings | None,
        *,
        on_host: bool = False,
        observer: Callable[[FrameReport], None] | None = None,
        concurrent: bool = False,
    ) -> None:
        """A `concurrent` stream's work may overlap that of others on a GPU."""
        self.state = model.start_video(online)
        self._model = model
        self._on_host = on_host
        self._observer = observer if self.state else None
        self._batcher = Batcher(self.state)
        device = model.default_threshold.device
        self._queue = torch.cuda.Stream(device) if concurrent and device.type == "cuda" else None

    @property
    def frames_are_independent(self) -> bool:
        """Whether the frames could as well be searched in batches."""
        return not (self.state and (self.state.regressions.gates or self._observer))

    def _on_queue(self) -> AbstractContextManager[object]:
        # Even with no stream, torch's context would start CUDA, which a forked process cannot do.
        return torch.cuda.stream(self._queue) if self._queue else nullcontext()

    def launch(self, frame: Tensor, limits: Limits) -> Callable[[], Detections]:
        """Start on the next frame. Its result must be read before another is started."""
        state = self.state
        queue = self._queue
        if state and self._observer:
            state.report = FrameReport()
        if queue:  # The frame, and the regressions at first, were made on the caller's stream.
            queue.wait_stream(torch.cuda.current_stream(queue.device))
        with self._on_queue():
            pending = self._batcher.launch(self._model, [frame], limits, self._on_host)

        def result() -> Detections:
            with self._on_queue():
                (found,) = pending()
            if queue:
                torch.cuda.current_stream(queue.device).wait_stream(queue)
            if state:
                state.frame += 1
                if self._observer and state.report:
                    self._observer(state.report)
            return found

        return result
