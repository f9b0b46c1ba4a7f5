"""How well people are found when the picture's edge hides a part of them.

    python benchmarks/edges.py --data INRIAPerson

Each person who is wholly in view is searched for again in copies that end at their legs or their side.
They count as found by a box over the model's threshold, with an IoU of 0.5 with their whole body.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import torch
from common import print_table
from torch import Tensor

import plsdet_torch as plsdet
from plsdet_torch.boxes import box_iou, with_aspect
from plsdet_torch.data.labels import read_dataset

HIDDEN = 0.25, 0.5
_ASPECT = 0.41  # Of the width that is hidden, and at which boxes are compared.


def cuts(image: Tensor, box: Tensor) -> Iterator[tuple[str, Tensor]]:
    """The image, and copies in which a share of the person lies past the bottom or the right edge."""
    left, top, right, bottom = box.tolist()
    yield "Whole", image
    for share in HIDDEN:
        yield f"{share:.0%} hidden, legs", image[:, : round(bottom - share * (bottom - top))]
        yield f"{share:.0%} hidden, side", image[:, :, : round(right - share * (right - left))]


def scores_by_cut(detector: plsdet.Detector, data: Path) -> dict[str, list[float]]:
    """The best score on each person, or 0."""
    scores = defaultdict(list)
    for clip in read_dataset(data).clips:
        for frame, labels in clip.frames():
            size = torch.tensor(frame.pixels.shape[:0:-1])
            for box in with_aspect(labels.boxes[~labels.ignore], _ASPECT):
                if (box[:2] < 0).any() or (box[2:] > size).any():
                    continue
                for name, image in cuts(frame.pixels, box):
                    found = detector(image)
                    is_on = box_iou(box[None], with_aspect(found.boxes, _ASPECT))[0] >= 0.5
                    scores[name].append(max(found.scores[is_on].tolist(), default=0.0))
    return scores


def main() -> None:
    """Run the benchmark."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="with whole-body boxes")
    parser.add_argument("--model", default="default")
    options = parser.parse_args()
    detector = plsdet.load(options.model, device="cpu", min_height=100)
    rows = []
    for name, scores in scores_by_cut(detector, options.data).items():
        found = torch.tensor([score for score in scores if score])
        rows.append([name, f"{len(found) / len(scores):.0%}", f"{found.median():.2f}"])
    print_table("People at the edge", ["", "Found", "Their median score"], rows)


if __name__ == "__main__":
    main()
