"""What all detectors share: the inputs that they take, their search limits, and streaming."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass, field
from functools import cache, partial
from itertools import groupby, islice
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn

from ..backend.compaction import Compactor
from ..backend.dispatch import takes_cuda_path
from ..backend.threads import parallel_map
from ..boxes import NMS, Detections, nms_mask
from ..errors import InputError, require
from ..features.geometry import Window
from ..online import FrameReport, OnlineSettings
from ..pixels import ImageLike, as_tensor, one_image
from .runner import Pending, Runner
from .tiling import Tile, pieces

MAX_SEARCH_PIXELS = (
    1_000_000_000  # After enlarging for `min_height`; 8K at 25 px needs 531 million.
)
_BYTES_PER_PIXEL = 400  # Of GPU memory, for each searched pixel; generous for LDCF's canvases.
_MEMORY_SHARE = 1 / 8  # Of a GPU's free memory for one batch, as each captured graph keeps its own.
_LARGEST_BATCH = 64

# Takes images `(B, 3, H, W)`; gives the boxes `(B, K, 4)` and scores `(B, K)` of the windows that
# pass the cascade. Unused slots score -inf.
Search = Callable[[Tensor, Compactor], tuple[Tensor, Tensor]]
Prepare = Callable[[tuple[int, int], tuple[float, float]], Search | None]


def within(tensors: Mapping[str, Tensor], module: str) -> dict[str, Tensor]:
    """The part of a `state_dict` that belongs to one child module."""
    prefix = f"{module}."
    return {
        name.removeprefix(prefix): own for name, own in tensors.items() if name.startswith(prefix)
    }


@cache
def _free_memory(device: torch.device) -> float:
    """As it was at first, so that batches keep one size."""
    return torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else math.inf


@dataclass(frozen=True)
class DetectorSettings:
    """Settings that every detector stores.

    Args:
        window: The classified region and the person's box within it.
        suppression: How overlapping boxes are thinned out.
        min_height: The smallest person searched for, in pixels, unless the user says otherwise.
    """

    window: Window = field(default_factory=Window)
    suppression: NMS = field(default_factory=NMS)
    min_height: float = 50.0

    def __post_init__(self) -> None:
        require(1 <= self.min_height < math.inf, "min_height must be at least 1")


class Detector(nn.Module, ABC):
    """Finds people from `min_height` to `max_height` pixels tall that score at least `threshold`."""

    kind: ClassVar[str]
    settings_type: ClassVar[type[DetectorSettings]]
    has_gates: ClassVar[bool] = False
    piece_pixels: ClassVar[int] = 36_000_000  # A larger search is done in pieces.
    default_threshold: Tensor

    def __init__(self, settings: DetectorSettings, default_threshold: float) -> None:
        super().__init__()
        self.settings = settings
        self.register_buffer(
            "default_threshold", torch.tensor(default_threshold, dtype=torch.float32)
        )
        self.min_height, self.max_height = settings.min_height, math.inf
        self.threshold = float(self.default_threshold)
        require(not math.isnan(self.threshold), "the default threshold is NaN")
        self._runner: Runner | None = None

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_runner": None}

    def _apply(self, *arguments: Any, **named: Any) -> Self:
        self._runner = None  # Its graphs hold the addresses of tensors that are about to move.
        return super()._apply(*arguments, **named)

    @classmethod
    @abstractmethod
    def from_tensors(cls, settings: Any, tensors: Mapping[str, Tensor]) -> Self:
        """Rebuild a detector from its `state_dict`, refusing tensors that do not fit together."""

    @abstractmethod
    def _search(self, size: tuple[int, int], heights: tuple[float, float]) -> Search | None:
        """The search of images of one size for people of some heights; None if no window fits."""

    @property
    def is_storable(self) -> bool:
        """Whether a model file can hold all of it."""
        return True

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

    def _searched_pixels(self, size: Sequence[int]) -> float:
        return size[0] * size[1] * max(self.settings.window.person_height / self.min_height, 1) ** 2

    def batch_limit(self, size: tuple[int, int]) -> int:
        """How many images of a size are searched together: one on a CPU, on a GPU what fits."""
        if not takes_cuda_path(self.device):
            return 1
        needed = _BYTES_PER_PIXEL * self._searched_pixels(size) + 1
        fitting = min(_free_memory(self.device) * _MEMORY_SHARE / needed, _LARGEST_BATCH)
        return 2 ** math.floor(math.log2(max(fitting, 1)))

    def _step(
        self, search: Search, threshold: float, images: Tensor, compactor: Compactor
    ) -> tuple[Tensor, Tensor]:
        boxes, scores = search(images, compactor)
        # A box is only ever removed by a better one, so filtering first changes nothing.
        keep = nms_mask(
            boxes,
            scores,
            (scores >= threshold) & (scores > -math.inf),
            *astuple(self.settings.suppression),
        )
        order = scores.masked_fill(~keep, -math.inf).argsort(dim=1, descending=True, stable=True)
        packed = torch.cat([boxes, scores[..., None]], 2)
        return packed.take_along_dim(order[..., None], 1), keep.sum(1)

    def _launch(
        self,
        images: Sequence[Tensor],
        on_host: bool,
        prepare: Prepare | None = None,
        runner: Runner | None = None,
        variant: Hashable = None,
    ) -> Pending:
        """Start on images of one size. A stream passes its own search and runner."""
        size = height, width = images[0].shape[1], images[0].shape[2]
        if (enlarged := self._searched_pixels(size)) > MAX_SEARCH_PIXELS:
            raise InputError(
                f"searching {width}×{height} from {self.min_height:g} px needs {enlarged / 1e6:.0f} "
                f"megapixels, and the limit is {MAX_SEARCH_PIXELS // 10**6}; raise min_height"
            )
        shared = self._runner = self._runner or Runner(self.device, capture=self.is_storable)

        def launch_piece(piece: Tile) -> Pending:
            parts = [image[:, piece.rows, piece.columns] for image in images]
            shape = parts[0].shape[1], parts[0].shape[2]
            if (search := (prepare or self._search)(shape, piece.heights)) is None:
                return lambda: [Detections.empty(None if on_host else self.device) for _ in images]
            key = shape, piece.heights, self.threshold, variant
            return (runner or shared).launch(
                partial(self._step, search, self.threshold), key, parts, on_host
            )

        parts = pieces(
            size,
            (self.min_height, self.max_height),
            self.settings.window.person_height,
            self.piece_pixels,
        )
        if len(parts) == 1:
            return launch_piece(parts[0])
        by_piece = [[piece.own(found) for found in launch_piece(piece)()] for piece in parts]
        return lambda: [
            self.settings.suppression.apply(Detections.join(own))
            for own in zip(*by_piece, strict=True)
        ]

    def _launch_all(self, images: Sequence[Tensor], on_host: bool = False) -> Pending:
        """Start on `(3, H, W)` images of any sizes: a thread each on the CPU, in batches on a GPU."""
        batches: list[list[Tensor]] = []
        for size, group in groupby(images, lambda image: (image.shape[1], image.shape[2])):
            alike, limit = list(group), self.batch_limit(size)
            batches += [alike[first : first + limit] for first in range(0, len(alike), limit)]
        pending = parallel_map(lambda batch: self._launch(batch, on_host), batches, self.device)
        return lambda: [found for wait in pending for found in wait()]

    def forward(self, images: ImageLike | Sequence[ImageLike]) -> Detections | list[Detections]:
        """One `Detections` for one image; a list for a batch, or for a list of images of any sizes."""
        if isinstance(images, Sequence) and not isinstance(images, str):
            return self._launch_all([one_image(image) for image in images])()
        tensor = as_tensor(images)
        if tensor.ndim == 3:
            return self._launch_all([tensor])()[0]
        return self._launch_all(tensor.unbind())()

    def each(
        self, images: Iterable[ImageLike], *, batch_size: int = 1, on_host: bool = False
    ) -> Iterator[Detections]:
        """Lazily detect in unrelated images. The options are those of `stream`."""
        require(batch_size >= 1, f"batch_size must be at least 1, not {batch_size}")
        # A camera may refill one buffer, so frames that wait for their batch are copied.
        tensors = (
            one_image(image).clone() if batch_size > 1 else one_image(image) for image in images
        )
        return self._in_batches(tensors, batch_size, on_host)

    def _in_batches(
        self, images: Iterator[Tensor], size: int, on_host: bool
    ) -> Iterator[Detections]:
        # A GPU is given its next batch before the last one's results are read.
        overlap, pending = size > 1 and takes_cuda_path(self.device), []
        while batch := list(islice(images, size)):
            pending.append(self._launch_all(batch, on_host))
            if len(pending) > overlap:
                yield from pending.pop(0)()
        for wait in pending:
            yield from wait()

    def stream(
        self,
        frames: Iterable[ImageLike],
        online: str | OnlineSettings | None = None,
        *,
        batch_size: int = 1,
        on_host: bool = False,
        observer: Callable[[FrameReport], None] | None = None,
    ) -> Iterator[Detections]:
        """Lazily detect in each frame of one video, in order. Each call starts afresh.

        Args:
            frames: Any iterable of images.
            online: A set-up's name or `OnlineSettings`, for a model that has gates.
            batch_size: Frames read ahead and searched together, where they are independent. More is
                faster on a GPU or on several cores, and delays each result.
            on_host: Give results on the CPU, copied once a batch.
            observer: Called with each frame's `FrameReport`, by a model that has gates.
        """
        if online is not None:
            raise InputError(f"online={online!r} needs a model with gates, such as pls")
        return self.each(frames, batch_size=batch_size, on_host=on_host)
