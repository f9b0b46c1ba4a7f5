"""The TensorBoard log."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Self

from torch import Tensor


class Tracker:
    """Writes to a TensorBoard folder, or nowhere if given none. Use it as a context manager."""

    def __init__(self, folder: Path | None = None) -> None:
        self._writer = None
        if folder is not None:
            from torch.utils.tensorboard import SummaryWriter  # Slow to import.

            self._writer = SummaryWriter(str(folder))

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
                self._writer.add_scalar(tag, value, step)

    def image(self, tag: str, pixels: Tensor, step: int) -> None:
        """A uint8 RGB `(3, H, W)` picture."""
        if self._writer:
            self._writer.add_image(tag, pixels.cpu(), step)

    def settings(self, values: Mapping[str, Any]) -> None:
        """Nested settings, as preformatted text."""
        if self._writer:
            lines = json.dumps(values, indent=2).splitlines()
            self._writer.add_text("settings", "\n".join(f"    {line}" for line in lines))
