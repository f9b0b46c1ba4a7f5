"""Where samples are taken, for every method: around people, at random, and where a detector fires."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple

import torch
from torch import Tensor

from ..boxes import box_iou, from_xywh, with_aspect
from ..data.labels import Clip, Labels
from ..features import axes
from ..features.geometry import Window
from ..feeding import detect_frames
from ..kernels.resample import resample
from ..runtime.detector import Detector
from .loading import FrameLoader, LabelledFrame
from .matching import is_known, people_of
from .samples import BOX_CODER, NOBODY_NEAR, Placements
from .split import Part, count_frames, count_people, frames_with_people, relabelled, spread_frames

# A varied frame's sides change by one of these factors. With few, detectors meet sizes that they know.
_RESIZINGS = torch.linspace(0.75, 1.25, 9).tolist()
_MAX_DEVIATIONS = 2.5
_PARTS = 2  # Boxes on parts of each person.
_PART_GROWTH = -0.8, -0.2
_RANDOM_BOXES = 2  # In each frame, beside the proposals.


class Scatter(NamedTuple):
    """How far boxes stray: one deviation of their shift, in heights, and of their size and stretch.

    Each box's shift and size are further multiplied by a factor drawn evenly from `factors`.
    """

    across: float
    down: float
    scale: float
    stretch: float
    factors: tuple[float, float] = (1, 1)


PROPOSAL_SCATTER = Scatter(0.07, 0.06, 0.14, 0.1, (0.15, 1.7))  # As a proposer's boxes do.
CORRECTED_SCATTER = PROPOSAL_SCATTER._replace(factors=(0.1, 1.1))  # As a sifter's do.
_NUDGE = PROPOSAL_SCATTER._replace(factors=(0.1, 0.5))


def some_people(clips: Sequence[Clip], most: int, generator: torch.Generator) -> list[Clip]:
    """The frames that show up to `most` people, drawn at random. Everyone else is ignored."""
    is_left_out = iter((torch.randperm(count_people(clips), generator=generator) >= most).tolist())

    def thin(labels: Labels) -> Labels:
        ignore = [ignored or next(is_left_out) for ignored in labels.ignore.tolist()]
        return replace(labels, ignore=torch.tensor(ignore, dtype=torch.bool))

    return frames_with_people(relabelled(clips, thin))


def visiting_order(clips: Sequence[Clip], most: int, generator: torch.Generator) -> list[Clip]:
    """Up to `most` frames from all over the clips, with the clips shuffled."""
    chosen = spread_frames(clips, most, generator)
    return [chosen[index] for index in torch.randperm(len(chosen), generator=generator).tolist()]


def _varied(labelled: LabelledFrame, mirror: int, down: int, across: int) -> LabelledFrame:
    """Mirrored or not, and resized. An image with people is not stretched out of shape."""
    pixels = labelled.frame.pixels
    boxes = labelled.labels.boxes
    _, height, width = pixels.shape
    if mirror:
        pixels = pixels.flip(2)
        left, top, right, bottom = boxes.unbind(1)
        boxes = torch.stack([width - right, top, width - left, bottom], 1)
    rows = max(round(height * _RESIZINGS[down]), 1)
    columns = max(round(width * _RESIZINGS[down if len(boxes) else across]), 1)
    pixels = resample(pixels[None], axes.resizing(height, rows), axes.resizing(width, columns))[0]
    boxes = boxes * boxes.new_tensor([columns / width, rows / height] * 2)
    return labelled._replace(
        frame=labelled.frame._replace(pixels=pixels), labels=replace(labelled.labels, boxes=boxes)
    )


@dataclass(frozen=True)
class Sampler:
    """Places boxes of a window's shape in frames, which are mirrored and resized at random if `vary`."""

    loader: FrameLoader
    window: Window
    generator: torch.Generator
    vary: bool = False

    def _frames(self, clips: Sequence[Clip]) -> Iterator[LabelledFrame]:
        frames = self.loader.frames(clips)
        if not self.vary:
            return frames
        # Drawn now, because frames may be read ahead on another thread.
        draws = [
            torch.randint(choices, (count_frames(clips),), generator=self.generator).tolist()
            for choices in (2, len(_RESIZINGS), len(_RESIZINGS))
        ]
        return map(_varied, frames, *draws, strict=True)

    def _searched(
        self, clips: Sequence[Clip], detector: Detector, record: list[Tensor]
    ) -> Iterator[tuple[LabelledFrame, Tensor]]:
        """The detector's boxes are added to `record`, or taken from it if it has some."""
        frames = self._frames(clips)
        if record:
            yield from zip(frames, record, strict=False)
            return
        for _, labelled, found in detect_frames(detector, ((item.frame, item) for item in frames)):
            record.append(found.boxes)
            yield labelled, found.boxes

    def _anywhere(self, labelled: LabelledFrame, count: int) -> Tensor:
        """Boxes of the window's own scale; none if the frame is smaller."""
        _, height, width = labelled.frame.pixels.shape
        extent = torch.tensor([self.window.person_width, self.window.person_height])
        room = torch.tensor([width, height]) - extent
        count = count if (room >= 0).all() else 0
        corners = (torch.rand(count, 2, generator=self.generator) * room).floor()
        return from_xywh(torch.cat([corners, extent.expand(count, 2)], 1))

    def _on_parts(self, labelled: LabelledFrame) -> Tensor:
        """Smaller boxes within each person's, such as on the legs, which look like small people."""
        people = people_of(labelled.labels, self.window.aspect).repeat(_PARTS, 1)
        growth = torch.empty(len(people)).uniform_(*_PART_GROWTH, generator=self.generator)
        places = torch.rand(len(people), 2, generator=self.generator) - 0.5
        shifts = places * (1 - growth.exp())[:, None]
        return BOX_CODER.decode(people, torch.column_stack([shifts, growth, growth]))

    def _scattered(self, boxes: Tensor, scatter: Scatter) -> tuple[Tensor, Tensor]:
        """The boxes, each moved at random, and a stretch for each."""
        noise = torch.randn(4, len(boxes), generator=self.generator)
        dx, dy, growth, stretch = noise.clamp(-_MAX_DEVIATIONS, _MAX_DEVIATIONS)
        factors = torch.empty(len(boxes), 1).uniform_(*scatter.factors, generator=self.generator)
        deviations = scatter.across / self.window.aspect, scatter.down, scatter.scale, scatter.scale
        deltas = torch.stack([dx, dy, growth, growth], 1) * torch.tensor(deviations) * factors
        return BOX_CODER.decode(boxes, deltas), (scatter.stretch * stretch).exp()

    def _place(
        self, labelled: LabelledFrame, boxes: Tensor, stretch: Tensor | None = None
    ) -> Placements:
        stretch = torch.ones(len(boxes)) if stretch is None else stretch
        deltas = torch.tensor(NOBODY_NEAR).repeat(len(boxes), 1)
        people = labelled.labels.boxes[~labelled.labels.ignore].float()
        if len(people):
            iou, nearest = box_iou(boxes, with_aspect(people, self.window.aspect)).max(1)
            deltas = BOX_CODER.encode(boxes, people[nearest]).where(iou[:, None] > 0, deltas)
            deltas[:, 0] /= stretch
            deltas[:, 2] -= stretch.log()
        return Placements(labelled, boxes, deltas, stretch)

    def on_people(
        self, clips: Sequence[Clip], jitter: int = 0, copies: int = 1
    ) -> Iterator[Placements]:
        """Each person's own box, or the nine shifts of it by `jitter` window pixels, `copies` times."""
        window = self.window
        shifts = sorted({-jitter, 0, jitter})
        deltas = torch.tensor(
            [
                [dx / window.person_width, dy / window.person_height, 0, 0]
                for dy, dx, _ in product(shifts, shifts, range(copies))
            ]
        )
        for labelled in self._frames(clips):
            people = people_of(labelled.labels, window.aspect)
            yield self._place(labelled, BOX_CODER.decode(people[:, None], deltas).flatten(0, 1))

    def around_people(
        self, clips: Sequence[Clip], count: float, scatter: Scatter
    ) -> Iterator[Placements]:
        """`count` boxes scattered around each person; a fraction is the chance of one more."""
        for labelled in self._frames(clips):
            people = people_of(labelled.labels, self.window.aspect)
            one_more = torch.rand(len(people), generator=self.generator) < count % 1
            boxes = people.repeat_interleave(int(count) + one_more.long(), 0)
            yield self._place(labelled, *self._scattered(boxes, scatter))

    def known(self, placements: Placements, part: Part) -> Placements:
        """Those of which the labels say what is there."""
        _, labels, clip = placements.labelled
        is_complete = clip.source not in part.incomplete
        return placements.take(is_known(placements.boxes, labels, self.window.aspect, is_complete))

    def nudged(self, labelled: LabelledFrame, boxes: Tensor) -> Placements:
        """Given boxes, each moved a little."""
        return self._place(labelled, *self._scattered(boxes, _NUDGE))

    def proposals(
        self, clips: Sequence[Clip], proposer: Detector, copies: int
    ) -> Iterator[Placements]:
        """Nudged copies of a proposer's boxes, and a few on parts of people and at random."""
        for labelled, found in self._searched(clips, proposer, []):
            others = self._on_parts(labelled), self._anywhere(labelled, _RANDOM_BOXES)
            yield self.nudged(labelled, torch.cat([found.repeat(copies, 1), *others]))

    def negatives(
        self,
        clips: Sequence[Clip],
        is_wrong: Callable[[Tensor, Labels], Tensor],
        quota: tuple[int, int],
        detector: Detector | None,
        record: list[Tensor],
    ) -> Iterator[Placements]:
        """A detector's best wrong boxes, or random ones: up to `quota` in all, and in each frame.

        Images are visited until there are enough. A video's frames come in order, so each adds only
        its share to what may be taken, and the last is reached.
        """
        wanted, per_frame = quota
        frames = count_frames(clips)
        if detector:
            searched = self._searched(clips, detector, record)
        else:
            searched = ((item, self._anywhere(item, per_frame)) for item in self._frames(clips))
        taken = 0
        for visited, (labelled, boxes) in enumerate(searched, 1):
            allowed = wanted if frames == len(clips) else math.ceil(wanted * visited / frames)
            boxes = boxes[is_wrong(boxes, labelled.labels)][: min(per_frame, allowed - taken)]
            yield self._place(labelled, boxes)
            taken += len(boxes)
            if taken == wanted:
                return
