"""Keeping the teacher's answers, which take far longer than reading them, for later runs."""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor

from ... import files

Answer = dict[str, Tensor]

file_digest = cache(files.file_digest)


def remembered(question: object, answer: Callable[[], Answer]) -> Answer:
    """`answer()`, or what it gave before. The `question`'s text must hold all that decides it."""
    name = hashlib.sha256(ascii(question).encode()).hexdigest()
    path = Path(torch.hub.get_dir(), "plsdet", f"{name}.safetensors")
    if not path.exists():
        tensors = {key: tensor.cpu().contiguous() for key, tensor in answer().items()}
        with files.replacing(path) as draft:
            draft.write_bytes(safetensors.torch.save(tensors))
    return safetensors.torch.load(path.read_bytes())
