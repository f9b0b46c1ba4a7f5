"""Sharing sources between the workers that `torchrun` starts."""

import heapq
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ..data.sources import Source
from ..errors import InputError
from .fingerprints import source_bytes

_UNEVEN = 1.2  # A video of more than this many workers' shares would keep the others waiting.


@dataclass(frozen=True)
class Worker:
    """This process's place among those of a run."""

    rank: int = 0
    count: int = 1
    local_rank: int = 0

    @classmethod
    def from_environment(cls) -> Worker:
        """From `RANK`, `WORLD_SIZE` and `LOCAL_RANK`; the only worker if they are not set."""
        defaults = {"RANK": "0", "WORLD_SIZE": "1", "LOCAL_RANK": "0"}
        values = [os.environ.get(name, default) for name, default in defaults.items()]
        if not all(value.isdecimal() for value in values) or int(values[0]) >= int(values[1]):
            raise InputError(f"RANK, WORLD_SIZE and LOCAL_RANK do not describe a worker: {values}")
        return cls(*map(int, values))

    def common(
        self, sources: Sequence[Source], is_divisible: Callable[[Source], bool]
    ) -> list[Source]:
        """The videos so long that every worker is to search a part of them."""
        sizes = [source_bytes(source) for source in sources]
        least = _UNEVEN * sum(sizes) / self.count
        large = (source for source, size in zip(sources, sizes, strict=True) if size > least)
        return [source for source in large if is_divisible(source)]

    def share(self, sources: Sequence[Source]) -> list[Source]:
        """Its sources, in order. Largest first, each goes to the worker with the fewest bytes so far."""
        if self.count == 1:
            return list(sources)
        loads = [(0, rank) for rank in range(self.count)]
        names = set()
        sized = ((source_bytes(source) + 1, source.name) for source in sources)
        for size, name in sorted(sized, reverse=True):
            load, rank = loads[0]
            heapq.heapreplace(loads, (load + size, rank))
            if rank == self.rank:
                names.add(name)
        return [source for source in sources if source.name in names]
