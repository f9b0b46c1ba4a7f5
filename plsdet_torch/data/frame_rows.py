"""Tables with a row for each box: what their columns mean, and the limits on what they hold."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ..errors import InputError
from .frames import MAX_FRAMES
from .tables import Table, first_row
from .text import listing, malformed

ORIGIN = 1  # MOTChallenge and Caltech count frames and pixels from 1.
MAX_BOXES = 10_000  # In a frame. The densest public crowds have a few thousand people.
MAX_COORDINATE = 100_000  # Pixels; 8K is under 8,000 wide.
# Our own CSV, which counts from 0 as the JSON Lines do.
CSV_COLUMNS = "frame", "time", "id", "left", "top", "right", "bottom", "score"
MOT_COLUMNS = "frame", "id", "left", "top", "width", "height", "score"
_PERSON_SHAPE = 1.8, 4.5  # Most people are between these multiples of their width tall.
OVERHANG = 1.5  # Shares of an image stay under this, and some of a table's pixels do not.

# What headers call each field, the surest name first: MOT's own has `x` for a place in the world.
FIELDS = {
    field: names.split()
    for field, names in {
        "frame": "frame frameid frameno framenr framenum framenumber frameidx frameindex frames",
        "id": "trackid trackerid personid objectid objid targetid identity track id",
        "left": "bbleft bboxleft left xmin minx xtl x0 x1 bboxx bbx x",
        "top": "bbtop bboxtop top ymin miny ytl y0 y1 bboxy bby y",
        "right": "bbright bboxright right xmax maxx xbr x2 x1",
        "bottom": "bbbottom bboxbottom bottom ymax maxy ybr y2 y1",
        "centre_x": "centrex centerx xcentre xcenter cx xc",
        "centre_y": "centrey centery ycentre ycenter cy yc",
        "width": "bbwidth bboxwidth boxwidth bboxw bbw w width",
        "height": "bbheight bboxheight boxheight bboxh bbh h height",
        "score": "score confidence conf confidencescore probability prob",
        "scored": "scored notignored consider considered flag mark active valid",
        "ignore": "ignore ignored difficult iscrowd",
        "class": "classname class classid cls label category categoryid type name",
        "visibility": "visibility visibilityratio visratio vis",
        "time": "time seconds",
        "image": "image imagename filename file",
        "video": "video source sequence",
    }.items()
}


def check_boxes(boxes: NDArray, most_in_a_frame: int) -> None:
    """Refuse `xyxy` boxes that no picture has, with a `ValueError` for `malformed` to report."""
    if most_in_a_frame > MAX_BOXES:
        raise ValueError(
            f"{most_in_a_frame:,} boxes in one frame are past the limit of {MAX_BOXES:,}"
        )
    if not np.isfinite(boxes).all():
        raise ValueError("a box has a value that is not a finite number")
    if (reach := np.abs(boxes).max(initial=0)) > MAX_COORDINATE:
        raise ValueError(f"a box reaches {reach:g} px, past the limit of {MAX_COORDINATE:,}")
    if (boxes[:, 2:] < boxes[:, :2]).any():
        raise ValueError("a box has a negative width or height")


def corners(table: Table, columns: Mapping[str, int]) -> NDArray:
    """`(N, 4)` `xyxy`, from corners, from a corner and a size, or from a centre and a size."""

    def extent(start: str, end: str, centre: str, size: str) -> tuple[NDArray, NDArray]:
        if start in columns and columns.get(end, columns[start]) != columns[start]:
            return table.numbers(columns[start]), table.numbers(columns[end])
        if size not in columns or not {start, centre} & set(columns):
            raise InputError(f"{table.path}: the header needs {start}, and {end} or {size}")
        length = table.numbers(columns[size])
        if centre in columns and columns.get(start, np.inf) > columns[centre]:
            low = table.numbers(columns[centre]) - length / 2
        else:
            low = table.numbers(columns[start])
        return low, low + length

    left, right = extent("left", "right", "centre_x", "width")
    top, bottom = extent("top", "bottom", "centre_y", "height")
    return np.stack([left, top, right, bottom], 1)


def _share_upright(sizes: NDArray) -> float:
    widths, heights = sizes.T
    return float(
        ((heights > _PERSON_SHAPE[0] * widths) & (heights < _PERSON_SHAPE[1] * widths)).mean()
    )


def _sizes_are_corners(boxes: NDArray) -> bool:
    """Whether boxes are people only if what was taken for their sizes is their far corners."""
    sizes = boxes[:, 2:] - boxes[:, :2]
    otherwise = sizes - boxes[:, :2]
    if not len(boxes) or (otherwise <= 0).any():
        return False
    return _share_upright(otherwise) > _share_upright(sizes) + 0.5


def rows_by_frame(frames: NDArray) -> dict[int, NDArray]:
    """The rows of each frame, the frames in order."""
    order = np.argsort(frames, kind="stable")
    numbers, starts = np.unique(frames[order], return_index=True)
    return dict(zip(numbers.tolist(), np.split(order, starts[1:]), strict=False))


def usable_ids(frames: NDArray, ids: NDArray) -> NDArray | None:
    """As int64, if every box has one and no frame has one twice. Detectors write -1 for none."""
    order = np.lexsort((ids, frames))
    repeated = (np.diff(frames[order]) == 0) & (np.diff(ids[order]) == 0)
    if repeated.any() or not ((ids >= 0) & (ids < 2**53) & (ids % 1 == 0)).all():
        return None
    return ids.astype(np.int64)


def regular_step(frames: Sequence[int] | NDArray) -> int | None:
    """The step between rising frame numbers, if most are that far apart and the rest a multiple."""
    gaps = np.diff(frames)
    step = int(np.gcd.reduce(gaps)) if len(gaps) else 0
    return step if 2 * (gaps == step).sum() > len(gaps) else None


class BoxTable:
    """A table's boxes and their frames, both counted from 0, and its other fields by name.

    Args:
        path: The file.
        layout: Gives the fields of a table that has no header, in order.
        key: The field that says where each box belongs: `frame`, or else `image`.
        pixel_origin: What the table's first pixel is called.
    """

    def __init__(
        self,
        path: Path,
        layout: Callable[[Table], Sequence[str]],
        key: str = "frame",
        pixel_origin: int = ORIGIN,
    ) -> None:
        self.table = Table(path)
        header = self.table.header(FIELDS)
        self.columns = header or self._by_position(layout(self.table))
        is_ours = header is not None and set(CSV_COLUMNS) - {"id", "score"} <= set(header)
        self.boxes = corners(self.table, self.columns) - (0 if is_ours else pixel_origin)
        if header is None and _sizes_are_corners(self.boxes):
            raise InputError(
                f"{path}: its widths and heights seem to be corners; put a header above the rows "
                "that names the columns, with x1,y1,x2,y2 or x,y,w,h"
            )
        if key not in self.columns:
            raise InputError(f"{path}: the header names no {key} column")
        if key == "frame":
            self.frames = self._frames(is_ours, header is not None)
        else:  # Each image is numbered by its place in `images`.
            self.images, self.frames = np.unique(
                self.table.texts(self.columns[key]), return_inverse=True
            )
        videos = set(self.table.texts(self.columns["video"])) if "video" in self.columns else ()
        if len(videos) > 1:
            raise InputError(f"{path}: holds several videos ({listing(sorted(videos))}); split it")
        with malformed(path, "boxes"):
            check_boxes(self.boxes, int(np.bincount(self.frames).max(initial=0)))
            if len(self.boxes) and self.boxes.max() < OVERHANG:
                raise ValueError("they are shares of the image, and must be in pixels")

    def _by_position(self, fields: Sequence[str]) -> dict[str, int]:
        needed = fields.index("height") + 1
        if len(self.table) and self.table.width() < needed:
            raise self.table.fault(0, f"{self.table.width()} columns, but {needed} are needed")
        present = fields[: self.table.width()] if len(self.table) else fields
        return {field: column for column, field in enumerate(present)}

    def _frames(self, is_ours: bool, has_header: bool) -> NDArray:
        frames = self.table.numbers(self.columns["frame"])
        first = 0 if is_ours or (has_header and (frames == 0).any()) else ORIGIN
        if (
            row := first_row((frames < first) | (frames > MAX_FRAMES) | (frames % 1 != 0))
        ) is not None:
            raise self.table.fault(
                row, f"{frames[row]:g} is not a frame from {first} to {MAX_FRAMES:,}"
            )
        return frames.astype(np.int64) - first

    def numbers(self, field: str) -> NDArray | None:
        """A field's values; None if the table lacks the column, or leaves all of it empty."""
        column = self.columns.get(field)
        if column is None or (
            len(self.table)
            and not self.table.has_numbers(column)
            and not any(self.table.texts(column))
        ):
            return None
        return self.table.numbers(column)

    def classes(self) -> Sequence[int | str] | None:
        """Each row's class, by number or by name."""
        column = self.columns.get("class")
        if column is not None and self.table.has_numbers(column):
            return [int(number) for number in self.table.numbers(column)]
        names = [] if column is None else self.table.texts(column)
        return names if any(names) else None
