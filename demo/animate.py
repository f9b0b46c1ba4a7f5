"""Turn the demo's tracks into an animation, with a line and a running count of its crossings."""

import argparse
from collections.abc import Iterator
from pathlib import Path

from PIL import Image, ImageDraw

from plsdet_torch.counting import Line, Paths
from plsdet_torch.data.drawing import draw, id_colour
from plsdet_torch.data.results import Results, read_results
from plsdet_torch.data.video import read_video

CLIP = Path(__file__).with_name("campus.mp4")
_SHOWN = 128, 90, 768, 410  # The part of the picture in which people walk.


def pictures(tracks: Results, line: Line) -> Iterator[Image.Image]:
    """Each frame, with the paths and the crossings so far."""
    paths = Paths.of(tracks)
    crossings = line.crossings(paths)
    for frame in read_video(CLIP):
        found = tracks[frame.number]
        image = draw(frame, found)
        pen = ImageDraw.Draw(image)
        for person in found.ids.tolist():
            walked = paths.feet[(paths.ids == person) & (paths.frames <= frame.number)]
            pen.line(walked.ravel().tolist(), id_colour(person), 2)
        pen.line([line.start, line.end], "yellow", 3)
        inward = crossings.inward[crossings.frames <= frame.number]
        text = f"out {(~inward).sum()}    in {inward.sum()}"
        pen.text(line.end, text, "yellow", anchor="ma", font_size=26, stroke_width=2, stroke_fill=0)
        yield image.crop(_SHOWN)


def main() -> None:
    """Write the animation."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tracks", type=Path, help="what `plsdet track` wrote for the clip")
    parser.add_argument("line", help="X1,Y1,X2,Y2")
    parser.add_argument("out", type=Path, help="a .webp or .gif file")
    options = parser.parse_args()
    x1, y1, x2, y2 = map(float, options.line.split(","))
    first, *rest = pictures(read_results(options.tracks), Line((x1, y1), (x2, y2)))
    first.save(options.out, save_all=True, append_images=rest, duration=100, loop=0, quality=35)


if __name__ == "__main__":
    main()
