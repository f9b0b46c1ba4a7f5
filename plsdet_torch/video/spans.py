"""What the work on pixels hands to the linker: plain arrays, which can be stored."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

SURE = 1.0  # Evidence from which a box is taken for a person: a probability of 0.73.


class Seen(NamedTuple):
    """The boxes of one frame, best first."""

    boxes: NDArray  # (N, 4) float32
    evidence: NDArray  # (N,) float32: the log odds of a person
    looks: NDArray  # (N, LOOK) float32; see `appearance.describe`

    def reaching(self, least: float) -> int:
        """How many have at least this evidence."""
        return int(np.count_nonzero(self.evidence >= least))

    def best(self, least: float) -> Seen:
        """Those with at least this evidence."""
        count = self.reaching(least)
        return Seen(self.boxes[:count], self.evidence[:count], self.looks[:count])


@dataclass(frozen=True, eq=False)
class Span:
    """What was seen on the `F` frames after one key frame, up to and including the next."""

    size: NDArray  # (2,): the frames' height and width
    times: NDArray  # (F,) in seconds
    shifts: NDArray  # (F, 2): how far the scene has moved right and down since the frame before
    lapses: NDArray  # (F,): seconds lost before the frame that `times` does not show; inf at a cut
    erratic: NDArray  # (F,): whether people come and go too wildly for their paths to be drawn
    counts: NDArray  # (F,): each frame's number of boxes, or -1 if it was not looked at
    boxes: NDArray  # This and the next two are the fields of `Seen`, frame after frame.
    evidence: NDArray
    looks: NDArray

    def __len__(self) -> int:
        return len(self.times)

    def part(self, start: int, stop: int) -> Span:
        """Some of its frames."""
        first, last = (self.counts[:end].clip(0).sum() for end in (start, stop))
        of_frames = self.times, self.shifts, self.lapses, self.erratic, self.counts
        return Span(
            self.size,
            *(column[start:stop] for column in of_frames),
            *(column[first:last] for column in (self.boxes, self.evidence, self.looks)),
        )

    def arrays(self) -> dict[str, NDArray]:
        """All of it, for `numpy.savez` or safetensors."""
        return dict(vars(self))

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray]) -> Span:
        """The inverse of `arrays`."""
        return cls(
            **{name: np.require(array, None, ["C", "A", "W"]) for name, array in arrays.items()}
        )
