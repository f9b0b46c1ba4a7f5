"""Making labels and results, and scoring them."""

import json

import numpy as np

from plsdet_torch.data.labels import read_dataset
from tests.media import write_image, write_text

WIDTH, HEIGHT = 200, 160
LEFT, RIGHT = [10, 20, 50, 120], [110, 20, 150, 120]  # Zero-based xyxy.


def write_files(folder, files):
    """A name that ends in `.png` gets an image unlike the others; lists and dicts become JSON."""
    for shade, (name, content) in enumerate(files.items()):
        if name.endswith(".png"):
            write_image(folder / name, np.full((HEIGHT, WIDTH), content or shade, np.uint8))
        else:
            write_text(folder / name, content if isinstance(content, str) else json.dumps(content))
    return folder


def xywh(box, origin=0):
    return [box[0] + origin, box[1] + origin, box[2] - box[0], box[3] - box[1]]


def mot_row(frame, person, box, *rest):
    return ",".join(map(str, [frame, person, *xywh(box, 1), *rest])) + "\n"


def mot_rows(frames, *rest, boxes=(LEFT, RIGHT)):
    """The same people in each of the one-based frames."""
    return "".join(
        mot_row(frame, person, box, *rest)
        for frame in frames
        for person, box in enumerate(boxes, 1)
    )


def yolo_row(kind, box, *rest):
    left, top, width, height = xywh(box)
    shares = (left + width / 2) / WIDTH, (top + height / 2) / HEIGHT, width / WIDTH, height / HEIGHT
    return " ".join(map(str, [kind, *shares, *rest])) + "\n"


def voc(*objects, more=""):
    """From (class, box) pairs."""
    items = "".join(
        f"<object><name>{name}</name>{more}<bndbox><xmin>{box[0] + 1}</xmin><ymin>{box[1] + 1}</ymin>"
        f"<xmax>{box[2]}</xmax><ymax>{box[3]}</ymax></bndbox></object>"
        for name, box in objects
    )
    return f"<annotation>{items}</annotation>"


def coco(classes, *objects, name="a.png", image=1, **fields):
    """One image's labels, from its classes by id and from (class id, box) pairs."""
    return {
        "categories": [{"id": number, "name": text} for number, text in classes.items()],
        "images": [{"id": image, "file_name": name, "width": WIDTH, "height": HEIGHT} | fields],
        "annotations": [
            {"image_id": image, "category_id": kind, "bbox": xywh(box)} for kind, box in objects
        ],
    }


def boxes_of(place, *arguments, **options):
    """The boxes that count, and those that are ignored, in all frames."""
    clips = read_dataset(place, *arguments, **options).clips
    frames = [labels for clip in clips for labels in clip.labels.values()]
    return tuple(
        [
            box
            for labels in frames
            for box in labels.boxes[labels.ignore == ignored].round().tolist()
        ]
        for ignored in (False, True)
    )


def score(plsdet, data, results, *options):
    status, out, err = plsdet("evaluate", "--data", data, "--results", results, *options, "--json")
    assert status == 0, err
    return json.loads(out)
