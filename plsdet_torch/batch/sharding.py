"""Sharing sources between the workers that `torchrun` starts."""

import heapq
import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from ..data.sources import Source
from ..errors import InputError
from .ledger import source_bytes

_PATIENCE = timedelta(days=24)  # For the slowest worker; the most that the store's clock holds.
_CHUNK = 1 << 20  # Characters in one message; the store refuses much longer ones.


@dataclass(frozen=True)
class Worker:
    """This process's place among those of a run."""

    rank: int = 0
    count: int = 1
    local_rank: int = 0

    @classmethod
    def from_environment(cls) -> "Worker":
        """From `RANK`, `WORLD_SIZE` and `LOCAL_RANK`; the only worker if they are not set."""
        values = [
            os.environ.get(*entry)
            for entry in (("RANK", "0"), ("WORLD_SIZE", "1"), ("LOCAL_RANK", "0"))
        ]
        if not all(value.isdecimal() for value in values) or int(values[0]) >= int(values[1]):
            raise InputError(f"RANK, WORLD_SIZE and LOCAL_RANK do not describe a worker: {values}")
        return cls(*map(int, values))

    @property
    def is_connected(self) -> bool:
        """Whether it can reach the others, as it can under `torchrun`."""
        return self.count > 1 and "MASTER_ADDR" in os.environ

    def share(self, sources: Sequence[Source]) -> list[Source]:
        """Its sources, in order. Largest first, each goes to the worker with the fewest bytes so far."""
        if self.count == 1:
            return list(sources)
        loads, own = [(0, rank) for rank in range(self.count)], set()
        for size, name in sorted(
            ((source_bytes(source) + 1, source.name) for source in sources), reverse=True
        ):
            load, rank = loads[0]
            heapq.heapreplace(loads, (load + size, rank))
            if rank == self.rank:
                own.add(name)
        return [source for source in sources if source.name in own]

    def gather(self, items: list[Any]) -> list[Any] | None:
        """All workers' JSON items at the first worker, once all have come; None at the others."""
        if not self.is_connected:
            return items
        from torch.distributed import rendezvous

        store, _, _ = next(rendezvous("env://", timeout=_PATIENCE))
        prefix = f"plsdet/{os.environ.get('TORCHELASTIC_RESTART_COUNT', 0)}"
        if self.rank:
            text = json.dumps(items)
            for start in range(0, len(text) + _CHUNK, _CHUNK):  # An empty chunk ends the message.
                store.set(f"{prefix}/{self.rank}/{start}", text[start : start + _CHUNK])
            return None
        for rank in range(1, self.count):
            chunks: list[bytes] = []
            while chunk := store.get(f"{prefix}/{rank}/{len(chunks) * _CHUNK}"):
                chunks.append(chunk)
            items = items + json.loads(b"".join(chunks))
        return items
