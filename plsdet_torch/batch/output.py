"""What a run writes, and under which names."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from ..boxes import Detections
from ..data.drawing import Writer, picture_writer, video_writer
from ..data.exports import crop_writer, yolo_writer
from ..data.folders import CROPS, DRAWN, HIDDEN
from ..data.frames import ALL_FRAMES, Frame
from ..data.live import LiveSource
from ..data.results import FORMATS, FormatName
from ..data.sources import Source
from .fingerprints import digest
from .ledger import Drafts

OUTPUT_FORMATS = [*FORMATS, "yolo"]


@dataclass(frozen=True)
class Output:
    """What a run writes.

    Args:
        folder: Where to.
        format: Of the results. `yolo` is a data set of frames and labels.
        frames: Which of each video's frames to search.
        draw: Also write each source with its boxes drawn on.
        crops: Also write a picture of each person in each frame.
        labels: A COCO file whose image ids and category `coco` results are to carry.
    """

    folder: Path
    format: FormatName | Literal["yolo"] = "jsonl"
    frames: range = ALL_FRAMES
    draw: bool = False
    crops: bool = False
    labels: Path | None = None

    @property
    def rows_format(self) -> FormatName:
        """Of each source's own result file."""
        return "jsonl" if self.format == "yolo" else self.format

    @property
    def needs_pixels(self) -> bool:
        """Whether pictures are written."""
        return self.draw or self.crops or self.format == "yolo"


def _without_suffix(source: Source) -> str:
    return source.name if source.path.is_dir() else source.name.removesuffix(source.path.suffix)


def _shortened(short: Mapping[str, str], long: Mapping[str, str]) -> dict[str, str]:
    """The short form of each name where no other has that, in any letter case; or else the long."""
    others = (long[name] for name in short if long[name] != short[name])
    uses = Counter(form.casefold() for form in (*short.values(), *others))
    return {
        name: form if uses[form.casefold()] == 1 else long[name] for name, form in short.items()
    }


class Layout:
    """The files of each source of a run."""

    def __init__(self, output: Output, sources: Sequence[Source]) -> None:
        self._output = output
        self._stems = {source.name: source.name for source in sources}
        if output.format == "caltech":  # The benchmark wants set06/V003.txt.
            short = {source.name: _without_suffix(source) for source in sources}
            self._stems = _shortened(short, self._stems)
        if output.format == "yolo":  # Not all of its readers look into subfolders.
            flat = {source.name: re.sub("[/.]", "_", _without_suffix(source)) for source in sources}
            marked = {name: f"{stem}_{digest(name)[:8]}" for name, stem in flat.items()}
            self._flat_stems = _shortened(flat, marked)

    def result(self, source: Source) -> str:
        """Its result file. The source's suffix stays, so that `x.mp4` and `x.avi` differ."""
        format = self._output.format
        hidden = f"{HIDDEN}/{format}/" if format in ("coco", "yolo") else ""
        return f"{hidden}{self._stems[source.name]}{FORMATS[self._output.rows_format].suffix}"

    def drawing(self, source: Source) -> str:
        """Its picture or video with boxes."""
        return f"{source.name}{DRAWN}{'.jpg' if source.is_still else '.mp4'}"

    def files(self, source: Source) -> set[str]:
        """The files that it must have, for an earlier run to have done all that is asked."""
        files = {self.result(source)}
        if self._output.draw:
            files.add(self.drawing(source))
        if self._output.crops:
            files.add(source.name + CROPS)
        return files

    @contextmanager
    def writer(self, source: Source, drafts: Drafts) -> Iterator[Writer]:
        """A function that writes all that is asked of one frame."""
        output = self._output
        format = FORMATS[output.rows_format]
        with ExitStack() as stack:
            buffering = 1 if isinstance(source, LiveSource) else -1  # Its rows are awaited.
            rows = drafts.place(self.result(source))
            file = stack.enter_context(rows.open("w", buffering, newline="\n"))
            file.write(format.header)
            writers: list[Writer] = []
            if output.draw and source.is_still:
                writers.append(picture_writer(drafts.place(self.drawing(source))))
            elif output.draw:
                drawing = video_writer(drafts.place(self.drawing(source)))
                writers.append(stack.enter_context(drawing))
            if output.crops:
                writers.append(crop_writer(drafts.place(source.name + CROPS)))
            if output.format == "yolo":
                stem = self._flat_stems[source.name]
                writers.append(yolo_writer(drafts.place, stem, source.is_still))

            def write(frame: Frame, found: Detections) -> None:
                file.write(format.rows(frame, found))
                for writer in writers:
                    writer(frame, found)

            yield write
