"""What a batch of each model asks of a GPU, counted on a pretend one: no GPU is needed."""

import argparse
import sys
from collections import deque
from collections.abc import Callable, Iterator

from common import ROOT, print_table, street_frames

import plsdet_torch as plsdet

sys.path.append(str(ROOT))  # The pretend device belongs to the tests.
from tests.pretend_cuda import Card, pretend_cuda

_WARM_FRAMES = 5  # By which a gated stream's buffers have their usual sizes.


def count(card: Card, name: str, call: Callable[[], object], details: bool) -> list[str]:
    """A row of the table."""
    card.reset()
    call()
    if details:
        print(name, dict(card.operations.most_common()), file=sys.stderr)
    megabytes = (f"{size / 1e6:,.2f}" for size in (card.uploaded, card.downloaded, card.written))
    return [name, f"{card.launches:,}", str(card.waits), *megabytes]


def rows(card: Card, options: argparse.Namespace) -> Iterator[list[str]]:
    """One for each model, once it is warm."""
    frames = street_frames()
    batch = frames[: options.batch]
    for name in options.models:
        if name in ("orig", "2reg", "3reg"):
            stream = plsdet.load("pls").stream(frames, name, on_host=True)
            for _ in range(_WARM_FRAMES):
                next(stream)
            yield count(card, f"`pls`, `{name}`: a frame", stream.__next__, options.details)
            continue
        detector = plsdet.load(name, min_height=100)

        def search(detector: plsdet.Detector = detector) -> None:
            deque(detector.each(batch, batch_size=len(batch), on_host=True), maxlen=0)

        search()
        yield count(card, f"`{name}`: {len(batch)} frames", search, options.details)


def main() -> None:
    """Run the benchmark."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--models", nargs="+", default=["default", "acf", "ldcf", "dwspls", "2reg", "3reg"]
    )
    parser.add_argument("--batch", type=int, default=16)
    parser.add_argument("--details", action="store_true", help="list the launches by operation")
    options = parser.parse_args()
    header = ["", "Launches", "Host waits", "Uploaded, MB", "Downloaded, MB", "Written, MB"]
    with pretend_cuda() as card:
        print_table("640×480, from the host to the host", header, rows(card, options))


if __name__ == "__main__":
    main()
