"""Model files: safetensors, with the format's version and the settings as JSON metadata."""

import hashlib
import json
import uuid
from collections.abc import Mapping
from dataclasses import asdict
from os import PathLike
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from ..errors import InputError, reason, require
from ..files import replacing
from ..models.channel import ChannelDetector
from ..models.pls import PlsDetector
from ..models.verified import VerifiedDetector
from ..settings import parse_settings
from .detector import Detector

FORMAT_VERSION = 1
_KEY = "plsdet"
_KINDS: dict[str, type[Detector]] = {
    kind.kind: kind for kind in (ChannelDetector, PlsDetector, VerifiedDetector)
}
_PRETRAINED = Path(__file__).parents[1] / "pretrained"


def shipped_models() -> dict[str, Path]:
    """The names that `load` knows, and their files."""
    return {path.stem: path for path in sorted(_PRETRAINED.glob("*.safetensors"))}


def choose_device(name: str | torch.device | None) -> torch.device:
    """The named device, once it is known to work; by default CUDA where there is one."""
    try:
        return torch.empty(
            0, device=name or ("cuda" if torch.cuda.is_available() else "cpu")
        ).device
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"device {name}: {reason(error)}") from error


def _checksum(settings: object, tensors: Mapping[str, Tensor]) -> str:
    digest = hashlib.sha256(json.dumps(settings, sort_keys=True).encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(name.encode() + tensor.numpy().tobytes())
    return digest.hexdigest()


def _contents(detector: Detector) -> tuple[dict[str, Any], dict[str, Tensor]]:
    settings = asdict(detector.settings)
    tensors = {name: tensor.cpu().contiguous() for name, tensor in detector.state_dict().items()}
    header = {"version": FORMAT_VERSION, "kind": detector.kind, "settings": settings}
    return header | {"checksum": _checksum(settings, tensors)}, tensors


def save(detector: Detector, path: str | PathLike[str]) -> None:
    """Write a detector to a file that `load` reads on any device."""
    if not detector.is_storable:
        raise InputError(f"{path}: a model file cannot hold stages of your own")
    with replacing(Path(path)) as draft:
        header, tensors = _contents(detector)
        draft.write_bytes(safetensors.torch.save(tensors, {_KEY: json.dumps(header)}))


def identity(detector: Detector) -> str:
    """A text that differs between detectors that could give different boxes."""
    limits = map(float, (detector.min_height, detector.max_height, detector.threshold))
    if not detector.is_storable:  # Nothing is known of a user's own stages, so no run may resume.
        return uuid.uuid4().hex
    return f"{_contents(detector)[0]['checksum']} {list(limits)}"


def _read(path: Path) -> Detector:
    try:
        with safe_open(path, "pt") as file:
            header = json.loads((file.metadata() or {})[_KEY])
            version = header["version"]
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
    except (OSError, SafetensorError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path}: not a plsdet model file, or a damaged one") from error
    if version != FORMAT_VERSION:
        raise InputError(
            f"{path}: model format {version!r}, but this release reads {FORMAT_VERSION}; upgrade plsdet"
        )
    try:
        require(
            header["checksum"] == _checksum(header["settings"], tensors), "its checksum is wrong"
        )
        kind = _KINDS[header["kind"]]
        settings = parse_settings(kind.settings_type, header["settings"], origin="settings")
        return kind.from_tensors(settings, tensors)
    except KeyError as error:
        raise InputError(f"{path}: damaged model file: {error} is missing or unknown") from error
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{path}: damaged model file: {reason(error)}") from error


def load(
    model: str | PathLike[str] = "default",
    *,
    device: str | torch.device | None = None,
    min_height: float | None = None,
    max_height: float | None = None,
    threshold: float | None = None,
) -> Detector:
    """Load a shipped model by name, or a model file.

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
    detector = _read(path).to(choose_device(device))
    return detector.configure(min_height=min_height, max_height=max_height, threshold=threshold)
