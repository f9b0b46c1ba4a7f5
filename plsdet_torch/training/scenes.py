"""Making photographs into scenes as a video camera gives them: small, crowded, cut off and soft."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..data.labels import Clip, Labels
from ..data.sources import Source
from ..kernels.crop import crop_regions
from ..settings import require_within
from .crowds import crowd, log_uniform
from .cutouts import cut_out
from .degradation import Degradation, Degrader
from .loading import FrameLoader, LabelledFrame, Scene, map_ahead
from .matching import share_in_view
from .split import Part, frames_with_people, spread_frames

# A scene has one of few sizes, so that detectors meet sizes that they know.
_ROWS = 96, 128, 176, 240, 320
_COLUMNS = 96, 144, 208, 304, 400
BYTES_EACH = 3 * _ROWS[-1] * _COLUMNS[-1]
_HEIGHTS = 52, 150  # To which a scene's chosen person is scaled.
_NEAR_HEIGHTS = 150, 270
_NEAR = 0.35  # The chance of the second range.
_CUT = 0.12  # The chance that the edge may cut that person.
_MARGIN = 0.25  # Of their height: the room that they have otherwise, on both sides together.
_ZOOMS = 0.55, 1.5  # Of a frame with nobody to go by. The second limits all frames.
_SHORT_SIDE = 480  # Such a frame is first brought down to this.
_MIN_HEIGHT = 36  # Smaller people are ignored.
_MIN_IN_VIEW = 0.42  # So are those of whose box the edge leaves less,
_MAX_HEADLESS = 0.12  # or cuts more from the top.
_HIDDEN = 0.28  # Of whom less is seen is not there at all.
_MAX_PEOPLE = 20  # Boxes in a scene into which more people are pasted.
_CUTOUT_FRAMES = 6000


@dataclass(frozen=True)
class SceneSettings:
    """How the frames are made into scenes, afresh for each round.

    Args:
        count: Scenes in a round. With 0 the frames are used as they are.
        peopled: The share of them that is made from frames with people.
        crowded: The chance that people from other frames are pasted into a scene.
        most_pasted: The most who are.
        degradation: How a whole scene is changed last.
    """

    count: int = 0
    peopled: float = 0.45
    crowded: float = 0.2
    most_pasted: int = 8
    degradation: Degradation = field(
        default_factory=lambda: Degradation(blur=0.15, noise=0.1, compression=0.15)
    )

    def __post_init__(self) -> None:
        require_within(self, count=(0, 1_000_000), peopled=(0.01, 1), crowded=(0, 1))
        require_within(self, most_pasted=(1, 50))


def _drawn(
    clips: Sequence[Clip], count: int, generator: torch.Generator
) -> Counter[tuple[Clip, int]]:
    """Frames, with repeats. A folder's share grows only as the root of its size, so small sets count."""
    frames = [(clip, number) for clip in clips for number in sorted(clip.labels)]
    if not frames or not count:
        return Counter()
    sizes: Counter[Path] = Counter(clip.source.path.parent for clip, _ in frames)
    people = torch.tensor([int((~clip.labels[number].ignore).sum()) for clip, number in frames])
    weights = people.clamp_min(1) / torch.tensor(
        [sizes[clip.source.path.parent] for clip, _ in frames]
    )
    weights = weights.sqrt() * torch.tensor([clip.weight for clip, _ in frames])
    picks = torch.multinomial(weights, count, replacement=True, generator=generator)
    return Counter(frames[index] for index in picks.tolist())


def _framing(
    people: NDArray, extent: NDArray, random: np.random.Generator
) -> tuple[NDArray, NDArray, NDArray]:
    """A view's columns and rows, and the corner and the span of the part of a frame that it shows."""
    if len(people):
        person = people[random.integers(len(people))]
        height = log_uniform(random, *(_NEAR_HEIGHTS if random.random() < _NEAR else _HEIGHTS))
        zoom = min(height / (person[3] - person[1]), _ZOOMS[1])
        centre = (person[:2] + person[2:]) / 2
        needed = (person[2:] - person[:2] + _MARGIN * (person[3] - person[1])) * (
            random.random() > _CUT
        )
    else:
        zoom = log_uniform(random, *_ZOOMS) * min(_SHORT_SIDE / extent.min(), 1)
        centre = random.uniform(0, extent)
        needed = np.zeros(2)
    zooms = zoom * np.array([log_uniform(random, 0.92, 1.08), 1])
    # The largest that the frame fills, unless the person needs more.
    size = np.array(
        [
            next(
                (side for side, larger in pairwise(sides) if side >= least and larger > room),
                sides[-1],
            )
            for sides, least, room in zip(
                (_COLUMNS, _ROWS), needed * zooms, extent * zooms, strict=True
            )
        ]
    )
    span = size / zooms
    corner = centre - span / 2 + random.uniform(-0.5, 0.5, 2) * (span - needed).clip(0)
    spare = extent - span
    return size, corner.clip(spare.clip(max=0), spare.clip(0)), span


def _view(labelled: LabelledFrame, random: np.random.Generator) -> tuple[Tensor, Labels]:
    """A part of a frame at another scale, mirrored or not, which shows one of its people."""
    pixels = labelled.frame.pixels
    labels = labelled.labels
    extent = np.array([pixels.shape[2], pixels.shape[1]])
    size, corner, span = _framing(labels.boxes[~labels.ignore].numpy(), extent, random)
    columns, rows = size.tolist()
    zooms = size / span
    region = torch.from_numpy(np.concatenate([corner, corner + span]))
    picture = crop_regions(pixels[None], region[None, None], (rows, columns))[0, 0] / 255
    boxes = (labels.boxes - torch.from_numpy(np.tile(corner, 2))) * torch.from_numpy(
        np.tile(zooms, 2)
    )
    if is_mirrored := random.random() < 0.5:
        picture = picture.flip(2)
        boxes[:, ::2] = columns - boxes[:, ::2].flip(1)
    outlines = (
        labels.outlines.flip(2) if is_mirrored and labels.outlines is not None else labels.outlines
    )
    moved = Labels(
        boxes, labels.ignore, labels.visibility, truncated=labels.truncated, outlines=outlines
    )
    return picture, moved.only(share_in_view(boxes, picture) > 0)


def _settled(labels: Labels, picture: Tensor) -> Labels:
    """Without those who cannot be seen, and ignoring those of whom too little is in the picture."""
    in_view = share_in_view(labels.boxes, picture)
    is_cut = (in_view < _MIN_IN_VIEW) | (labels.boxes[:, 1] < -_MAX_HEADLESS * labels.heights)
    ignore = labels.ignore | is_cut | (labels.heights < _MIN_HEIGHT)
    truncated = labels.is_truncated | (is_cut & ~labels.ignore)
    is_there = (in_view > 0) & (labels.ignore | (labels.visibility >= _HIDDEN))
    return Labels(labels.boxes, ignore, labels.visibility, truncated=truncated).only(is_there)


class SceneMaker:
    """Makes scenes of one part's frames and people alone."""

    def __init__(self, settings: SceneSettings, part: Part, loader: FrameLoader) -> None:
        self._settings = settings
        self._part = part
        self._loader = loader
        self._peopled = frames_with_people(part.clips)
        self._empty = frames_with_people(part.complete, wanted=False)
        lenders = spread_frames(self._peopled, _CUTOUT_FRAMES, torch.Generator().manual_seed(0))
        self._cutouts = cut_out(loader.frames(lenders)) if settings.crowded else []

    def _scene(self, job: tuple[LabelledFrame, int]) -> tuple[Clip, Source]:
        labelled, seed = job
        settings = self._settings
        random = np.random.default_rng(seed)
        picture, labels = _view(labelled, random)
        has_room = len(labels.boxes) < _MAX_PEOPLE
        if self._cutouts and has_room and random.random() < settings.crowded:
            count = int(random.integers(1, settings.most_pasted, endpoint=True))
            labels = crowd(picture, labels, self._cutouts, count, random)
        degrader = Degrader(
            settings.degradation, torch.Generator().manual_seed(seed), picture.device
        )
        origin = labelled.clip.source
        scene = Scene(origin.path, origin.name, pixels=degrader.picture(picture))
        return Clip(scene, {0: _settled(labels, picture)}), origin

    def _jobs(self, count: int, generator: torch.Generator) -> Iterator[tuple[LabelledFrame, int]]:
        empty = round(count * (1 - self._settings.peopled)) if self._empty else 0
        repeats = _drawn(self._peopled, count - empty, generator) + _drawn(
            self._empty, empty, generator
        )
        numbers: dict[Clip, list[int]] = {}
        for clip, number in repeats:
            numbers.setdefault(clip, []).append(number)
        originals = {clip.only(some): clip for clip, some in numbers.items()}
        seeds = iter(torch.randint(2**62, (count,), generator=generator).tolist())
        for labelled in self._loader.frames(originals):
            for _ in range(repeats[originals[labelled.clip], labelled.frame.number]):
                yield labelled, next(seeds)

    def __call__(self, count: int, generator: torch.Generator) -> Part:
        """`count` new scenes."""
        scenes = list(map_ahead(self._scene, self._jobs(count, generator)))
        incomplete = [clip.source for clip, origin in scenes if origin in self._part.incomplete]
        return Part([clip for clip, _ in scenes], [], frozenset(incomplete))
