"""The TensorBoard log."""

import copy
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

_FLUSH_SECONDS = 10
_CURVE_POINTS = 127  # The most that TensorBoard's precision-recall curves take.


def _utf8(text: str) -> str:
    """The text with escapes for the bytes of a file's name that are not UTF-8."""
    return text.encode(errors="surrogateescape").decode(errors="backslashreplace")


def _flattened(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, float | str]]:
    for name, value in settings.items():
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{prefix}{name}.")
        else:
            plain = value if isinstance(value, int | float) else _utf8(str(value))
            yield _utf8(prefix + name), plain


class Logger:
    """Writes to a TensorBoard folder, or nowhere if given none. Use it as a context manager."""

    def __init__(self, folder: Path | None = None) -> None:
        self._writer = None
        self._prefix = ""
        self._resources = ExitStack()
        if folder is not None:
            from torch.utils.tensorboard import SummaryWriter  # Slow to import.

            writer = SummaryWriter(self._reachable(folder), flush_secs=_FLUSH_SECONDS)
            self._writer = self._resources.enter_context(writer)

    def _reachable(self, folder: Path) -> str:
        """TensorBoard writes only to paths in UTF-8, so any other is reached through a link."""
        folder.mkdir(parents=True, exist_ok=True)
        if _utf8(str(folder)) == str(folder):
            return str(folder)
        link = Path(self._resources.enter_context(tempfile.TemporaryDirectory())) / "log"
        link.symlink_to(folder.absolute())
        return str(link)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    def under(self, name: str) -> Self:
        """The same log, with a name put before every tag."""
        other = copy.copy(self)
        other._prefix = f"{self._prefix}{name}_"
        return other

    @property
    def is_on(self) -> bool:
        """Whether anything is being written."""
        return self._writer is not None

    def _tag(self, tag: str) -> str:
        return _utf8(self._prefix + tag)

    def scalars(self, group: str, values: Mapping[str, float], step: int) -> None:
        """One point on each of several charts."""
        for name, value in values.items():
            self.series(f"{group}/{name}", [value], step)

    def series(self, tag: str, values: Iterable[float], first: int = 1) -> None:
        """Successive points on one chart."""
        if self._writer:
            for step, value in enumerate(values, first):
                self._writer.add_scalar(self._tag(tag), value, step)

    def image(self, tag: str, pixels: Tensor, step: int) -> None:
        """A uint8 RGB `(3, H, W)` picture."""
        if self._writer:
            self._writer.add_image(self._tag(tag), pixels.cpu(), step)

    def text(self, tag: str, text: str, step: int = 0) -> None:
        """Text that is shown as it is, and not read as Markdown."""
        if self._writer:
            indented = "\n".join(f"    {line}" for line in _utf8(text).splitlines())
            self._writer.add_text(self._tag(tag), indented, step)

    def precision_recall(self, tag: str, hits: NDArray, people: int, step: int) -> None:
        """The curve of detections, best first, of which `hits` marks those that found a person."""
        if not self._writer or not len(hits):
            return
        # TensorBoard takes the lowest threshold first.
        accepted = np.linspace(len(hits), 1, _CURVE_POINTS).round().astype(int)
        found = hits.cumsum()[accepted - 1]
        self._writer.add_pr_curve_raw(
            self._tag(tag),
            true_positive_counts=found,
            false_positive_counts=accepted - found,
            true_negative_counts=np.zeros_like(found),
            false_negative_counts=people - found,
            precision=found / accepted,
            recall=found / people,
            global_step=step,
        )

    def hyperparameters(self, settings: Mapping[str, Any], metrics: Mapping[str, float]) -> None:
        """A run's nested settings and its final figures, as one row of the comparison table."""
        if not self._writer:
            return
        from torch.utils.tensorboard.summary import hparams

        # The first summary lists columns, and TensorBoard would show only one run's, for all runs.
        _, start, end = hparams(dict(_flattened(settings)), {})
        for summary in start, end:
            self._writer.file_writer.add_summary(summary)
        self.scalars("final", metrics, 0)
