"""Stages of the PLS detector's cascade: its own two, and any network that classifies crops."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import cast

import torch
from torch import Tensor

from ..backend.modules import DerivingModule
from ..errors import require
from ..features.blocks import ALL_FEATURES, HEIGHT, WIDTH
from ..kernels.hog import BLOCK_FEATURES
from ..learn.qda import QDA
from ..online import Scene
from .pls_scene import PlsScene

MAX_COMPONENTS = 128


class LatentStage(DerivingModule):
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
        self.register_buffer("directions", directions.half())
        self.register_buffer("row_scales", row_scales.float())
        self.register_buffer("centre", centre.float())
        self.register_buffer("means", means.float())
        self.register_buffer("whiteners", whiteners.float())
        self.register_buffer("offset", offset.float())
        self.register_buffer("thresholds", thresholds.float())
        LatentStage.derive(self)

    def derive(self) -> None:
        """See `DerivingModule.derive`."""
        count = self.centre.numel()
        features = self._feature_count()
        shapes = {
            "directions": (features, count),
            "row_scales": (features, 1),
            "centre": (count,),
            "means": (2, count),
            "whiteners": (2, count, count),
            "offset": (),
        }
        for name, shape in shapes.items():
            tensor = self.get_buffer(name)
            sound = tensor.shape == shape and bool(tensor.isfinite().all())
            require(sound, f"a stage's {name} are malformed")
        require(
            1 <= count <= MAX_COMPONENTS, f"a stage has from 1 to {MAX_COMPONENTS} latent vectors"
        )
        self.register_buffer("_weights", self.directions * self.row_scales, persistent=False)
        self.set_thresholds(*self.thresholds.tolist())

    def _feature_count(self) -> int:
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
        return scene.canvas.project(scene.origins(windows), self._weights.float())

    def log_odds(self, projected: Tensor) -> Tensor:
        """`(N,)` scores of `(N, K)` projections."""
        qda = QDA(self.means.float(), self.whiteners.float(), self.offset.float())
        return qda.log_odds(projected - self.centre.float())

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
        self.register_buffer("blocks", blocks.long())
        self.register_buffer("columns", columns.long())
        self.derive()

    def derive(self) -> None:
        """See `DerivingModule.derive`."""
        super().derive()
        blocks = self.blocks
        columns = self.columns
        require(
            blocks.ndim == 2
            and blocks.shape[1] == 4
            and columns.shape == self.directions.shape[:1],
            "the first stage's blocks are malformed",
        )
        corners, sizes = blocks.split(2, 1)
        width = len(blocks) * BLOCK_FEATURES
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
        self.register_buffer("_block_weights", self._by_block(self._weights), persistent=False)

    def _by_block(self, weights: Tensor) -> Tensor:
        """Weights for F2 as weights for its whole blocks: a few zeros cost less than picking."""
        spread = weights.new_zeros(len(self.blocks) * BLOCK_FEATURES, weights.shape[1])
        return spread.index_add_(0, self.columns, weights)

    def score_and_project(
        self, scene: Scene, windows: Tensor, coefficients: Tensor
    ) -> tuple[Tensor, Tensor]:
        """See `SharingStage.score_and_project`."""
        scene = cast(PlsScene, scene)
        weights = torch.cat([self._block_weights.float(), self._by_block(coefficients)], 1)
        projected = scene.canvas.project(scene.origins(windows), weights, self.blocks)
        latent, responses = projected.tensor_split([len(self.centre)], 1)
        return self.log_odds(latent), responses

    def _feature_count(self) -> int:
        return len(self.directions)

    def _project(self, scene: PlsScene, windows: Tensor) -> Tensor:
        return scene.canvas.project(
            scene.origins(windows), self._block_weights.float(), self.blocks
        )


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
