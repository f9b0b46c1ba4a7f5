"""What all detectors share: the inputs that they take, their search limits, and streaming."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby, islice
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn

from ..boxes import Detections, Suppression
from ..errors import InputError
from ..features.geometry import Window
from ..kernels.dispatch import parallel_map
from ..pixels import ImageLike, as_tensor
from ..settings import require

MAX_SEARCH_PIXELS = 160_000_000  # After enlarging for `min_height`; 8K at 50 px needs 133 million.
_BATCH_PIXELS = 32_000_000  # Searched in one step on a GPU, which bounds its memory.


@dataclass(frozen=True)
class DetectorSettings:
    """Settings that every detector stores.

    Args:
        window: The classified region and the person's box within it.
        suppression: How overlapping boxes are thinned out.
        min_height: The smallest person searched for, in pixels, unless the user says otherwise.
    """

    window: Window = field(default_factory=Window)
    suppression: Suppression = field(default_factory=Suppression)
    min_height: float = 50.0

    def __post_init__(self) -> None:
        require(1 <= self.min_height < math.inf, "min_height must be at least 1")


class Detector(nn.Module, ABC):
    """Finds people from `min_height` to `max_height` pixels tall that score at least `threshold`."""

    kind: ClassVar[str]
    settings_type: ClassVar[type[DetectorSettings]]
    default_threshold: Tensor

    def __init__(self, settings: DetectorSettings, default_threshold: float) -> None:
        super().__init__()
        self.settings = settings
        self.register_buffer("default_threshold", torch.tensor(default_threshold, dtype=torch.float32))
        self.min_height, self.max_height = settings.min_height, math.inf
        self.threshold = float(self.default_threshold)

    @classmethod
    @abstractmethod
    def from_tensors(cls, settings: Any, tensors: Mapping[str, Tensor]) -> Self:
        """Rebuild a detector from its `state_dict`, refusing tensors that do not fit together."""

    @abstractmethod
    def _search(self, images: Tensor) -> list[Detections]:
        """All windows that pass the cascade, for a batch on the detector's device."""

    @property
    def device(self) -> torch.device:
        """Where the detector computes, and where its results lie."""
        return self.default_threshold.device

    def configure(
        self,
        *,
        min_height: float | None = None,
        max_height: float | None = None,
        threshold: float | None = None,
    ) -> Self:
        """Change the given limits, and return the detector."""
        least = self.min_height if min_height is None else min_height
        greatest = self.max_height if max_height is None else max_height
        if not (1 <= least < math.inf and least <= greatest):
            raise InputError(f"need 1 <= min_height <= max_height, not {least:g} and {greatest:g}")
        if threshold is not None and math.isnan(threshold):
            raise InputError("threshold must be a number, not NaN")
        self.min_height, self.max_height = least, greatest
        self.threshold = self.threshold if threshold is None else threshold
        return self

    def _searched_pixels(self, images: Tensor) -> float:
        height, width = images.shape[-2:]
        enlarged = height * width * max(self.settings.window.person_height / self.min_height, 1) ** 2
        if enlarged > MAX_SEARCH_PIXELS:
            raise InputError(
                f"searching {width}×{height} from {self.min_height:g} px needs {enlarged / 1e6:.0f} "
                f"megapixels, and the limit is {MAX_SEARCH_PIXELS // 10**6}; raise min_height"
            )
        return enlarged

    def _finish(self, found: Detections) -> Detections:
        # A box is only ever removed by a better one, so filtering first changes nothing.
        return self.settings.suppression.apply(found[found.scores >= self.threshold])

    def _detect(self, images: Sequence[Tensor]) -> list[Detections]:
        """Detect in `(3, H, W)` images of any sizes: a thread each on the CPU, batched on a GPU."""
        batches: list[list[Tensor]] = []
        for _, group in groupby(images, lambda image: image.shape):
            alike = list(group)
            fitting = int(_BATCH_PIXELS // max(self._searched_pixels(alike[0]), 1))
            size = 1 if self.device.type == "cpu" else max(fitting, 1)
            batches += [alike[first : first + size] for first in range(0, len(alike), size)]

        def search(batch: list[Tensor]) -> list[Detections]:
            stacked = batch[0][None] if len(batch) == 1 else torch.stack(batch)
            return self._search(stacked.to(self.device))

        searched = parallel_map(search, batches, self.device)
        return [self._finish(found) for batch in searched for found in batch]

    def forward(self, images: ImageLike | Sequence[ImageLike]) -> Detections | list[Detections]:
        """One `Detections` for one image; a list for a batch, or for a list of images of any sizes."""
        if isinstance(images, list | tuple):
            return self._detect([_one_image(image) for image in images])
        tensor = as_tensor(images)  # type: ignore[arg-type]
        return self._detect([tensor])[0] if tensor.ndim == 3 else self._detect(tensor.unbind())

    def stream(
        self, frames: Iterable[ImageLike], online: object = None, *, batch_size: int = 1
    ) -> Iterator[Detections]:
        """Lazily detect in each frame, in order.

        Args:
            frames: Any iterable of images.
            online: The online regressions to use, for a model that has gates.
            batch_size: Frames read ahead and searched together. More is faster on a GPU or on
                several cores, and delays each result.
        """
        if online is not None:
            raise InputError(f"online={online!r} needs a model with gates; a {self.kind} model has none")
        require(batch_size >= 1, f"batch_size must be at least 1, not {batch_size}")
        return self._in_batches(iter(frames), batch_size)

    def _in_batches(self, frames: Iterator[ImageLike], size: int) -> Iterator[Detections]:
        # A camera may refill one buffer, so frames that wait for their batch are copied.
        images = (_one_image(frame).clone() if size > 1 else _one_image(frame) for frame in frames)
        while batch := list(islice(images, size)):
            yield from self._detect(batch)


def _one_image(image: ImageLike) -> Tensor:
    tensor = as_tensor(image)
    require(tensor.ndim == 3, f"expected one image, got a batch of shape {tuple(tensor.shape)}")
    return tensor
