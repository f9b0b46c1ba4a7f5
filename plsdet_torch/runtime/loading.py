"""Opening and saving detectors, and choosing their device."""

import uuid
import warnings
from os import PathLike
from pathlib import Path

import torch

from ..errors import InputError, reason
from ..models.file import model_checksum, read_model, write_model
from .detector import Detector

_PRETRAINED = Path(__file__).parents[1] / "pretrained"


def shipped_models() -> dict[str, Path]:
    """The names that `load` knows, and their files."""
    return {path.stem: path for path in sorted(_PRETRAINED.glob("*.safetensors"))}


def _working(name: str | torch.device) -> torch.device:
    """Only running a kernel shows that this build of torch supports a card."""
    try:
        probe = torch.ones(1, device=name) + 1
        probe.item()
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"device {name}: {reason(error)}") from error
    return probe.device


def choose_device(name: str | torch.device | None) -> torch.device:
    """The named device, once it is known to work; by default CUDA where that works."""
    if name:
        return _working(name)
    if torch.cuda.is_available():
        try:
            return _working("cuda")
        except InputError as error:
            warnings.warn(f"using the CPU, because of {error}", stacklevel=2)
    return torch.device("cpu")


def load(
    model: str | PathLike[str] = "default",
    *,
    device: str | torch.device | None = None,
    min_height: float | None = None,
    max_height: float | None = None,
    threshold: float | None = None,
) -> Detector:
    """Load a shipped model by name, or a model file, in evaluation mode.

    Args:
        model: A shipped name, such as `default`, or a path.
        device: Where to detect; by default CUDA where there is one.
        min_height: The smallest person to search for, in pixels; by default the model's own.
        max_height: The tallest person to search for; by default as tall as the image.
        threshold: The lowest score to report; by default the model's own. `-inf` keeps every
            window that survives the cascade and suppression.
    """
    shipped = shipped_models()
    path = shipped[model] if isinstance(model, str) and model in shipped else Path(model)
    if not path.is_file():
        raise InputError(f"{path}: no such model file; the shipped models are {', '.join(shipped)}")
    detector = Detector(read_model(path)).to(choose_device(device))
    return detector.configure(min_height=min_height, max_height=max_height, threshold=threshold)


def save(detector: Detector, path: str | PathLike[str]) -> None:
    """Write a detector's model to a file that `load` reads on any device."""
    write_model(detector.model, Path(path))


def identity(detector: Detector) -> str:
    """A text that differs between detectors that could give different boxes."""
    if not detector.model.is_storable:
        return uuid.uuid4().hex  # Nothing is known of a user's stages, so no run may resume.
    return f"{model_checksum(detector.model)} {list(map(float, detector.limits))}"
