"""Pairing labelled frames with results. A frame that nobody searched is left out, not missed."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ...boxes import Detections
from ...errors import InputError
from ..frame_rows import regular_step
from ..frames import Frame
from ..labels import Clip, Dataset, Labels, Unlisted
from ..names import NameIndex
from ..sources import Source
from ..text import Notes, listing
from .model import Results
from .run import Entry, result_entries

# A detector does not by chance find people on every nth frame alone, in this many frames.
_FRAMES_THAT_SHOW_A_STRIDE = 4
_LONG_SILENCE = 0.25  # Of the frames: with no rows for this long at either end, say so.
_SHORTEST_SILENCE = 5  # Frames. Any detector may lose everyone for fewer.
_NEIGHBOURING = 5  # Frames apart, within which people do not all come or go at once.


def _breaks_off(results: Results, clip: Clip, searched: NDArray) -> bool:
    """Whether several boxes at once give way to silence, over much of a video that goes on showing people."""
    listed, boxes = np.unique(results.numbers, return_counts=True)
    if len(searched) < 2 or np.median(np.diff(searched)) > _NEIGHBOURING:
        return False
    if not (boxes > 1).any():
        return False
    peopled = np.array([bool(clip.labels[frame].boxes.shape[0]) for frame in searched.tolist()])
    silent = searched[peopled & ~np.isin(searched, listed)]
    lengths = np.bincount(listed.searchsorted(silent), minlength=len(listed) + 1)
    several = np.pad(boxes > 1, 1, constant_values=True)
    is_sudden = several[:-1] & several[1:] & (lengths >= _SHORTEST_SILENCE)
    return bool(lengths[is_sudden].sum() > _LONG_SILENCE * len(searched))


def _searched_by_rows(
    results: Results, entry: Entry, clip: Clip, unlisted: Unlisted | None, notes: Notes
) -> NDArray:
    """Which labelled frames a table's search covered, where no run recorded that."""
    labelled = np.array(list(clip.labels), np.int64)
    listed = np.unique(results.numbers)
    if unlisted == "empty" or (unlisted and not len(listed)):
        return labelled
    if unlisted == "skip":
        return np.arange(listed[0], listed[-1] + 1, regular_step(listed) or 1)
    step = regular_step(listed) if len(listed) >= _FRAMES_THAT_SHOW_A_STRIDE else None
    searched = labelled[(labelled - listed[0]) % step == 0] if step else labelled
    stated = entry.outcome.get("frames")
    if isinstance(stated, int) and len(listed) <= stated < len(searched):
        if stated > len(listed):
            raise InputError(
                f"{entry}: its run searched {stated:,} frames, and {len(labelled):,} are labelled, "
                "but it did not record which; run it again, or with --format jsonl"
            )
        return listed
    if len(listed) and not stated:
        if _breaks_off(results, clip, searched):
            raise InputError(
                f"{entry}: its rows break off, and cover {len(listed):,} of {len(labelled):,} "
                "labelled frames. Pass --unlisted-results skip if the search left out the rest, or "
                "--unlisted-results empty if it found nobody there"
            )
        outside = ((searched < listed[0]) | (searched > listed[-1])).sum()
        if outside > max(_LONG_SILENCE * len(searched), 1):
            notes.add(
                f"{entry}: has rows for frames {listed[0] + 1:,} to {listed[-1] + 1:,} only; "
                f"the other {outside:,} labelled frames count as searched, with nobody found"
            )
    return searched


class _Finder:
    """Finds each clip's results, and lets no two clips have the same ones."""

    def __init__(
        self, dataset: Dataset, place: Path, notes: Notes, unlisted: Unlisted | None
    ) -> None:
        self._unlisted = unlisted
        self._dataset = dataset
        self._place = place
        self._notes = notes
        self._entries = list(result_entries(place, dataset))
        self._index = NameIndex((entry.name, entry) for entry in self._entries)
        self._owners: dict[Entry, str] = {}

    def _read(self, entry: Entry, name: str) -> Results:
        if (other := self._owners.setdefault(entry, name)) != name:
            raise InputError(f"{entry}: could be the results of {other} or of {name}")
        return entry.read(self._dataset, self._notes)

    def _entry(self, clip: Clip) -> Entry | None:
        source = clip.source
        if self._place.is_file() and len(self._entries) == len(self._dataset.clips) == 1:
            return self._entries[0]
        paths = filter(None, (source.path, source.video))
        names = [*(path.absolute().as_posix() for path in paths), source.name]
        names += [f"{source.name}/{source.video.name}"] if source.video else []
        entry = next(filter(None, map(self._index.find, names)), None)
        return entry or (None if source.is_still else self._index.find_prefixed(source.name))

    def _of_separate_frames(self, clip: Clip) -> Results | None:
        """A sequence's frames may have been searched as separate images."""
        stills = {
            number: self._read(entry, str(path))
            for number, path in clip.source.stills.items()
            if number in clip.labels and (entry := self._index.find("/".join(path.parts[-3:])))
        }
        if not stills:
            return None
        joined = Results.of_frames({number: still[0] for number, still in stills.items()})
        return replace(joined, ids=None, threshold=next(iter(stills.values())).threshold)

    def results_of(self, clip: Clip) -> Results:
        """With the frames that were searched."""
        entry = self._entry(clip)
        if entry is None:
            if results := self._of_separate_frames(clip):
                return results
            raise InputError(f"{self._place}: no results for {clip.source.name}")
        results = self._read(entry, clip.source.name)
        if clip.source.is_still and results.numbers.any():
            raise InputError(f"{entry}: has several frames, but {clip.source.name} is one image")
        if results.searched is not None:
            return results
        searched = _searched_by_rows(results, entry, clip, self._unlisted, self._notes)
        return replace(results, searched=searched)


def find_results(
    dataset: Dataset, place: Path, notes: Notes, unlisted: Unlisted | None = None
) -> list[Results]:
    """Each clip's results, from a folder of them or from one file.

    `unlisted` says what frames with no rows are, in a table whose run left no record.
    """
    return list(map(_Finder(dataset, place, notes, unlisted).results_of, dataset.clips))


def searched_part(dataset: Dataset, runs: Sequence[Sequence[Results]], notes: Notes) -> Dataset:
    """The same clips, with only the labelled frames that every run searched."""
    clips = []
    for clip, *results in zip(dataset.clips, *runs, strict=True):
        frames = np.array(list(clip.labels), np.int64)
        for searched in (run.searched for run in results if run.searched is not None):
            frames = frames[np.isin(frames, searched)]
        if len(clip.labels) and not len(frames):
            raise InputError(f"{clip.source.name}: none of its labelled frames was searched")
        clips.append(clip.only(frames.tolist()) if len(frames) < len(clip.labels) else clip)
    fewer = [
        f"{len(part.labels):,} of {len(clip.labels):,} in {clip.source.name}"
        for clip, part in zip(dataset.clips, clips, strict=True)
        if part is not clip
    ]
    if fewer:
        notes.add(f"only the labelled frames that were searched are scored: {listing(fewer)}")
    return replace(dataset, clips=clips)


def _pixel_aspect(source: Source, results: Results) -> float:
    """As the run recorded it, or else as the video says if that is there."""
    if results.pixel_aspect or source.is_still or source.stills:
        return results.pixel_aspect or 1.0
    first = next(source.read(range(1)), None)
    return first.aspect if isinstance(first, Frame) else 1.0


def paired(dataset: Dataset, run: Sequence[Results]) -> Iterator[tuple[Labels, Detections]]:
    """Each labelled frame's truth and detections, given each clip's results."""
    for clip, results in zip(dataset.clips, run, strict=True):
        aspect = _pixel_aspect(clip.source, results)
        for number, labels in clip.labels.items():
            yield labels.in_pixels_of(aspect), results[number]


def pair_results(dataset: Dataset, place: Path) -> Iterator[tuple[Labels, Detections]]:
    """The truth and the detections of each frame that was both labelled and searched."""
    notes = Notes()
    run = find_results(dataset, place, notes)
    return paired(searched_part(dataset, [run], notes), run)
