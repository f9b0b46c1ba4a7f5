"""What each round leaves behind, so that an interrupted run continues to the very same model.

The pool of features is far too large to store. A round keeps the boxes that it mined instead, and
a resumed run cuts and describes them again.
"""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import safetensors.torch
import torch
from torch import Tensor

from ..data.text import malformed
from ..files import replacing
from ..runtime.detector import Detector
from ..runtime.loading import load, save

# For each search of a round, the boxes that were found in each image that it visited.
Searches = dict[str, list[Tensor]]


class Checkpoint(NamedTuple):
    """A finished round: its detector, its searches, and the random state after it."""

    detector: Detector
    searches: Searches
    random_state: Tensor


@dataclass(frozen=True)
class Checkpoints:
    """A folder of rounds; with no folder, nothing is kept."""

    folder: Path | None = None

    def under(self, name: str) -> "Checkpoints":
        """Those of one part of a run."""
        return replace(self, folder=self.folder and self.folder / name)

    def _paths(self, folder: Path, number: int) -> tuple[Path, Path]:
        return folder / f"round-{number + 1}.safetensors", folder / f"round-{number + 1}.state"

    def write(self, number: int, checkpoint: Checkpoint) -> None:
        """Keep a round. Its model file can be loaded like any other."""
        if self.folder:
            model, state = self._paths(self.folder, number)
            tensors = {"random_state": checkpoint.random_state}
            for name, boxes in checkpoint.searches.items():
                tensors[name] = torch.cat([torch.empty(0, 4), *boxes])
                tensors[f"{name}.counts"] = torch.tensor(
                    [len(own) for own in boxes], dtype=torch.int64
                )
            save(checkpoint.detector, model)
            with replacing(state) as draft:
                draft.write_bytes(safetensors.torch.save(tensors))

    def read(self, number: int, device: torch.device) -> Checkpoint | None:
        """A round that an earlier run finished."""
        if not self.folder or not (paths := self._paths(self.folder, number))[1].exists():
            return None
        with malformed(paths[1], "checkpoint state", safetensors.SafetensorError):
            tensors = safetensors.torch.load(paths[1].read_bytes())
            searches = {
                name: list(boxes.split(tensors[f"{name}.counts"].tolist()))
                if len(tensors[f"{name}.counts"])
                else []
                for name, boxes in tensors.items()
                if f"{name}.counts" in tensors
            }
            return Checkpoint(load(paths[0], device=device), searches, tensors["random_state"])
