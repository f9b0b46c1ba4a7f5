"""Discrete and real AdaBoost of shallow trees over quantised features."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import torch
from torch import Tensor

from ..errors import require
from ..kernels.splits import BINS, best_cuts
from .forest import MAX_DEPTH, Forest

_RANGE_MARGIN = 0.01  # Widens each feature's range, so that a constant one still has bins.
_PURE = 1e-3  # A node with a smaller share of either class is not split.
_LEAF_LIMIT, _ALPHA_LIMIT = 4.0, 5.0
_CONVERGED = 1e-40  # A loss below which further trees fit only rounding.
_NEGLIGIBLE = 0.01  # Samples lighter than this share of their node's mean do not steer its split.
_COLUMNS = 512  # Quantised at a time, to keep temporaries small.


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
    low, high = samples.amin(0) - _RANGE_MARGIN, samples.amax(0) + _RANGE_MARGIN
    step = (high - low) / (BINS - 1)
    require(bool(step.isfinite().all()), "the samples hold NaN or infinite values")
    step = step.clamp_min(torch.finfo(step.dtype).tiny)
    bins = samples.new_empty(samples.shape[::-1], dtype=torch.uint8)
    for first in range(0, len(bins), _COLUMNS):
        columns = slice(first, first + _COLUMNS)
        for row in range(0, len(samples), _COLUMNS):
            rows = slice(row, row + _COLUMNS)
            tile = (samples[rows, columns] - low[columns]).div_(step[columns]).add_(0.5)
            bins[columns, rows] = tile.to(torch.uint8).T
    return Quantised(bins, low, step)


class _Tree(NamedTuple):
    features: list[int]
    cuts: list[int]  # The last bin that goes left; -1 where the node is not split.
    leaf_of: Tensor  # (N,)


def _grow(bins: Tensor, signed: Tensor, draw: Callable[[], Tensor], settings: Boosting) -> _Tree:
    """Greedily split by weighted misclassification; `signed` is each sample's weight times its label."""
    nodes = 2**settings.depth - 1
    features, cuts = [-1] * nodes, [-1] * nodes
    members = [torch.arange(bins.shape[1], device=bins.device)]
    for node in range(nodes):
        samples = members[node]
        goes_right = torch.ones_like(samples, dtype=torch.bool)
        weights = signed[samples]
        size = weights.abs()
        total, balance = torch.stack([size.sum(), weights.sum()]).tolist()
        stopped = node > 0 and cuts[(node - 1) // 2] < 0
        if (
            not stopped
            and total >= settings.min_node_weight
            and abs(balance) < total * (1 - 2 * _PURE)
        ):
            heavy = (size > _NEGLIGIBLE * total / len(samples)).nonzero()[:, 0]
            candidates = draw()
            edges, best = best_cuts(bins, candidates, samples[heavy], weights[heavy].float())
            winner = edges.argmax()
            features[node], cuts[node] = torch.stack([candidates[winner], best[winner]]).tolist()
            goes_right = bins[features[node]][samples] > cuts[node]
        members += [samples[~goes_right], samples[goes_right]]
    leaf_of = torch.empty_like(members[0])
    for leaf, samples in enumerate(members[nodes:]):
        leaf_of[samples] = leaf
    return _Tree(features, cuts, leaf_of)


def _leaf_values(tree: _Tree, signed: Tensor, kind: str) -> Tensor | None:
    """None if the tree is no better than chance."""
    zeros = signed.new_zeros(len(tree.cuts) + 1)
    positive = zeros.index_add(0, tree.leaf_of, signed.clamp_min(0))
    negative = zeros.index_add(0, tree.leaf_of, (-signed).clamp_min(0))
    error = float(torch.minimum(positive, negative).sum())
    if error >= 0.5:
        return None
    if kind == "real":
        return (0.5 * (positive / negative).log()).nan_to_num(0).clamp(-_LEAF_LIMIT, _LEAF_LIMIT)
    alpha = min(0.5 * math.log((1 - error) / max(error, _CONVERGED)), _ALPHA_LIMIT)
    return alpha * (positive - negative).sign()


def boost(
    samples: Tensor,
    positive: Tensor,
    trees: int,
    settings: Boosting,
    *,
    generator: torch.Generator | None = None,
    candidates: Tensor | None = None,
    importance: Tensor | None = None,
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
    """
    positives = int(positive.sum())
    require(0 < positives < len(positive), "boosting needs samples of both classes")
    table = quantise(samples)
    pool = torch.arange(samples.shape[1]) if candidates is None else candidates.cpu()
    drawn = math.ceil(len(pool) * settings.feature_share)

    def draw() -> Tensor:
        return pool[torch.randperm(len(pool), generator=generator)[:drawn]].to(samples.device)

    label = positive.double() * 2 - 1
    signed = label / torch.where(positive, 2 * positives, 2 * (len(positive) - positives))
    leaves: list[Tensor] = []
    features, cuts, losses, loss = [], [], [], 1.0
    while len(leaves) < trees and loss >= _CONVERGED:
        tree = _grow(table.bins, signed, draw, settings)
        values = _leaf_values(tree, signed, settings.kind)
        if values is None or tree.cuts[0] < 0:
            break
        values = values * settings.learning_rate
        if importance is not None:
            values = (
                values * importance[[feature for feature in tree.features if feature >= 0]].mean()
            )
        signed = signed * (-label * values[tree.leaf_of]).exp()
        shrinkage = float(signed.abs().sum())
        signed, loss = signed / shrinkage, loss * shrinkage
        # A node that is not split reads the root's feature, which is at hand, and ignores it.
        features.append(
            [feature if feature >= 0 else tree.features[0] for feature in tree.features]
        )
        cuts.append(tree.cuts)
        leaves.append(values.float())
        losses.append(loss)
    require(bool(leaves), "no feature separates the classes better than chance")
    index, cut = (torch.tensor(rows, device=samples.device) for rows in (features, cuts))
    thresholds = torch.where(cut < 0, -math.inf, table.low[index] + (cut + 0.5) * table.step[index])
    return Forest(index, thresholds.float(), torch.stack(leaves)), losses
