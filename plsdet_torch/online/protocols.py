"""What a gated cascade needs of a frame, and of its stages."""

from typing import Protocol, runtime_checkable

from torch import Tensor


class Scene(Protocol):
    """One frame's windows, which are known by their numbers `(N,)`."""

    windows: Tensor  # All of the numbers, in order.

    def boxes(self, windows: Tensor) -> Tensor:
        """`(N, 4)` person boxes in the source image."""

    def near(self, boxes: Tensor, valid: Tensor) -> Tensor:
        """Which of all windows are within a step, in place and size, of a `valid` one of the boxes."""

    def crops(self, windows: Tensor) -> Tensor:
        """`(N, 3, h, w)` uint8 RGB: the windows' pixels."""

    def cheap_features(self, windows: Tensor) -> Tensor:
        """`(N, F1)`: what the first gate sees."""

    def cheap_responses(self, coefficients: Tensor) -> Tensor:
        """Every window's cheap features times `(F1,)` coefficients."""

    def features(self, windows: Tensor) -> Tensor:
        """`(N, F2)`: what later gates and the location regression see."""


class Stage(Protocol):
    """A classifier of windows. Those that score below `threshold` are dropped."""

    @property
    def threshold(self) -> float:
        """The lowest score that survives."""

    @property
    def gate_threshold(self) -> float:
        """The lowest predicted score for which this stage is worth running."""

    def score(self, scene: Scene, windows: Tensor) -> Tensor:
        """`(N,)` scores; N may be zero."""


@runtime_checkable
class SharingStage(Protocol):
    """A first stage that computes F2, and so can spare the later regressions from doing that again."""

    def score_and_project(
        self, scene: Scene, windows: Tensor, coefficients: Tensor
    ) -> tuple[Tensor, Tensor]:
        """`Stage.score`, and the windows' F2 times `(F2, C)` coefficients."""
