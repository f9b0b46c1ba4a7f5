"""Lines and zones in a picture, and who crosses or visits them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..data.frame_rows import MAX_COORDINATE
from ..errors import require
from .paths import Paths

Point = tuple[float, float]


class Crossings(NamedTuple):
    """When a line was crossed, and whether inwards."""

    frames: NDArray  # Places in the paths' clock.
    inward: NDArray


class Visits(NamedTuple):
    """When each visit to a zone began, whose it was, and its seconds."""

    frames: NDArray  # Places in the paths' clock.
    ids: NDArray
    dwell: NDArray


def _check_points(points: NDArray) -> None:
    require(
        bool((np.abs(points) <= MAX_COORDINATE).all()),
        f"coordinates must be numbers within {MAX_COORDINATE:,}",
    )
    require(np.ptp(points, axis=0).max() > 1, "it must span more than a pixel, and be in pixels")


def _distances(points: NDArray, start: NDArray, end: NDArray) -> NDArray:
    """From each point to the nearest point of a segment."""
    edge = end - start
    offsets = points - start
    along = (offsets @ edge / (edge @ edge or 1)).clip(0, 1)
    return np.hypot(*(offsets - along[:, None] * edge).T)


@dataclass(frozen=True)
class Line:
    """A segment, in pixels. Drawn downwards, `in` is to the right; drawn rightwards, it is up."""

    start: Point
    end: Point

    def __post_init__(self) -> None:
        _check_points(self.points)

    @property
    def points(self) -> NDArray:
        """`(2, 2)`."""
        return np.array([self.start, self.end], float)

    @property
    def inward(self) -> NDArray:
        """The unit vector that points in."""
        across, down = np.subtract(self.end, self.start)
        return np.array([down, -across]) / np.hypot(across, down)

    def _passages(self, paths: Paths) -> NDArray:
        """`(N,)`: 1 where the step to a sighting goes in through the segment, -1 out, else 0."""
        start, end = self.points
        depth = (paths.feet - start) @ self.inward
        along = (paths.feet - start) @ (end - start) / np.square(end - start).sum()
        passages = np.diff((depth > 0).astype(int), prepend=0) * ~paths.is_arrival
        after = np.flatnonzero(passages)
        before = after - 1
        share = depth[before] / (depth[before] - depth[after])
        place = along[before] + share * (along[after] - along[before])
        passages[after[(place < 0) | (place > 1)]] = 0
        return passages

    def crossings(self, paths: Paths) -> Crossings:
        """All that a person does while on the line counts once, by its net direction."""
        is_clear = _distances(paths.feet, *self.points) > paths.radii
        passages = self._passages(paths)
        # Whoever is only ever seen on the line just stands there.
        steps = np.flatnonzero((passages != 0) & np.isin(paths.ids, paths.ids[is_clear]))
        stays = (is_clear | paths.is_arrival).cumsum()[steps - 1]
        _, firsts, members = np.unique(stays, return_index=True, return_inverse=True)
        net = np.bincount(members, passages[steps])
        return Crossings(paths.frames[steps[firsts]][net != 0], net[net != 0] > 0)


@dataclass(frozen=True)
class Zone:
    """A polygon, by its corners in pixels."""

    corners: tuple[Point, ...]

    def __post_init__(self) -> None:
        require(len(self.corners) >= 3, "a zone needs at least three corners")
        _check_points(self.points)
        require(
            np.linalg.matrix_rank(self.points - self.points[0]) == 2,
            "a zone's corners must not lie on one line",
        )
        require(not self._is_twisted(), "a zone's edges cross; give its corners in order around it")

    @property
    def points(self) -> NDArray:
        """`(K, 2)`."""
        return np.array(self.corners, float)

    @property
    def _edges(self) -> NDArray:
        """`(K, 2, 2)`: each one's start and end."""
        return np.stack([self.points, np.roll(self.points, -1, 0)], 1)

    def _is_twisted(self) -> bool:
        starts, ends = self._edges.transpose(1, 0, 2)
        normals = (ends - starts)[:, ::-1] * (1, -1)
        sides = np.einsum("ikd,id->ik", starts - starts[:, None], normals)
        parts = sides * np.roll(sides, -1, 1) < 0  # Edge i has the ends of edge k on either side.
        return bool((parts & parts.T).any())

    def visits(self, paths: Paths) -> Visits:
        """A visit lasts until the person is clear of the zone. Its dwell is the time spent inside."""
        from matplotlib.path import Path  # Slow to import.

        inside = Path(self.points).contains_points(paths.feet)
        is_clear = ~inside
        for edge in self._edges:
            distances = _distances(paths.feet[is_clear], *edge)
            is_clear[is_clear] = distances > paths.radii[is_clear]
        elapsed = np.diff(paths.times, prepend=0)
        seconds = np.where(np.roll(inside, 1) & ~paths.is_arrival, elapsed, paths.period)
        stays = (is_clear | paths.is_arrival).cumsum()[inside]
        _, firsts, members = np.unique(stays, return_index=True, return_inverse=True)
        entries = np.flatnonzero(inside)[firsts]
        dwell = np.bincount(members, seconds[inside])
        return Visits(paths.frames[entries], paths.ids[entries], dwell)
