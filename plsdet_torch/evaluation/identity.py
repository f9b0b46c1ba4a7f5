"""IDF1, HOTA and MOTA, by TrackEval and the rules of MOTChallenge."""

from collections.abc import Iterable, Sequence
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..boxes import Detections, box_iou
from ..data.labels import Labels
from ..errors import InputError
from .matching import is_blank

_OVERLAP = 0.5
# In one video. TrackEval's memory grows with each of these, to about 2 GB at the limit.
_MOST_IDS = 8_000  # The labels' and the results' together.
_MOST_ID_PAIRS = 10_000_000
_MOST_BOX_PAIRS = 300_000_000

Pairs = Sequence[tuple[Labels, Detections]]


class IdentityScores(NamedTuple):
    """How well ids follow people. The first three are at most 1, and MOTA may be negative."""

    idf1: float
    hota: float
    mota: float
    id_switches: int
    ids: int
    labelled_ids: int


def has_trackeval() -> bool:
    """Whether the `tracking` extra is installed."""
    return find_spec("trackeval") is not None


def have_ids(frames: Iterable[tuple[Labels, Detections]]) -> bool:
    """Whether the detections have ids, and every labelled person has one too."""
    tracked = False
    for labels, found in frames:
        are_unknown = labels.ids is None and labels.boxes.shape[0] and not labels.ignore.all()
        if are_unknown or (found.ids is None and len(found)):
            return False
        tracked |= found.ids is not None
    return tracked


def _distinct(parts: Iterable[Labels | Detections]) -> int:
    ids = [part.ids.cpu().numpy() for part in parts if part.ids is not None]
    return len(np.unique(np.concatenate(ids))) if ids else 0


def _check_size(frames: Pairs) -> None:
    people, tracks = map(_distinct, zip(*frames, strict=True))
    box_pairs = sum(len(labels.boxes) * len(found) for labels, found in frames)
    for what, number, limit in (
        ("ids", people + tracks, _MOST_IDS),
        ("pairs of ids", people * tracks, _MOST_ID_PAIRS),
        ("pairs of boxes", box_pairs, _MOST_BOX_PAIRS),
    ):
        if number > limit:
            raise InputError(f"{number:,} {what} in one video are past the limit of {limit:,}")


def _frame(labels: Labels, found: Detections) -> tuple[NDArray, NDArray, NDArray]:
    """The people's ids, the results' ids and their IoU, less results that follow a distractor."""
    from scipy.optimize import linear_sum_assignment  # Slow to import.

    iou = box_iou(labels.boxes, found.boxes.cpu().double()).numpy()
    kept = np.ones(len(found), bool)
    if labels.distractor is not None and labels.distractor.any():
        rows, columns = linear_sum_assignment(np.where(iou >= _OVERLAP, iou, 0), maximize=True)
        kept[columns[(iou[rows, columns] >= _OVERLAP) & labels.distractor.numpy()[rows]]] = False
    counted = ~labels.ignore.numpy()
    nobody = np.empty(0, np.int64)
    people = nobody if labels.ids is None else labels.ids.numpy()[counted]
    tracks = nobody if found.ids is None else found.ids.cpu().numpy()[kept]
    return people, tracks, iou[counted][:, kept]


def _sequence(frames: Pairs) -> dict[str, Any]:
    """A video as TrackEval's metrics take it, with ids numbered from 0."""
    _check_size(frames)
    people, tracks, similarities = zip(*(_frame(*pair) for pair in frames), strict=True)
    data: dict[str, Any] = {"num_timesteps": len(frames), "similarity_scores": similarities}
    for side, ids in ("gt", people), ("tracker", tracks):
        distinct = np.unique(np.concatenate(ids))
        data[f"{side}_ids"] = [np.searchsorted(distinct, frame) for frame in ids]
        data[f"num_{side}_ids"] = len(distinct)
        data[f"num_{side}_dets"] = sum(map(len, ids))
    return data


def evaluate_identity(videos: Iterable[Pairs]) -> IdentityScores:
    """Score each video's (truth, tracked) pairs, pooled as the benchmark pools its sequences.

    Boxes are matched as they are drawn, and every one counts: no `Protocol` applies.
    """
    from trackeval.metrics import CLEAR, HOTA, Identity  # An extra, and slow to import.

    # A frame with neither labels nor results changes no score, and TrackEval is slow over it.
    occupied = ([pair for pair in frames if not is_blank(*pair)] for frames in videos)
    sequences = [_sequence(frames) for frames in occupied if frames]
    quiet = {"THRESHOLD": _OVERLAP, "PRINT_CONFIG": False}
    identity, hota, clear = (
        metric.combine_sequences(dict(enumerate(map(metric.eval_sequence, sequences))))
        for metric in (Identity(quiet), HOTA(), CLEAR(quiet))
    )
    return IdentityScores(
        float(identity["IDF1"]),
        float(hota["HOTA"].mean()),
        float(clear["MOTA"]),
        int(clear["IDSW"]),
        sum(data["num_tracker_ids"] for data in sequences),
        sum(data["num_gt_ids"] for data in sequences),
    )
