"""Making tracks from where people's feet are, at 10 frames a second in a 640×480 picture."""

import numpy as np

from plsdet_torch.data.frames import Frame, no_pixels
from plsdet_torch.data.results import FORMATS, Results
from tests.media import write_text


def along(columns, row=300):
    """None is a frame in which the person is not seen."""
    return [None if column is None else (column, row) for column in columns]


def tracks(*people):
    """Each person is 100 px tall, and is a list of feet by frame."""
    rows = [
        [frame, person, feet[0] - 20, feet[1] - 100, feet[0] + 20, feet[1]]
        for person, walk in enumerate(people, 1)
        for frame, feet in enumerate(walk)
        if feet
    ]
    table = np.array(rows, int).reshape(-1, 6)
    frames = range(max(1, *map(len, people)))
    times = {frame: frame / 10 for frame in frames}
    boxes = table[:, 2:].astype(float)
    scores = 1 / table[:, 1]
    return Results(table[:, 0], boxes, scores, table[:, 1], np.array(frames), times, (640, 480))


def write_tracks(path, *people, format="jsonl"):
    results = tracks(*people)
    frames = (Frame(number, time, no_pixels(480, 640)) for number, time in results.times.items())
    rows = "".join(FORMATS[format].rows(frame, results[frame.number]) for frame in frames)
    return write_text(path, FORMATS[format].header + rows)
