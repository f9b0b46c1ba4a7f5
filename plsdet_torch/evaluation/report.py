"""Several detectors' figures on one data set, and the files and logs made of them."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import count, islice
from pathlib import Path
from typing import Any

from torch import Tensor

from ..boxes import Detections
from ..data.labels import Dataset, Labels
from ..data.text import Notes
from ..errors import InputError
from ..files import replacing
from ..logger import Logger
from ..pixels import as_image
from .curve import REFERENCE_FPPI, Curve
from .identity import IdentityScores, evaluate_identity, has_trackeval, have_ids
from .mistakes import mistake_sheet
from .plots import curve_figure, figure_pixels, precision_recall_figure
from .protocols import Protocol
from .scoring import evaluate

QUOTED_FPPI = 0.01, 0.1, 1.0, 1.5


@dataclass(frozen=True, eq=False)
class Report:
    """How one detector fares. `frames` has a pair for each of the data set's labelled frames.

    `threshold` is that at which its results are known to have been cut, and -inf if they were not.
    """

    dataset: Dataset
    protocol: Protocol
    frames: list[tuple[Labels, Detections]]
    notes: Notes
    threshold: float | None = None

    @cached_property
    def curve(self) -> Curve:
        """Over all frames."""
        return evaluate(self.frames, self.protocol)

    @cached_property
    def identity(self) -> IdentityScores | None:
        """If both sides have ids."""
        if not any(found.ids is not None for _, found in self.frames):
            return None
        if not have_ids(self.frames):
            self.notes.add("no IDF1, HOTA or MOTA: some labels or results have no ids of their own")
            return None
        if not has_trackeval():
            self.notes.add("for IDF1, HOTA and MOTA, install plsdet-torch[tracking]")
            return None
        frames = iter(self.frames)
        videos = (list(islice(frames, len(clip.labels))) for clip in self.dataset.clips)
        try:
            return evaluate_identity(videos)
        except InputError as error:
            self.notes.add(f"no IDF1, HOTA or MOTA: {error}")
            return None

    @cached_property
    def mistakes(self) -> Tensor | None:
        """The picture of them, if the images are there."""
        if not all(clip.source.files[0].is_file() for clip in self.dataset.clips):
            return None
        return mistake_sheet(self.dataset.clips, self.frames, self.protocol)

    def note_early_end(self, name: str) -> None:
        """Say where the curve ends, if stored results were cut at a threshold or seem to have been."""
        end = self.curve.end
        if self.threshold is None and end.fppi < REFERENCE_FPPI[-1] and 0 < end.recall < 1:
            cause = f"has no score under {self.curve.scores[-1]:.4g}"
        elif self.threshold is not None and self.threshold > -math.inf:
            cause = f"was cut at the threshold {self.threshold:.4g}"
        else:
            return
        self.notes.add(
            f"{name} {cause}, so its curve ends at {end.fppi:.3g} false positives an image and "
            f"{end.recall:.1%} recall, and is taken to stay level from there; "
            "--threshold -inf gives a whole curve"
        )

    def figures(self) -> dict[str, Any]:
        """By their names in JSON."""
        return {
            "log_average_miss_rate": self.curve.log_average_miss_rate,
            "recall_at_fppi": {f"{fppi:g}": self.curve.recall_at(fppi) for fppi in QUOTED_FPPI},
            "ap50": self.curve.average_precision,
            "threshold": None if self.threshold == -math.inf else self.threshold,
            "final_fppi": self.curve.end.fppi,
        } | (self.identity._asdict() if self.identity else {})


def save_pictures(reports: Mapping[str, Report], folder: Path) -> None:
    """Both curves of all the detectors, and the first one's mistakes. Earlier pictures are kept."""
    curves = {name: report.curve for name, report in reports.items()}
    for name, plot in (
        ("curve.png", curve_figure),
        ("precision-recall.png", precision_recall_figure),
    ):
        with replacing(folder / name, keep=True) as draft:
            plot(curves).savefig(draft, dpi=150)
    if (sheet := next(iter(reports.values())).mistakes) is not None:
        with replacing(folder / "mistakes.png", keep=True) as draft:
            as_image(sheet).save(draft)


def _new_run(folder: Path, name: str) -> Path:
    """A folder of its own, since TensorBoard draws all of one folder's logs as one line."""
    stem = re.sub(r"[^\w-]+", "_", name.removesuffix(".safetensors")).strip("_")[-100:] or "results"
    runs = (folder / (f"{stem}-{number}" if number > 1 else stem) for number in count(1))
    return next(run for run in runs if not run.exists())


def log_reports(reports: Mapping[str, Report], folder: Path, settings: Mapping[str, Any]) -> None:
    """A TensorBoard run for each detector, with `settings` among its hyperparameters."""
    curves = {name: report.curve for name, report in reports.items()}
    pictures = {
        "miss_rate": figure_pixels(curve_figure(curves)),
        "precision_recall": figure_pixels(precision_recall_figure(curves)),
    }
    for name, report in reports.items():
        with Logger(_new_run(folder, name)) as logger:
            logger.precision_recall("evaluation/curve", report.curve.hits, report.curve.people, 0)
            for tag, pixels in (pictures | {"mistakes": report.mistakes}).items():
                if pixels is not None:
                    logger.image(f"evaluation/{tag}", pixels, 0)
            numbers = {
                key: value
                for key, value in report.figures().items()
                if isinstance(value, int | float)
            }
            logger.hyperparameters({"detector": name, **settings}, numbers)
