"""Training the PLS detector: both stages are refitted after each round of hard negatives."""

import math

import torch
from torch import Tensor

from ..data.labels import Dataset
from ..evaluation import Curve
from ..features.blocks import ALL_FEATURES, HOG_BLOCKS, HOG_FEATURES, TILES
from ..features.canvas import INSET, Canvas
from ..kernels.hog import BLOCK_FEATURES
from ..learn.pls import fit_pls
from ..learn.qda import fit_qda
from ..models.pls import PlsModel
from ..models.stages import FirstStage, LatentStage
from ..runtime.detector import Detector
from .pooled import PooledTrainer
from .recipe import PlsRecipe
from .trainer import Workspace


def crop_features(crops: Tensor) -> Tensor:
    """`(N, 170820)` features of uint8 RGB crops, each a window with `INSET` pixels on every side."""
    count, _, height, _ = crops.shape
    tops = torch.arange(count, device=crops.device) * height + INSET
    origins = torch.stack([tops, torch.full_like(tops, INSET)], 1)
    return Canvas(crops.transpose(0, 1).flatten(1, 2)).features(origins)


def choose_second_set(vip: Tensor, features: int) -> tuple[Tensor, Tensor, Tensor]:
    """F2 from F3's VIP: its blocks `(B, 4)`, and its features among theirs and within F3.

    It is F1's tiles, then the HOG blocks of greatest mean VIP², less those blocks' weakest features.
    """
    tiles = torch.tensor([HOG_BLOCKS.index(tile) for tile in TILES], device=vip.device)
    by_block = vip[:HOG_FEATURES].reshape(-1, BLOCK_FEATURES).square()
    ranked = by_block.mean(1).index_fill(0, tiles, -1).argsort(descending=True, stable=True)
    blocks = torch.cat([tiles, ranked[: math.ceil(features / BLOCK_FEATURES) - len(tiles)]])
    strength = by_block[blocks]
    strength[: len(tiles)] = math.inf
    columns = strength.flatten().topk(features).indices.sort().values
    within_all = blocks[columns // BLOCK_FEATURES] * BLOCK_FEATURES + columns % BLOCK_FEATURES
    return blocks.new_tensor(HOG_BLOCKS)[blocks], columns, within_all


def _fit_stage(
    samples: Tensor, positive: Tensor, components: int
) -> tuple[dict[str, Tensor], Tensor]:
    """The tensors that a stage stores, and its features' VIP. QDA sees the rounded projection."""
    model = fit_pls(samples, positive, components, scale=True)
    row_scales = model.projection.abs().amax(1, keepdim=True)
    directions = (model.projection / row_scales).nan_to_num(0).half().contiguous()
    projected = samples @ (directions * row_scales)
    centre = projected.mean(0)
    stored = {"directions": directions, "row_scales": row_scales, "centre": centre}
    stored |= fit_qda(projected - centre, positive)._asdict()
    return stored | {"thresholds": centre.new_full((2,), -math.inf)}, model.vip()


class PlsTrainer(PooledTrainer):
    """Holds a run's data split and pool of samples."""

    recipe: PlsRecipe

    def __init__(self, recipe: PlsRecipe, dataset: Dataset, workspace: Workspace) -> None:
        super().__init__(recipe, dataset, workspace, recipe.detector.window, INSET)
        self.fill_pool(self.people(), crop_features, ALL_FEATURES)
        self._unseen = self.unseen(jitter=0)[:, 0]
        self.rounds = recipe.rounds

    def fit_round(self, number: int) -> Detector:
        """See `PooledTrainer.fit_round`."""
        recipe, samples, positive = self.recipe, self.pool.samples, self.pool.is_positive
        with self.timing("second stage", number):
            stored, vip = _fit_stage(samples, positive, recipe.components)
            second = LatentStage(**stored)
        with self.timing("first stage", number):
            blocks, columns, within_all = choose_second_set(vip, recipe.first_features)
            first = FirstStage(
                blocks,
                columns,
                **_fit_stage(samples[:, within_all], positive, recipe.components)[0],
            )
        threshold = float(
            first.score_features(self._unseen[:, within_all]).quantile(1 - recipe.first_recall)
        )
        first.set_thresholds(threshold, threshold)
        return (
            Detector(PlsModel(recipe.detector, first, second, recipe.mining_threshold))
            .to(self.device)
            .eval()
        )

    def finish(self, detector: Detector) -> tuple[Detector, Curve]:
        """See `Trainer.finish`."""
        model = detector.model
        assert isinstance(model, PlsModel)
        recipe, curve = self.recipe, self.validate(detector)
        lowest_useful = max(
            curve.threshold_at(recipe.gate_fppi), float(curve.scores.min(initial=0))
        )
        model.second.set_thresholds(-math.inf, lowest_useful - recipe.gate_margin)
        final = PlsModel(
            recipe.detector, model.first, model.second, curve.threshold_at(recipe.fppi)
        )
        return Detector(final).to(self.device).eval(), curve
