"""Turning images of any number and size into calls that fit the model and the device's memory."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import cache

import torch
from torch import Tensor

from ..backend.dispatch import takes_cuda_path
from ..backend.threads import parallel_map
from ..boxes import Detections
from ..errors import InputError
from ..models.base import DetectionModel, Limits
from ..online import OnlineState
from .runner import Pending, Runner
from .tiling import tiles

# Once enlarged for `min_height`; 8K from 25 px needs 531 million.
MAX_SEARCH_PIXELS = 1_000_000_000
_BYTES_PER_PIXEL = 400  # Of GPU memory, for each searched pixel; generous for LDCF's pyramids.
_MEMORY_SHARE = 1 / 8  # Of a GPU's free memory for one batch, as each captured graph keeps its own.

Images = Sequence[Tensor] | Tensor  # A tensor is a batch, which need not be stacked again.


@cache
def _free_memory(device: torch.device) -> float:
    """As it was at first, so that batches keep one size."""
    return torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else math.inf


def _searched_pixels(model: DetectionModel, size: Sequence[int], limits: Limits) -> float:
    enlargement = max(model.settings.window.person_height / limits.min_height, 1)
    pixels = math.prod(size) * enlargement**2
    if pixels > MAX_SEARCH_PIXELS:
        raise InputError(
            f"searching {size[1]}×{size[0]} from {limits.min_height:g} px needs {pixels / 1e6:.0f} "
            f"megapixels, and the limit is {MAX_SEARCH_PIXELS // 10**6}; raise min_height"
        )
    return pixels


def _positions_by_size(images: Images) -> dict[torch.Size, list[int]]:
    if isinstance(images, Tensor):
        return {images.shape[2:]: list(range(len(images)))}
    groups = defaultdict(list)
    for position, image in enumerate(images):
        groups[image.shape[1:]].append(position)
    return groups


class Batcher:
    """Groups images by size, cuts very large ones into tiles, and gives them to a `Runner`."""

    def __init__(self, state: OnlineState | None = None) -> None:
        """With a video's `state`, the model learns from each call."""
        self._runner = Runner(state)
        self._pixel_limit = math.inf  # Of a batch; it falls when memory runs out.

    def __reduce__(self) -> tuple[type[Batcher], tuple[OnlineState | None]]:
        return Batcher, (self._runner.state,)  # A copy starts without the locks and the graphs.

    def _batch_size(self, model: DetectionModel, pixels: float) -> int:
        """One image on a CPU. On a GPU the most that fit, as a power of two."""
        device = model.default_threshold.device
        if not takes_cuda_path(device):
            return 1
        budget = min(_free_memory(device) * _MEMORY_SHARE / _BYTES_PER_PIXEL, self._pixel_limit)
        fitting = min(budget / max(pixels, 1), model.max_batch_size)
        return 2 ** math.floor(math.log2(max(fitting, 1)))

    def launch(
        self, model: DetectionModel, images: Images, limits: Limits, on_host: bool
    ) -> Pending:
        """Start on all images: a thread each on the CPU, and those of one size together on a GPU."""
        batches: list[list[int]] = []
        for size, alike in _positions_by_size(images).items():
            count = self._batch_size(model, _searched_pixels(model, size, limits))
            batches += [alike[first : first + count] for first in range(0, len(alike), count)]

        def launch_batch(positions: list[int]) -> Pending:
            if isinstance(images, Tensor):
                batch: Images = images[positions[0] : positions[-1] + 1]
            else:
                batch = [images[position] for position in positions]
            return self._launch_or_halve(model, batch, limits, on_host)

        if model.is_storable:
            pending = parallel_map(launch_batch, batches, model.default_threshold.device)
        else:  # A user's own stages run on the caller's thread, with all of torch's.
            pending = list(map(launch_batch, batches))

        def results() -> list[Detections]:
            found: dict[int, Detections] = {}
            for positions, wait in zip(batches, pending, strict=True):
                found.update(zip(positions, wait(), strict=True))
            return [found[position] for position in range(len(found))]

        return results

    def _launch_or_halve(
        self, model: DetectionModel, batch: Images, limits: Limits, on_host: bool
    ) -> Pending:
        """Memory can run out now, or later when a batch is redone with larger buffers."""

        def in_halves() -> Pending:
            self._runner.release_graphs()
            self._pixel_limit = _searched_pixels(model, batch[0].shape[1:], limits) * len(batch) / 2
            return self.launch(model, batch, limits, on_host)

        try:
            wait = self._launch_tiles(model, batch, limits, on_host)
        except torch.OutOfMemoryError:
            if len(batch) == 1:
                raise
            wait = None  # Only once the handler is left is the failed attempt's memory free.
        if wait is None:
            return in_halves()

        def results() -> list[Detections]:
            try:
                return wait()
            except torch.OutOfMemoryError:
                if len(batch) == 1:
                    raise
            return in_halves()()

        return results

    def _launch_tiles(
        self, model: DetectionModel, batch: Images, limits: Limits, on_host: bool
    ) -> Pending:
        _, height, width = batch[0].shape
        person = model.settings.window.person_height
        parts = tiles((height, width), limits.heights, person, model.max_pixels)
        if len(parts) == 1:
            return self._runner.launch(model, batch, limits, on_host)
        by_tile = []
        for tile in parts:
            crops = [image[:, tile.rows, tile.columns] for image in batch]
            wait = self._runner.launch(
                model, crops, Limits(*tile.heights, limits.threshold), on_host
            )
            by_tile.append([tile.claim(found) for found in wait()])
        suppression = model.settings.suppression
        merged = [suppression.apply(Detections.join(found)) for found in zip(*by_tile, strict=True)]
        return lambda: merged
