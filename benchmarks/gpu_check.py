"""Whether each model finds on the GPU what it finds on the CPU: a report to paste into a bug."""

import argparse
import platform
import warnings
from importlib import metadata

import torch
from common import print_table, street_frames
from torch import Tensor

import plsdet_torch as plsdet
from plsdet_torch import Detections
from plsdet_torch.backend.dispatch import FallbackWarning
from plsdet_torch.boxes import box_iou
from plsdet_torch.errors import reason
from plsdet_torch.runtime.loading import choose_device

# Rounding differs between devices, which now and then lets a neighbouring window win.
_SAME_BOX = 0.9
_MIN_AGREEMENT = 0.9


def describe(device: torch.device) -> str:
    """The card and the versions that decide how it runs."""
    versions = [f"Python {platform.python_version()} on {platform.system()}"]
    for package in "torch", "triton":
        found = next(iter(metadata.distributions(name=package)), None)
        versions.append(f"{package} {found.version if found else 'not installed'}")
    if device.type != "cuda":
        return ", ".join([str(device), *versions])
    card = torch.cuda.get_device_properties(device)
    name = f"{card.name} (sm_{card.major}{card.minor}, {card.total_memory / 2**30:.0f} GiB)"
    return ", ".join([name, f"CUDA {torch.version.cuda}", *versions])


def score_differences(expected: Detections, found: Detections) -> Tensor:
    """One for each expected box that was found."""
    if not len(expected) or not len(found):
        return torch.empty(0)
    iou, nearest = box_iou(expected.boxes, found.boxes).max(1)
    return (expected.scores - found.scores[nearest]).abs()[iou > _SAME_BOX]


def compare(name: str, frames: list[Tensor], device: torch.device) -> list[object]:
    """A model's row, which ends in `ok` if all is well."""

    def detect(where: torch.device | str) -> list[Detections]:
        detector = plsdet.load(name, device=where)
        return list(detector.stream(frames, batch_size=2, on_host=True))

    expected = detect("cpu")
    on_cpu = sum(map(len, expected))
    try:
        found = detect(device)
    except (RuntimeError, FallbackWarning) as error:
        return [name, on_cpu, "", "", "", reason(error)]
    on_device = sum(map(len, found))
    differences = torch.cat(list(map(score_differences, expected, found, strict=True)))
    agrees = len(differences) >= _MIN_AGREEMENT * max(on_cpu, on_device, 1)
    greatest = f"{max(differences.tolist(), default=0):.2g}"
    return [name, on_cpu, on_device, len(differences), greatest, "ok" if agrees else "differs"]


def main() -> None:
    """Print the report, and fail unless every model agrees."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--models", nargs="+", default=["default", "acf", "ldcf", "dwspls", "pls"])
    parser.add_argument("--frames", type=int, default=12, help="enough to replay a CUDA graph")
    options = parser.parse_args()
    try:
        device = choose_device(options.device)
    except plsdet.InputError as error:
        raise SystemExit(f"{describe(torch.device('cpu'))}\n{error}") from error
    warnings.simplefilter("error", FallbackWarning)
    frames = street_frames()[: options.frames]
    rows = [compare(name, frames, device) for name in options.models]
    header = ["Model", "CPU boxes", "GPU boxes", "In both", "Greatest score difference", "Result"]
    print_table(describe(device), header, rows)
    if any(row[-1] != "ok" for row in rows):
        raise SystemExit(1)


if __name__ == "__main__":
    main()
