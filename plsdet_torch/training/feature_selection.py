"""Feature selection, as a step of the boosted recipe."""

from dataclasses import dataclass
from typing import Literal

from torch import Tensor

from ..errors import require
from ..kernels.channels import CHANNELS
from ..learn.sparse import ITERATIONS, SparseComponents, Sparsity, dwspls, spca, spls
from ..settings import require_within


@dataclass(frozen=True)
class FeatureSelection:
    """Which features the trees may use. It is redone in each round, on that round's samples.

    Args:
        method: The trees choose among the features that this method's components use.
        components: Latent vectors.
        sparsity: Share of the features that each component uses.
        weigh_trees: Scale each tree by the importance of its features.
        opening_trees: So many of the first trees use only the most important channels. Detection
            on a CPU computes the others only around the windows that those trees leave.
        opening_channels: How many of the ten channels that is.
        iterations: The most iterations for each component of spca and dwspls.
    """

    method: Literal["none", "spca", "spls", "dwspls"] = "none"
    components: int = 4
    sparsity: float = 0.25
    weigh_trees: bool = True
    opening_trees: int = 0
    opening_channels: int = 5
    iterations: int = ITERATIONS

    def __post_init__(self) -> None:
        require_within(self, components=(1, 1000), iterations=(1, 100_000))
        require_within(self, opening_trees=(0, 100_000), opening_channels=(1, CHANNELS))
        require(0 < self.sparsity <= 1, "sparsity must be above 0 and at most 1")

    def fit(self, samples: Tensor, positive: Tensor) -> SparseComponents | None:
        """The sparse components of `(N, F)` samples; None if there is to be no selection."""
        sparsity = Sparsity(level=self.sparsity)
        match self.method:
            case "spca":
                return spca(samples, self.components, sparsity, self.iterations)
            case "spls":
                return spls(samples, positive, self.components, sparsity)
            case "dwspls":
                return dwspls(samples, positive, self.components, sparsity, self.iterations)
        return None

    def first_trees(self, chosen: SparseComponents) -> Tensor:
        """`(F,)`: the first tree that may use each feature, these being in order of channel."""
        importance = chosen.importance().reshape(CHANNELS, -1)
        ranks = importance.sum(1).argsort(descending=True).argsort()
        waits = (ranks >= self.opening_channels) * self.opening_trees
        return waits.repeat_interleave(importance.shape[1])
