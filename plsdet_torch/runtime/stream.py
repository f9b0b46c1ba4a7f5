"""One video's frames, searched in order by a model that may learn from them."""

from collections.abc import Callable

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
    ) -> None:
        self.state = model.start_video(online)
        self._model = model
        self._on_host = on_host
        self._observer = observer if self.state else None
        self._batcher = Batcher(self.state)

    @property
    def frames_are_independent(self) -> bool:
        """Whether the frames could as well be searched in batches."""
        return not (self.state and (self.state.regressions.gates or self._observer))

    def launch(self, frame: Tensor, limits: Limits) -> Callable[[], Detections]:
        """Start on the next frame. Its result must be read before another is started."""
        state = self.state
        if state and self._observer:
            state.report = FrameReport()
        pending = self._batcher.launch(self._model, [frame], limits, self._on_host)

        def result() -> Detections:
            (found,) = pending()
            if state:
                state.frame += 1
                if self._observer and state.report:
                    self._observer(state.report)
            return found

        return result
