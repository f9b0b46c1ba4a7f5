"""What each round leaves behind, so that an interrupted run continues to the very same model.

The pool of features is far too large to store. A round keeps the boxes that it mined instead, and
a resumed run cuts and describes them again.
"""

import logging
from dataclasses import dataclass, replace
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

import safetensors.torch
import torch
from torch import Tensor

from ..files import replacing
from ..runtime.detector import Detector
from ..runtime.loading import load, save

# For each search of a round, the boxes that were found in each image that it visited.
Searches = dict[str, list[Tensor]]

_CHECKSUM_BYTES = 32
_COUNTS = ".counts"

log = logging.getLogger(__name__)


class Checkpoint(NamedTuple):
    """A finished round."""

    detector: Detector
    searches: Searches


def _packed(searches: Searches) -> bytes:
    tensors = {}
    for name, boxes in searches.items():
        tensors[name] = torch.cat([torch.empty(0, 4), *boxes])
        tensors[name + _COUNTS] = torch.tensor(list(map(len, boxes)), dtype=torch.int64)
    return safetensors.torch.save(tensors)


def _unpacked(content: bytes) -> Searches:
    tensors = safetensors.torch.load(content)
    counts = {
        name: tensors[name + _COUNTS].tolist() for name in tensors if name + _COUNTS in tensors
    }
    return {name: list(tensors[name].split(sizes)) for name, sizes in counts.items() if sizes}


@dataclass(frozen=True)
class Checkpoints:
    """A folder of the rounds of the run that `identity` names. With no folder, nothing is kept."""

    folder: Path | None = None
    identity: str = ""

    def under(self, name: str) -> Checkpoints:
        """Those of one part of a run."""
        return replace(self, folder=self.folder and self.folder / name)

    def _checksum(self, model: Path, content: bytes) -> bytes:
        """It ties a state to its model, its round and its run."""
        return sha256((self.identity + model.name).encode() + model.read_bytes() + content).digest()

    def _model_path(self, number: int) -> Path | None:
        return self.folder and self.folder / f"round-{number}.safetensors"

    def write(self, number: int, checkpoint: Checkpoint) -> None:
        """Keep a round. Its model file can be loaded like any other."""
        if model := self._model_path(number):
            with replacing(model, keep=True) as draft:
                save(checkpoint.detector, draft)
            content = _packed(checkpoint.searches)
            with replacing(model.with_suffix(".state")) as draft:
                draft.write_bytes(content + self._checksum(model, content))

    def read(self, number: int, device: torch.device) -> Checkpoint | None:
        """A round that an earlier run finished, if its files are whole."""
        model = self._model_path(number)
        if not model or not (state := model.with_suffix(".state")).is_file():
            return None
        stored = state.read_bytes()
        content = stored[:-_CHECKSUM_BYTES]
        if not model.is_file() or stored[-_CHECKSUM_BYTES:] != self._checksum(model, content):
            log.warning("%s: the checksum is wrong, so round %d is trained again", state, number)
            return None
        return Checkpoint(load(model, device=device), _unpacked(content))
