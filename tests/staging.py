"""Staged videos: people cut out of the demo clip, moved over its empty scene at 25 frames a second."""

from functools import cache

import torch

from plsdet_torch.boxes import box_iou
from plsdet_torch.data.video import read_video
from tests.media import CLIP

FPS = 25
HEIGHT, WIDTH = 160, 288
MIN_HEIGHT = 70
PATH = 40, 190  # The left and top of two views: a path with a stone and cones,
YARD = 440, 0  # and a building.
_ROWS, _COLUMNS = 90, 44  # Of a cut-out, whose person is 81 px tall.


@cache
def _clip():
    return torch.stack([frame.pixels for frame in read_video(CLIP)][::7])


@cache
def _scene():
    return _clip().median(0).values


@cache
def _cut_out(who):
    left, top = {"black": (504, 209), "red": (364, 177)}[who]
    place = slice(None), slice(top, top + _ROWS), slice(left, left + _COLUMNS)
    pixels = _clip()[0][place].clone()
    mask = (pixels.int() - _scene()[place].int()).abs().amax(0) > 30
    if who == "red":
        pixels[0, 16:50] = pixels[0, 16:50].clamp_min(150)
    return pixels, mask


def shot(*people, view=PATH):
    """A frame. Each person is a name, and the left and top of their cut-out within the view."""
    frame = _scene()[:, view[1] : view[1] + HEIGHT, view[0] : view[0] + WIDTH].clone()
    for who, left, top in people:
        pixels, mask = _cut_out(who)
        place = frame[:, top : top + _ROWS, round(left) : round(left) + _COLUMNS]
        place.copy_(pixels.where(mask, place))
    return frame


def stroll(count, speed=1.6, view=PATH):
    """Each frame's people, who walk towards each other at `speed` pixels a frame, and the frames."""
    people = [[("black", 10 + speed * n, 10), ("red", 234 - speed * n, 40)] for n in range(count)]
    return people, [shot(*present, view=view) for present in people]


def id_of(found, person):
    """That of the box on a person, or None."""
    _, left, top = person
    box = torch.tensor([[left + 5.5, top + 4, left + 38.5, top + 85]])
    overlaps = box_iou(box, found.boxes.cpu())[0]
    return int(found.ids[overlaps.argmax()]) if (overlaps > 0.5).any() else None


def ids_of(results, people, index=0):
    """One person's id on each frame."""
    return [id_of(found, present[index]) for found, present in zip(results, people, strict=True)]
