"""Plots of curves: miss rate against false positives, and precision against recall."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from torch import Tensor

from ..pixels import as_tensor
from .curve import Curve

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MISS_TICKS = 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 1
_LEAST_SHOWN = 0.008  # A miss rate of 0 has no place on a log axis.
_POINTS = 400


def _new_figure() -> tuple[Figure, Axes]:
    from matplotlib.figure import Figure  # Slow to import.

    figure = Figure((6.4, 4.8), layout="constrained")
    axes = figure.subplots()
    axes.grid(alpha=0.3)
    return figure, axes


def _add_legend(axes: Axes, lines: Sequence[Any], names: Sequence[str]) -> None:
    legend = axes.legend(lines, [name.encode(errors="replace").decode() for name in names])
    for text in legend.get_texts():
        text.set_parse_math(False)  # The names are the user's.


def curve_figure(curves: Mapping[str, Curve]) -> Figure:
    """Miss rate against false positives an image, on log axes, best detector first.

    Past its last detection a curve is dotted: the figures take it to stay level there.
    """
    figure, axes = _new_figure()
    ranked = sorted(curves.items(), key=lambda item: item[1].log_average_miss_rate)
    fppi = np.logspace(-3, 1, _POINTS)
    lines = []
    least = 1.0
    for _, curve in ranked:
        misses = np.array([max(1 - curve.recall_at(point), _LEAST_SHOWN) for point in fppi])
        end = int(np.searchsorted(fppi, curve.end.fppi))
        lines += axes.plot(fppi[: end + 1], misses[: end + 1], drawstyle="steps-post")
        axes.plot(fppi[end:], misses[end:], ":", color=lines[-1].get_color())
        least = min(least, misses.min())
    axes.set(xscale="log", yscale="log", xlabel="false positives an image", ylabel="miss rate")
    axes.set_yticks(_MISS_TICKS, [f"{tick:.0%}" for tick in _MISS_TICKS])
    axes.set(xlim=(1e-3, 10), ylim=(0.7 * least, 1.05))
    axes.minorticks_off()
    _add_legend(
        axes, lines, [f"{curve.log_average_miss_rate:.1%}  {name}" for name, curve in ranked]
    )
    return figure


def precision_recall_figure(curves: Mapping[str, Curve]) -> Figure:
    """The precision envelope against recall, best detector first."""
    figure, axes = _new_figure()
    ranked = sorted(curves.items(), key=lambda item: -item[1].average_precision)
    recall = np.linspace(0, 1, _POINTS + 1)
    lines = [axes.plot(recall, curve.precision_at(recall))[0] for _, curve in ranked]
    axes.set(xlabel="recall", ylabel="precision", xlim=(0, 1), ylim=(0, 1.02))
    _add_legend(
        axes, lines, [f"AP50 {curve.average_precision:.1%}  {name}" for name, curve in ranked]
    )
    return figure


def figure_pixels(figure: Figure) -> Tensor:
    """A figure as uint8 RGB `(3, H, W)`."""
    from matplotlib.backends.backend_agg import FigureCanvasAgg

    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return as_tensor(np.asarray(canvas.buffer_rgba())[..., :3])
