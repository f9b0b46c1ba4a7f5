"""The TensorBoard log."""

import copy
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Self

from torch import Tensor


class Logger:
    """Writes to a TensorBoard folder, or nowhere if given none. Use it as a context manager."""

    def __init__(self, folder: Path | None = None) -> None:
        self._writer, self._prefix = None, ""
        if folder is not None:
            from torch.utils.tensorboard import SummaryWriter  # Slow to import.

            self._writer = SummaryWriter(str(folder))

    def under(self, name: str) -> Self:
        """The same log, with a name put before every tag."""
        other = copy.copy(self)
        other._prefix = f"{self._prefix}{name}_"
        return other

    @property
    def is_on(self) -> bool:
        """Whether anything is being written."""
        return self._writer is not None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._writer:
            self._writer.close()

    def scalars(self, group: str, values: Mapping[str, float], step: int) -> None:
        """One point on each of several charts."""
        for name, value in values.items():
            self.series(f"{group}/{name}", [value], step)

    def series(self, tag: str, values: Iterable[float], first: int = 1) -> None:
        """Successive points on one chart."""
        if self._writer:
            for step, value in enumerate(values, first):
                self._writer.add_scalar(self._prefix + tag, value, step)

    def image(self, tag: str, pixels: Tensor, step: int) -> None:
        """A uint8 RGB `(3, H, W)` picture."""
        if self._writer:
            self._writer.add_image(self._prefix + tag, pixels.cpu(), step)

    def hyperparameters(self, settings: Mapping[str, Any], metrics: Mapping[str, float]) -> None:
        """A run's nested settings and its final figures, as one row of the comparison table."""
        if self._writer:
            final = {f"final/{name}": value for name, value in metrics.items()}
            self._writer.add_hparams(dict(_flattened(settings)), final, run_name=".")


def _flattened(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, float | str]]:
    for name, value in settings.items():
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value if isinstance(value, int | float) else str(value)
