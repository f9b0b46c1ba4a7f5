"""Training the PLS detector: both stages are refitted after each round of hard negatives."""

import math

import torch
from torch import Tensor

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
from .samples import Cropper
from .trainer import Outcome, Workspace
from .validation import Score, choose_threshold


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
    """Holds a run's pool of samples."""

    recipe: PlsRecipe

    def __init__(self, recipe: PlsRecipe, workspace: Workspace) -> None:
        cropper = Cropper.with_margin(recipe.detector.window, INSET)
        super().__init__(recipe, workspace, cropper, ALL_FEATURES)
        self.rounds = recipe.rounds

    def describe(self, crops: Tensor) -> Tensor:
        """See `PooledTrainer.describe`."""
        return crop_features(crops)

    def _detector(self, first: FirstStage, second: LatentStage, threshold: float) -> Detector:
        model = PlsModel(self.recipe.detector, first, second, threshold)
        return Detector(model).to(self.device).eval()

    def fit(self, number: int, previous: Detector | None) -> Detector:
        """See `Trainer.fit`."""
        recipe = self.recipe
        samples = self.pool.samples
        positive = self.pool.is_positive
        with self.timing("second stage", number):
            stored, vip = _fit_stage(samples, positive, recipe.components)
            second = LatentStage(**stored)
        with self.timing("first stage", number):
            blocks, columns, within_all = choose_second_set(vip, recipe.first_features)
            stored, _ = _fit_stage(samples[:, within_all], positive, recipe.components)
            first = FirstStage(blocks, columns, **stored)
        people = self.unseen(jitter=0)[:, 0, within_all.cpu()].to(self.pool.device)
        threshold = float(first.score_features(people).quantile(1 - recipe.first_recall))
        first.set_thresholds(threshold, threshold)
        return self._detector(first, second, recipe.mining_threshold)

    def finish(self, detector: Detector) -> Outcome:
        """See `Trainer.finish`."""
        model = detector.model
        assert isinstance(model, PlsModel)
        recipe = self.recipe
        curve = self.validate(detector)
        lowest_useful = max(
            curve.threshold_at(recipe.gate_fppi), float(curve.scores.min(initial=0))
        )
        model.second.set_thresholds(-math.inf, lowest_useful - recipe.gate_margin)
        final = self._detector(model.first, model.second, choose_threshold(curve, recipe.fppi))
        return Outcome(final, Score(curve, final.threshold))
