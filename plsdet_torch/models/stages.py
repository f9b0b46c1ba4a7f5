"""Stages of the PLS detector's cascade: its own two, and any network that classifies crops."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import cast

import torch
from torch import Tensor, nn

from ..errors import require
from ..features.blocks import ALL_FEATURES, HEIGHT, WIDTH
from ..kernels.hog import BLOCK_FEATURES
from ..learn.qda import QDA
from ..online import Scene
from .pls_scene import PlsScene

MAX_COMPONENTS = 128


class LatentStage(nn.Module):
    """Projects F3 onto PLS latent vectors, and scores the result by QDA's log odds."""

    directions: Tensor
    row_scales: Tensor
    centre: Tensor
    means: Tensor
    whiteners: Tensor
    offset: Tensor
    thresholds: Tensor
    _weights: Tensor

    def __init__(
        self,
        directions: Tensor,
        row_scales: Tensor,
        centre: Tensor,
        means: Tensor,
        whiteners: Tensor,
        offset: Tensor,
        thresholds: Tensor,
    ) -> None:
        """Take the tensors that are stored.

        Args:
            directions: `(F, K)` float16; times `row_scales` `(F, 1)` it is the projection.
            row_scales: Keep the features' very different scales out of float16's narrow range.
            centre: `(K,)`, subtracted from the projection.
            means: With `whiteners` and `offset`, the `QDA`.
            whiteners: See `means`.
            offset: See `means`.
            thresholds: The stage's own, and its gate's.
        """
        super().__init__()
        count, features = centre.numel(), self._feature_count(directions)
        parts = {
            "directions": (directions.half(), (features, count)),
            "row_scales": (row_scales.float(), (features, 1)),
            "centre": (centre.float(), (count,)),
            "means": (means.float(), (2, count)),
            "whiteners": (whiteners.float(), (2, count, count)),
            "offset": (offset.float(), ()),
        }
        for name, (tensor, shape) in parts.items():
            require(
                tensor.shape == shape and bool(tensor.isfinite().all()),
                f"a stage's {name} are malformed",
            )
            self.register_buffer(name, tensor)
        require(
            1 <= count <= MAX_COMPONENTS, f"a stage has from 1 to {MAX_COMPONENTS} latent vectors"
        )
        self.register_buffer("_weights", self.directions * self.row_scales, persistent=False)
        self.register_buffer("thresholds", thresholds)
        self.set_thresholds(*thresholds.tolist())

    def _feature_count(self, directions: Tensor) -> int:
        return ALL_FEATURES

    def set_thresholds(self, threshold: float, gate_threshold: float) -> None:
        """See `Stage` for their meaning."""
        require(
            not math.isnan(threshold) and not math.isnan(gate_threshold),
            "a stage's threshold is NaN",
        )
        self.thresholds = self.centre.new_tensor([threshold, gate_threshold])
        self.threshold, self.gate_threshold = self.thresholds.tolist()

    def _project(self, scene: PlsScene, windows: Tensor) -> Tensor:
        return scene.canvas.project(scene.origins(windows), self._weights)

    def log_odds(self, projected: Tensor) -> Tensor:
        """`(N,)` scores of `(N, K)` projections."""
        return QDA(self.means, self.whiteners, self.offset).log_odds(projected - self.centre)

    def score_features(self, features: Tensor) -> Tensor:
        """`(N,)` scores of `(N, F)` features."""
        return self.log_odds(features @ self._weights)

    def score(self, scene: Scene, windows: Tensor) -> Tensor:
        """See `Stage.score`."""
        return self.log_odds(self._project(cast(PlsScene, scene), windows))


class FirstStage(LatentStage):
    """The same over F2: some `columns` of the features of a few HOG `blocks`."""

    blocks: Tensor
    columns: Tensor
    _block_weights: Tensor

    def __init__(self, blocks: Tensor, columns: Tensor, **stored: Tensor) -> None:
        super().__init__(**stored)
        blocks, columns = blocks.long(), columns.long()
        require(
            blocks.ndim == 2
            and blocks.shape[1] == 4
            and columns.shape == self.directions.shape[:1],
            "the first stage's blocks are malformed",
        )
        corners, sizes, width = blocks[:, :2], blocks[:, 2:], len(blocks) * BLOCK_FEATURES
        limit = blocks.new_tensor([HEIGHT, WIDTH])
        inside = (corners >= 0) & (sizes > 0) & (sizes <= limit) & (corners <= limit - sizes)
        require(
            bool(inside.all()) and not (blocks % 4).any(),
            "a block lies outside the window, or off its grid",
        )
        require(
            len(columns) > 0 and bool(((columns >= 0) & (columns < width)).all()),
            "a feature lies outside its blocks",
        )
        self.register_buffer("blocks", blocks)
        self.register_buffer("columns", columns)
        # Zero weights for the few unused features cost less than picking out the others.
        spread = self._weights.new_zeros(width, len(self.centre)).index_add_(
            0, columns, self._weights
        )
        self.register_buffer("_block_weights", spread, persistent=False)

    def _feature_count(self, directions: Tensor) -> int:
        return len(directions)

    def _project(self, scene: PlsScene, windows: Tensor) -> Tensor:
        return scene.canvas.project(scene.origins(windows), self._block_weights, self.blocks)


@dataclass(frozen=True)
class CropStage:
    """A stage made of your own network.

    Args:
        network: Takes `(N, 3, 128, 64)` float RGB from 0 to 1, on the detector's device, and gives
            `(N,)` or `(N, 1)` scores. Put a module in evaluation mode first.
        threshold: Windows that score lower are dropped.
        gate_threshold: The network runs on windows for which at least this score is predicted.
        batch_size: The most windows in one call.
    """

    network: Callable[[Tensor], Tensor]
    threshold: float = -math.inf
    gate_threshold: float = 0.0
    batch_size: int = 256

    @torch.no_grad()
    def score(self, scene: Scene, windows: Tensor) -> Tensor:
        """See `Stage.score`."""
        scores = [windows.new_empty(0, dtype=torch.float32)]
        for batch in windows.split(self.batch_size) if len(windows) else ():
            output = self.network(scene.crops(batch) / 255)
            require(
                output.numel() == len(batch),
                f"expected one score for each of {len(batch)} crops, got {tuple(output.shape)}",
            )
            scores.append(output.flatten().float())
        return torch.cat(scores)
