"""Model files: safetensors, with the format's version and the settings as JSON metadata."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from ..errors import InputError, reason, require
from ..files import replacing
from ..settings import parse_settings
from .base import DetectionModel
from .channel import ChannelModel
from .migrations import FORMAT_VERSION, migrate
from .pls import PlsModel
from .verified import VerifiedModel

_KEY = "plsdet"
_KINDS: dict[str, type[DetectionModel]] = {
    model.kind: model for model in (ChannelModel, PlsModel, VerifiedModel)
}


def _checksum(settings: object, state: Mapping[str, Tensor]) -> str:
    digest = hashlib.sha256(json.dumps(settings, sort_keys=True).encode())
    for name, tensor in sorted(state.items()):
        digest.update(name.encode() + tensor.flatten().view(torch.uint8).numpy().tobytes())
    return digest.hexdigest()


def _contents(model: DetectionModel) -> tuple[dict[str, Any], dict[str, Tensor]]:
    settings = asdict(model.settings)
    state = {name: tensor.cpu().contiguous() for name, tensor in model.state_dict().items()}
    header = {"version": FORMAT_VERSION, "kind": model.kind, "settings": settings}
    return header | {"checksum": _checksum(settings, state)}, state


def model_checksum(model: DetectionModel) -> str:
    """A digest of the settings and the state."""
    return _contents(model)[0]["checksum"]


def write_model(model: DetectionModel, path: Path) -> None:
    """Write a model file, whole or not at all."""
    if not model.is_storable:
        raise InputError(f"{path}: a model file cannot hold stages of your own")
    header, state = _contents(model)
    with replacing(path) as draft:
        draft.write_bytes(safetensors.torch.save(state, {_KEY: json.dumps(header)}))


def read_model(path: Path) -> DetectionModel:
    """The model in a file of any released version, on the CPU and in evaluation mode."""
    try:
        with safe_open(path, "pt") as file:
            header = json.loads((file.metadata() or {})[_KEY])
            version = header["version"]
            require(isinstance(version, int) and version >= 1, "no such version")
            state = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
    except (OSError, SafetensorError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path}: not a plsdet model file, or a damaged one") from error
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path}: model format {version}, but this release reads up to {FORMAT_VERSION}; "
            "upgrade plsdet"
        )
    try:
        require(header["checksum"] == _checksum(header["settings"], state), "its checksum is wrong")
        model_type = _KINDS[header["kind"]]
        values, state = migrate(version, header["kind"], header["settings"], state)
        settings = parse_settings(model_type.settings_type, values, origin="settings")
        return model_type.from_state_dict(settings, state).eval()
    except KeyError as error:
        raise InputError(f"{path}: damaged model file: {error} is missing or unknown") from error
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{path}: damaged model file: {reason(error)}") from error
