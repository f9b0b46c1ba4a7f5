"""Messages between the workers of a run, through the store that `torchrun` provides."""

import json
import logging
import os
import threading
import time
from contextlib import suppress
from datetime import timedelta
from typing import Any

from .sharding import Worker

_log = logging.getLogger(__name__)

_CHUNK = 1 << 20  # Characters in one message; the store refuses much longer ones.
_POLL = 0.05  # Seconds between looks at the store.
_PULSE = 1.0  # Seconds between a worker's signs of life.
_SILENCE = 60.0  # Seconds without one, after which a worker is taken for dead.
_LATENESS = 900.0  # The same before its first, as machines start at different times.


class Team:
    """This worker's connection to the others. Nobody waits for ever for one that has died."""

    def __init__(self, worker: Worker, store: Any) -> None:
        self._worker = worker
        self._store = store
        self._dead: set[int] = set()
        self._has_left = threading.Event()
        self._pulse = threading.Thread(target=self._beat, daemon=True)
        self._pulse.start()

    @classmethod
    def join(cls, worker: Worker) -> Team | None:
        """None if there are no others, or no way to reach them."""
        address = os.environ.get("MASTER_ADDR")
        port = os.environ.get("MASTER_PORT", "")
        if worker.count == 1 or not address:
            return None
        from torch.distributed import PrefixStore, TCPStore

        has_agent = os.environ.get("TORCHELASTIC_USE_AGENT_STORE") == "True"
        try:
            if not port.isdecimal():
                raise ValueError("MASTER_PORT is not set to a number")
            store = TCPStore(
                address,
                int(port),
                is_master=not worker.rank and not has_agent,
                timeout=timedelta(seconds=_LATENESS),
                wait_for_workers=False,
            )
        except (RuntimeError, TypeError, ValueError) as error:
            cause = str(error).partition("\n")[0]
            _log.warning("worker %d works apart, with its own summary: %s", worker.rank, cause)
            return None
        attempt = os.environ.get("TORCHELASTIC_RESTART_COUNT", "0")
        return cls(worker, PrefixStore(f"plsdet/{attempt}", store))

    def _beat(self) -> None:
        with suppress(RuntimeError):
            while True:
                self._store.add(f"pulse/{self._worker.rank}", 1)
                if self._has_left.wait(_PULSE):
                    return

    def send(self, topic: str, message: Any) -> None:
        """Leave a JSON value for the others, if the store is still there."""
        text = json.dumps(message)
        starts = range(0, len(text), _CHUNK)
        with suppress(RuntimeError):
            for chunk, start in enumerate(starts):
                self._store.set(
                    f"{topic}/{self._worker.rank}/{chunk}", text[start : start + _CHUNK]
                )
            self._store.set(f"{topic}/{self._worker.rank}", str(len(starts)))

    def receive(self, topic: str, rank: int) -> Any:
        """A worker's message, once it is there; None if that worker or the store has died."""
        key = f"{topic}/{rank}"
        pulses = 0
        deadline = time.monotonic() + _LATENESS
        with suppress(RuntimeError):
            while rank not in self._dead and time.monotonic() < deadline:
                if self._store.check([key]):
                    chunks = range(int(self._store.get(key)))
                    return json.loads(
                        b"".join(self._store.get(f"{key}/{chunk}") for chunk in chunks)
                    )
                if (now := self._store.add(f"pulse/{rank}", 0)) != pulses:
                    pulses = now
                    deadline = time.monotonic() + _SILENCE
                time.sleep(_POLL)
        self._dead.add(rank)
        return None

    def gather(self, topic: str, message: Any) -> list[Any]:
        """Every worker's message by rank, once all that live have sent theirs."""
        self.send(topic, message)
        ranks = range(self._worker.count)
        return [
            message if rank == self._worker.rank else self.receive(topic, rank) for rank in ranks
        ]

    def leave(self) -> None:
        """Stop giving signs of life."""
        self._has_left.set()
        self._pulse.join()
