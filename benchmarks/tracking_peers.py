"""YOLOX-nano and ByteTrack, given the key frames that `track` searches.

    python benchmarks/tracking_peers.py --data MOT15 --ignore UNLABELLED --yolox yolox_nano.onnx

This needs what `yolox.py` does, and Roboflow's `trackers`, installed with `--no-deps` so that OpenCV
keeps its HOG.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from tracking import Tracker, comparison, load, parse, tracking_with
from tracking_videos import Video
from yolox import SIDES, Detect, yolox

from plsdet_torch import Detections, TrackSettings
from plsdet_torch.video import Linker, Seen, observe
from plsdet_torch.video.appearance import describe

# Of the values tried, these two give YOLOX the best IDF1 behind ByteTrack.
_YOLOX_THRESHOLD = 0.5
_BUFFER = 1.0  # Sides by which boxes are widened for matching; plain IoU fails across key frames.
_LONGEST_FILL = 2.0  # Seconds of a gap in a track that are interpolated, about as `track` does.


def interpolated(keys: dict[int, Detections], times: list[float]) -> list[Detections]:
    """Each frame's boxes, from those of key frames by number. An id of 0 marks no track."""
    parts = [[keys[number]] if number in keys else [] for number in range(len(times))]
    sightings = defaultdict(list)
    for number, found in keys.items():
        for row in found.ids.nonzero()[:, 0].tolist():
            sightings[int(found.ids[row])].append((number, found[row]))
    for track in sightings.values():
        for (first, start), (last, end) in pairwise(track):
            if times[last] - times[first] <= _LONGEST_FILL:
                for number in range(first + 1, last):
                    share = (number - first) / (last - first)
                    boxes = start.boxes.lerp(end.boxes, share)
                    scores = start.scores.lerp(end.scores, share)
                    parts[number].append(Detections(boxes, scores, start.ids))
    nobody = Detections(torch.empty(0, 4), torch.empty(0), torch.empty(0, dtype=torch.int64))
    return [Detections.join([nobody, *found]) for found in parts]


def behind_bytetrack(
    detect: Detect, threshold: float, every_frame: bool, video: Video
) -> list[Detections]:
    """It remembers people for as long as `track` does, and its gaps are filled in."""
    import supervision
    from trackers import ByteTrackTracker
    from trackers.utils.iou import BIoU

    settings = TrackSettings()
    last = len(video.times) - 1
    numbers = [
        number
        for number, time in enumerate(video.times)
        if every_frame or number in (0, last) or settings.is_key(video.times[number - 1], time)
    ]
    tracker = ByteTrackTracker(
        lost_track_buffer=round(30 * settings.memory),
        frame_rate=(len(numbers) - 1) / (video.times[-1] - video.times[0]),
        track_activation_threshold=threshold,
        high_conf_det_threshold=threshold,
        minimum_consecutive_frames=1,
        iou=None if every_frame else BIoU(_BUFFER),
    )
    keys = {}
    tracks = {}
    for number in numbers:
        found = detect(video.frames[number])
        given = supervision.Detections(found.boxes.numpy(), confidence=found.scores.numpy())
        kept = tracker.update(given)
        scores = torch.from_numpy(kept.confidence) if len(kept) else torch.empty(0)
        keys[number] = Detections(
            torch.from_numpy(kept.xyxy), scores, torch.from_numpy(kept.tracker_id + 1)
        )
        # A track is named only at its second box. Its first should count too.
        for track in tracker.tracks:
            if track not in tracks:
                distances = np.abs(kept.xyxy - track.get_state_bbox()).sum(1)
                tracks[track] = number, int(distances.argmin())
    for track, (number, row) in tracks.items():
        keys[number].ids[row] = track.tracker_id + 1
    return interpolated(keys, video.times)


class _PeerVision:
    """Lets this package's linker run on another detector's key frames; see `video.Vision`."""

    device = torch.device("cpu")
    can_check = True  # It is never asked to, as there are no checks.

    def __init__(self, detect: Detect) -> None:
        self._detect = detect

    def search(self, frames: Sequence[Tensor]) -> Callable[[], list[Seen]]:
        seen = []
        for frame in frames:
            found = self._detect(frame)
            evidence = _evidence(found.scores)
            looks = describe(frame[None], found.boxes[None])[0]
            seen.append(Seen(found.boxes.numpy(), evidence.numpy(), looks.numpy()))
        return lambda: seen


def _evidence(scores: Tensor) -> Tensor:
    """YOLOX seldom scores over 0.9. This spreads its log odds about as those of `default` are."""
    return 0.5 + 3 * (scores.logit(1e-6) - math.log(_YOLOX_THRESHOLD / (1 - _YOLOX_THRESHOLD)))


def behind_our_linker(detect: Detect, video: Video) -> list[Detections]:
    """With probabilities for scores."""
    settings = TrackSettings(checks=0)
    linker = Linker(settings)
    spans = observe(_PeerVision(detect), video.timed, settings)
    tracked = [part for span in spans for part in linker.add(span)] + linker.finish()
    counts, boxes, evidence, ids = (
        torch.from_numpy(np.concatenate(column)) for column in zip(*tracked, strict=True)
    )
    columns = (column.split(counts.tolist()) for column in (boxes, evidence.sigmoid(), ids))
    return list(map(Detections, *columns, strict=True))


def _contenders(path: Path) -> Iterator[tuple[str, Tracker, float]]:
    threshold = load(100).model.default_limits.threshold

    def default_behind_bytetrack(every_frame: bool, video: Video) -> list[Detections]:
        return behind_bytetrack(load(video.min_height), threshold, every_frame, video)

    yield "`track`", tracking_with(TrackSettings()), threshold
    yield "`default`, every frame, ByteTrack", partial(default_behind_bytetrack, True), threshold
    yield "`default`, key frames, ByteTrack", partial(default_behind_bytetrack, False), threshold
    for side in SIDES:
        detect = yolox(path, side)
        name = f"YOLOX-nano {side} px, key frames"
        tracker = partial(behind_bytetrack, detect, _YOLOX_THRESHOLD, False)
        yield f"{name}, ByteTrack", tracker, _YOLOX_THRESHOLD
        yield f"{name}, this linker", partial(behind_our_linker, detect), threshold


def main(arguments: list[str] | None = None) -> None:
    """Print the table."""
    options, videos = parse(
        __doc__, arguments, lambda add: add("--yolox", type=Path, required=True)
    )
    comparison("Peers", videos, _contenders(options.yolox))


if __name__ == "__main__":
    main()
