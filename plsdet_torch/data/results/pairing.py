"""Pairing labelled frames with the detections in a folder of result files."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ...boxes import Detections
from ...errors import InputError
from ..folders import descendants
from ..labels import Clip, Dataset, Labels
from ..names import NameIndex
from .coco import COCO_FILE
from .reading import Results, read_coco_results, read_results

SUMMARY = "summary"  # A run's summary lies among its results.


@dataclass(frozen=True)
class _Entry:
    path: Path
    loaded: Results | None = None

    def __str__(self) -> str:
        return str(self.path)

    def read(self) -> Results:
        return self.loaded or read_results(self.path)


def _entries(place: Path, dataset: Dataset) -> Iterator[tuple[str, _Entry]]:
    paths = (
        [place]
        if place.is_file()
        else list(descendants(place, {".jsonl", ".txt", ".csv", ".json"}))
    )
    joined = [
        path
        for path in paths
        if path.suffix.lower() == ".json" and not path.name.startswith(SUMMARY)
    ]
    tables = [path for path in paths if path.suffix.lower() != ".json"]
    ids = {clip.image_id: clip.source.name for clip in dataset.clips if clip.image_id is not None}
    for path in (path for path in joined if path.name == COCO_FILE or not tables):
        yield from (
            (name, _Entry(path, found)) for name, found in read_coco_results(path, ids).items()
        )
    for path in tables:
        if place.is_file() and len(dataset.clips) == 1:
            yield dataset.clips[0].source.name, _Entry(path)
        else:  # MOTChallenge keeps a sequence's detections in det/det.txt.
            name = path.absolute().relative_to(place.absolute().parent).with_suffix("").as_posix()
            yield name.removesuffix("/det/det"), _Entry(path)


def _results_of(clip: Clip, index: NameIndex[_Entry], place: Path) -> Results:
    source = clip.source
    for name in [source.name, *([f"{source.name}/{source.video.name}"] if source.video else [])]:
        if entry := index.find(name):
            return entry.read()
    # A sequence's frames may have been detected as separate images.
    frames = {
        number: entry.read().frames.get(0, Detections.empty())
        for number, path in source.stills.items()
        if (entry := index.find("/".join(path.parts[-3:])))
    }
    if not frames:
        raise InputError(f"{place}: no results for {source.name}")
    return Results(frames, True)


def pair_results(dataset: Dataset, place: Path) -> Iterator[tuple[Labels, Detections]]:
    """Each labelled frame's truth and detections, from a folder of results or from one file."""
    if not place.exists():
        raise InputError(f"{place}: no such file or folder")
    index = NameIndex(_entries(place, dataset))
    for clip in dataset.clips:
        results = _results_of(clip, index, place)
        for number, labels in clip.labels.items():
            if results.lists_every_frame and number not in results.frames:
                raise InputError(
                    f"{place}: no result for the labelled frame {number} of {clip.source.name}"
                )
            yield labels, results.frames.get(number, Detections.empty())
