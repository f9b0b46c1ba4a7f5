"""A video's scene with its paths, lines and zones, on axes from which coordinates can be read."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from ..data.drawing import id_colour
from ..data.frames import Frame
from ..data.printing import printable
from ..data.results import Results
from ..data.sources import Source
from ..errors import InputError
from ..pixels import as_image
from .counts import Counts, Plan, crossing_figures, visit_figures
from .paths import Paths
from .places import Line, Zone

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_INCHES = 10
_LARGEST_SCENE = 1600, 1600  # More pixels than the figure has would only cost time.
_MOST_POINTS = 50_000  # Of all the paths together.
_OPAQUE_PATHS = 30  # More than these are drawn fainter, so that the scene shows through.
_ARROW = 45  # Points.
_LINE_COLOUR = "yellow"
_ZONE_COLOUR = "cyan"


def _scene(results: Results) -> Frame | None:
    """The source's first frame, if that is still there and of the same size."""
    path = results.source
    with suppress(InputError, OSError):
        if path is not None:
            source = Source.of_folder(path, "") if path.is_dir() else Source(path, "")
            frame = next(source.frames(), None)
            if frame and results.size in (None, frame.size):
                return frame
    return None


def _draw_scene(axes: Axes, results: Results) -> None:
    from matplotlib.patches import Rectangle

    axes.set_aspect(1)
    if frame := _scene(results):
        image = as_image(frame.pixels)
        extent = 0, image.width, image.height, 0
        image.thumbnail(_LARGEST_SCENE)
        axes.imshow(image, extent=extent, aspect=1 / frame.aspect)
    else:
        size = results.size or results.boxes[:, 2:].max(0, initial=1)
        axes.add_patch(Rectangle((0, 0), *size, color="0.25", zorder=0))
        axes.invert_yaxis()


def _draw_paths(axes: Axes, paths: Paths) -> None:
    from matplotlib.collections import LineCollection

    stride = len(paths.ids) // _MOST_POINTS + 1
    tracks = np.split(paths.feet, np.flatnonzero(paths.is_arrival))[1:]
    lines = [np.concatenate([track[::stride], track[-1:]]) for track in tracks]
    colours = [np.divide(id_colour(person), 255) for person in paths.ids[paths.is_arrival].tolist()]
    if lines:
        opacity = min(max(_OPAQUE_PATHS / len(lines), 0.1), 0.9)
        axes.add_collection(LineCollection(lines, colors=colours, linewidths=1.2, alpha=opacity))


def _label(
    axes: Axes, text: str, point: NDArray, colour: str, offset: NDArray | None = None
) -> None:
    """Text at a point, or else `offset` points from it, with an arrow that leads to the text."""
    arrow = {"arrowstyle": "<|-", "color": colour, "linewidth": 2}
    axes.annotate(
        text,
        tuple(point),
        (0, 0) if offset is None else tuple(offset),
        textcoords="offset points",
        arrowprops=None if offset is None else arrow,
        bbox={"facecolor": "black", "alpha": 0.7, "linewidth": 0},
        color=colour,
        ha="center",
        va="center",
        parse_math=False,
    )


def _draw_line(axes: Axes, name: str, line: Line, figures: dict[str, int]) -> None:
    axes.plot(*line.points.T, "o-", color=_LINE_COLOUR, linewidth=2, clip_on=False, zorder=3)
    start, end = line.points
    _label(axes, printable(name), start + (end - start) / 5, _LINE_COLOUR)
    inward = _ARROW * line.inward * (1, -1)  # Offsets count upwards.
    for direction, offset in ("in", inward), ("out", -inward):
        _label(axes, f"{direction} {figures[direction]}", (start + end) / 2, _LINE_COLOUR, offset)


def _draw_zone(axes: Axes, name: str, zone: Zone, figures: dict[str, float]) -> None:
    axes.fill(*zone.points.T, facecolor=(_ZONE_COLOUR, 0.15), edgecolor=_ZONE_COLOUR, linewidth=2)
    dwell = f", mean {figures['mean_dwell']:.1f} s" if figures["visits"] else ""
    place = (zone.points.mean(0) + 2 * zone.points[0]) / 3  # Lines tend to run through the middle.
    _label(axes, f"{printable(name)}\nvisits {figures['visits']}{dwell}", place, _ZONE_COLOUR)


def save_picture(path: Path, results: Results, paths: Paths, plan: Plan, counts: Counts) -> None:
    """The axes widen to show a line or zone that lies outside the scene."""
    from matplotlib.figure import Figure  # Slow to import.

    figure = Figure((_INCHES, _INCHES))
    axes = figure.add_axes((0.06, 0.06, 0.92, 0.92), facecolor="0.6")
    _draw_scene(axes, results)
    _draw_paths(axes, paths)
    for name, zone in plan.zones.items():
        _draw_zone(axes, name, zone, visit_figures([counts.visits[name]]))
    for name, line in plan.lines.items():
        _draw_line(axes, name, line, crossing_figures([counts.crossings[name]]))
    axes.margins(0)
    axes.minorticks_on()
    figure.savefig(path, bbox_inches="tight", pil_kwargs={"compress_level": 1})
