"""Train shipped recipes, and print each one's time, memory and miss rate on the test split.

    python benchmarks/training.py --data INRIAPerson acf ldcf dwspls default pls

On a GPU, `--free-memory 7.2` first fills all but that many GB, which is what an 8 GB card has left.
"""

import argparse
import math
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import torch
from common import print_table

from plsdet_torch.data.labels import read_dataset
from plsdet_torch.evaluation import PROTOCOLS, detect_labelled, evaluate
from plsdet_torch.runtime.loading import choose_device
from plsdet_torch.training import load_recipe, train

GIGABYTE = 1e9


def ballast(device: torch.device, free: float | None) -> torch.Tensor:
    """A tensor that leaves `free` GB of a GPU's memory."""
    size = 0
    if free and device.type == "cuda":
        size = max(int(torch.cuda.mem_get_info(device)[0] - free * GIGABYTE), 0)
    return torch.empty(size, dtype=torch.uint8, device=device)


def rows(options: argparse.Namespace, overrides: Sequence[str]) -> Iterator[list[str]]:
    """One for each recipe."""
    device = choose_device(options.device)
    taken = ballast(device, options.free_memory)
    test = read_dataset(options.data)
    protocol = PROTOCOLS[test.protocol]
    for name in options.recipes:
        peak = "–"
        if device.type == "cuda":
            torch.cuda.reset_peak_memory_stats(device)
        started = time.perf_counter()
        with tempfile.TemporaryDirectory() as out:
            detector = train(load_recipe(name, overrides), options.data, out, device)
        seconds = time.perf_counter() - started
        if device.type == "cuda":
            peak = f"{(torch.cuda.max_memory_allocated(device) - len(taken)) / GIGABYTE:.1f}"
        detector.configure(min_height=protocol.search_from, threshold=-math.inf)
        curve = evaluate(detect_labelled(detector, test.clips), protocol)
        yield [name, f"{seconds:.0f}", peak, f"{100 * curve.log_average_miss_rate:.1f}"]


def main() -> None:
    """Run the recipes."""
    parser = argparse.ArgumentParser(
        description=__doc__, epilog="Other options, last on the line, override the recipes."
    )
    parser.add_argument("recipes", nargs="+", help="names or files")
    parser.add_argument("--data", type=Path, required=True, help="a folder with Train and Test")
    parser.add_argument("--free-memory", type=float, metavar="GB", help="of the GPU's, to leave")
    parser.add_argument("--device", help="by default CUDA where there is one")
    options, overrides = parser.parse_known_args()
    header = "Recipe", "Seconds", "GPU GB", "Miss rate %"
    print_table("Training", header, rows(options, overrides))


if __name__ == "__main__":
    main()
