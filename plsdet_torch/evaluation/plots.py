"""Pictures of an evaluation: the miss-rate curve, and the worst mistakes."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from PIL import Image, ImageDraw
from torch import Tensor

from ..boxes import Detections, box_iou
from ..data.drawing import contact_sheet
from ..data.labels import Clip, Labels
from ..features.geometry import Window
from ..kernels.crop import crop_regions
from ..pixels import as_tensor
from .curve import Curve
from .matching import FALSE_POSITIVE, match
from .protocols import Protocol

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_WORST = 24  # Mistakes of each kind on a sheet.
_VIEW = Window(160, 96, 100, 41)
_MISS_TICKS = 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 1


def curve_figure(curves: Mapping[str, Curve]) -> "Figure":
    """Miss rate against false positives an image, on log axes, best detector first."""
    from matplotlib.figure import Figure  # Slow to import.

    figure = Figure((6.4, 4.8), layout="constrained")
    axes = figure.subplots()
    ranked = sorted(curves.items(), key=lambda item: item[1].log_average_miss_rate)
    fppi = np.logspace(-3, 1, 400)
    misses = [[max(1 - curve.recall_at(point), 0.008) for point in fppi] for _, curve in ranked]
    lines = [axes.plot(fppi, own, drawstyle="steps-post")[0] for own in misses]
    axes.set(xscale="log", yscale="log", xlabel="false positives an image", ylabel="miss rate")
    axes.set_yticks(_MISS_TICKS, [f"{tick:.0%}" for tick in _MISS_TICKS])
    axes.set(xlim=(1e-3, 10), ylim=(0.7 * np.min(misses), 1.05))
    axes.minorticks_off()
    axes.grid(alpha=0.3)
    legend = axes.legend(
        lines, [f"{curve.log_average_miss_rate:.1%}  {name}" for name, curve in ranked]
    )
    for text in legend.get_texts():
        text.set_parse_math(False)  # The names are the user's.
    return figure


def figure_pixels(figure: "Figure") -> Tensor:
    """A figure as uint8 RGB `(3, H, W)`."""
    from matplotlib.backends.backend_agg import FigureCanvasAgg

    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return as_tensor(np.asarray(canvas.buffer_rgba())[..., :3])


class _Mistake(NamedTuple):
    badness: float
    clip: Clip
    frame: int
    box: Tensor
    caption: str


def _mistakes(
    clips: Sequence[Clip], frames: Iterable[tuple[Labels, Detections]], protocol: Protocol
) -> tuple[list[_Mistake], list[_Mistake]]:
    """The best-scored false positives, and the worst-scored people, the tallest first among equals."""
    wrong, missed = [], []
    places = ((clip, number) for clip in clips for number in clip.labels)
    for (clip, number), (labels, detections) in zip(places, frames, strict=True):
        truth, found = protocol.truth(labels), protocol.detections(detections)
        false = found[
            torch.from_numpy(match(found.boxes, truth, protocol.overlap) == FALSE_POSITIVE)
        ]
        for box, score in zip(false.boxes[:_WORST], false.scores.tolist(), strict=False):
            wrong.append(_Mistake(score, clip, number, box, f"false {score:.3g}"))
        for box in truth.boxes[~truth.ignore]:
            scores = found.scores[box_iou(box[None], found.boxes)[0] >= protocol.overlap].tolist()
            badness, caption = (
                (-scores[0], f"weak {scores[0]:.3g}")
                if scores
                else (1e9 + float(box[3] - box[1]), "missed")
            )
            missed.append(_Mistake(badness, clip, number, box, caption))
    worst = [
        sorted(kind, key=lambda mistake: -mistake.badness)[:_WORST] for kind in (wrong, missed)
    ]
    return worst[0], worst[1]


def _tile(pixels: Tensor, mistake: _Mistake, colour: str) -> Tensor:
    region = _VIEW.around(mistake.box.float())[None, None]
    crop = crop_regions(pixels[None], region, (_VIEW.height, _VIEW.width))[0, 0]
    image, (above, beside) = Image.fromarray(crop.permute(1, 2, 0).numpy()), _VIEW.context
    pen = ImageDraw.Draw(image)
    pen.rectangle((beside, above, image.width - beside, image.height - above), outline=colour)
    place = (
        mistake.clip.source.path.stem[-15:]
        if mistake.clip.source.is_still
        else f"frame {mistake.frame}"
    )
    pen.text(
        (2, 1),
        f"{mistake.caption}\n{place}",
        "white",
        spacing=0,
        stroke_width=1,
        stroke_fill="black",
    )
    return as_tensor(image)


def mistake_sheet(
    clips: Sequence[Clip], frames: Iterable[tuple[Labels, Detections]], protocol: Protocol
) -> Tensor:
    """uint8 RGB: the worst false positives in red, then the worst misses in yellow.

    `frames` holds a pair for each of the clips' labelled frames, in order.
    """
    wrong, missed = _mistakes(clips, frames, protocol)
    shown = [(mistake, "red") for mistake in wrong] + [(mistake, "yellow") for mistake in missed]
    shown = [(mistake, colour) for mistake, colour in shown if mistake.box[3] > mistake.box[1]]
    tiles: dict[int, Tensor] = {}
    for clip in {mistake.clip: None for mistake, _ in shown}:
        for frame, _ in clip.only(
            mistake.frame for mistake, _ in shown if mistake.clip is clip
        ).frames():
            for slot, (mistake, colour) in enumerate(shown):
                if mistake.clip is clip and mistake.frame == frame.number:
                    tiles[slot] = _tile(frame.pixels, mistake, colour)
    return contact_sheet(torch.stack([tiles[slot] for slot in sorted(tiles)]), _WORST // 2)
