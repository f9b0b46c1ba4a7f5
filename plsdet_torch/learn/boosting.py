"""Discrete and real AdaBoost of shallow trees over quantised features."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

import torch
from torch import Tensor

from ..errors import require
from ..kernels.splits import BINS, best_cuts
from .forest import MAX_DEPTH, Forest

_RANGE_MARGIN = 0.01  # Widens each feature's range, so that a constant one still has bins.
_PURE = 1e-3  # A node with a smaller share of either class is not split.
_LEAF_LIMIT = 4.0
_ALPHA_LIMIT = 5.0
_CONVERGED = 1e-40  # A loss below which further trees fit only rounding.
_NEGLIGIBLE = 0.01  # Samples lighter than this share of their node's mean do not steer its split.
# The side of a tile that is quantised at a time: it fits the cache, or is worth a launch.
_CPU_TILE = 512
_GPU_TILE = 4096


@dataclass(frozen=True)
class Boosting:
    """How trees are grown and combined.

    Args:
        kind: Leaves of ±α (discrete AdaBoost), or of half the log odds (real AdaBoost).
        depth: Splits between a root and a leaf.
        feature_share: Share of the candidate features that each node draws to choose from.
        min_node_weight: A node with a smaller share of the weight is not split.
        learning_rate: Factor on every leaf.
    """

    kind: Literal["discrete", "real"] = "discrete"
    depth: int = 2
    feature_share: float = 1 / 16
    min_node_weight: float = 0.01
    learning_rate: float = 1.0

    def __post_init__(self) -> None:
        require(1 <= self.depth <= MAX_DEPTH, f"depth must be from 1 to {MAX_DEPTH}")
        require(0 < self.feature_share <= 1, "feature_share must be above 0 and at most 1")
        require(0 <= self.min_node_weight < 1, "min_node_weight must be from 0 to below 1")
        require(0 < self.learning_rate <= 1, "learning_rate must be above 0 and at most 1")


class Quantised(NamedTuple):
    """Features as bins `(F, N)`, where bin `b` of feature `f` stands for `low[f] + b · step[f]`."""

    bins: Tensor
    low: Tensor
    step: Tensor


def quantise(samples: Tensor) -> Quantised:
    """Map each column of `(N, F)` linearly from its range to 256 bins."""
    low = samples.amin(0) - _RANGE_MARGIN
    high = samples.amax(0) + _RANGE_MARGIN
    step = (high - low) / (BINS - 1)
    require(bool(step.isfinite().all()), "the samples hold NaN or infinite values")
    step = step.clamp_min(torch.finfo(step.dtype).tiny)
    bins = samples.new_empty(samples.shape[::-1], dtype=torch.uint8)
    side = _CPU_TILE if samples.is_cpu else _GPU_TILE
    for first in range(0, len(bins), side):
        columns = slice(first, first + side)
        for row in range(0, len(samples), side):
            rows = slice(row, row + side)
            tile = (samples[rows, columns] - low[columns]).div_(step[columns]).add_(0.5)
            bins[columns, rows] = tile.to(torch.uint8).T
    return Quantised(bins, low, step)


class _Tree(NamedTuple):
    features: Tensor  # (nodes,)
    cuts: Tensor  # (nodes,): the last bin that goes left; -1 where the node is not split.
    leaf_of: Tensor  # (N,)


def _sums(values: Tensor, group_of: Tensor, groups: int) -> Tensor:
    return values.new_zeros(groups).index_add_(0, group_of, values)


def _grow(bins: Tensor, signed: Tensor, candidates: Tensor, settings: Boosting) -> _Tree:
    """Split greedily by weighted misclassification, a level at a time and with static shapes.

    `signed` is each sample's weight times its label, and `candidates` each node's features.
    """
    weights = signed.abs()
    samples = torch.arange(len(signed), device=bins.device)
    node_of = torch.zeros_like(samples)  # Within the level.
    is_split = torch.ones(1, dtype=torch.bool, device=bins.device)
    features = []
    cuts = []
    for choices in candidates.split([2**level for level in range(settings.depth)]):
        nodes = len(choices)
        total = _sums(weights, node_of, nodes)
        is_mixed = _sums(signed, node_of, nodes).abs() < total * (1 - 2 * _PURE)
        is_split = is_split & is_mixed & (total >= settings.min_node_weight)
        mean = total / _sums(torch.ones_like(weights), node_of, nodes)
        lightest = (_NEGLIGIBLE * mean).where(is_split, math.inf)
        steering = signed.float() * (weights > lightest.gather(0, node_of))

        edges, best = best_cuts(bins, choices, node_of, steering)
        winner = edges.argmax(1, keepdim=True)
        features.append(choices.gather(1, winner)[:, 0])
        cuts.append(best.gather(1, winner)[:, 0].where(is_split, -1))
        values = bins.take(features[-1].gather(0, node_of) * len(samples) + samples)
        node_of = 2 * node_of + (values > cuts[-1].gather(0, node_of))
        is_split = is_split[:, None].expand(-1, 2).flatten()
    return _Tree(torch.cat(features), torch.cat(cuts), node_of)


def _leaf_values(tree: _Tree, signed: Tensor, kind: str) -> tuple[Tensor, Tensor]:
    """The leaves, and the tree's weighted error."""
    leaves = len(tree.cuts) + 1
    positive = _sums(signed.clamp_min(0), tree.leaf_of, leaves)
    negative = _sums((-signed).clamp_min(0), tree.leaf_of, leaves)
    error = torch.minimum(positive, negative).sum()
    if kind == "real":
        half_log_odds = 0.5 * (positive / negative).log()
        return half_log_odds.nan_to_num(0).clamp(-_LEAF_LIMIT, _LEAF_LIMIT), error
    alpha = (0.5 * ((1 - error) / error).log()).clamp_max(_ALPHA_LIMIT)
    return alpha * (positive - negative).sign(), error


def _draw_candidates(
    pool: Tensor, count: int, nodes: int, generator: torch.Generator | None, device: torch.device
) -> Tensor:
    """`(nodes, count)`: the features from which each node of a tree may choose."""
    drawn = [torch.randperm(len(pool), generator=generator)[:count] for _ in range(nodes)]
    candidates = pool[torch.stack(drawn)]
    if device.type == "cuda":
        candidates = candidates.pin_memory()
    return candidates.to(device, non_blocking=True)


def boost(
    samples: Tensor,
    positive: Tensor,
    trees: int,
    settings: Boosting,
    *,
    generator: torch.Generator | None = None,
    candidates: Tensor | None = None,
    importance: Tensor | None = None,
    first_trees: Tensor | None = None,
) -> tuple[Forest, list[float]]:
    """Fit up to `trees` trees, and return them with the exponential loss after each.

    Args:
        samples: `(N, F)` features.
        positive: `(N,)` booleans. Each class starts with half of the weight.
        trees: Fewer are returned if the loss vanishes, or no tree beats chance.
        settings: How trees are grown.
        generator: A CPU generator, from which the nodes draw their features.
        candidates: The features that trees may use; by default all.
        importance: `(F,)` in 0..1. Each tree is scaled by the mean over its splits, which is
            the DWSPLS paper's Eq. 18 with AdaBoost's α in place of the printed ratio.
        first_trees: `(F,)`: the first tree that may use each feature.
    """
    positives = int(positive.sum())
    require(0 < positives < len(positive), "boosting needs samples of both classes")
    table = quantise(samples)
    pool = torch.arange(samples.shape[1]) if candidates is None else candidates.cpu()
    choices = math.ceil(len(pool) * settings.feature_share)
    waits = torch.zeros_like(pool) if first_trees is None else first_trees.cpu()[pool]
    label = positive.double() * 2 - 1
    signed = label / torch.where(positive, 2 * positives, 2 * (len(positive) - positives))
    features = []
    cuts = []
    leaves = []
    losses: list[float] = []
    loss = 1.0
    while len(losses) < trees and loss >= _CONVERGED:
        admitted = pool[waits <= len(losses)]
        drawn = _draw_candidates(
            admitted, choices, 2**settings.depth - 1, generator, samples.device
        )
        tree = _grow(table.bins, signed, drawn, settings)
        is_split = tree.cuts >= 0
        values, error = _leaf_values(tree, signed, settings.kind)
        values = values * settings.learning_rate
        if importance is not None:
            values = values * (importance[tree.features] * is_split).sum() / is_split.sum()
        signed = signed * (-label * values.gather(0, tree.leaf_of)).exp()
        total = signed.abs().sum()
        signed = signed / total
        shrinkage = float(total.where(is_split[0] & (error < 0.5), 0))  # The tree's one wait.
        if not shrinkage:
            break
        loss *= shrinkage
        # A node that is not split reads the root's feature, which is at hand, and ignores it.
        features.append(tree.features.where(is_split, tree.features[0]))
        cuts.append(tree.cuts)
        leaves.append(values.float())
        losses.append(loss)
    require(bool(leaves), "no feature separates the classes better than chance")
    index = torch.stack(features)
    cut = torch.stack(cuts)
    thresholds = torch.where(cut < 0, -math.inf, table.low[index] + (cut + 0.5) * table.step[index])
    return Forest(index, thresholds.float(), torch.stack(leaves)), losses
