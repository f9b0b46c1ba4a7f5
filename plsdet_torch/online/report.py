"""What an observer of a stream is told about each frame."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import torch


@dataclass
class FrameReport:
    """How many windows passed each step of one frame, and the seconds that the steps took."""

    windows: dict[str, int] = field(default_factory=dict)
    seconds: dict[str, float] = field(default_factory=dict)


@contextmanager
def timed(report: FrameReport | None, step: str, device: torch.device) -> Iterator[None]:
    """Add the block's time to a report, if there is one."""
    started = time.perf_counter()
    yield
    if report:
        if device.type == "cuda":
            # Waiting for the whole device would spoil a graph that another thread is capturing.
            torch.cuda.current_stream(device).synchronize()
        report.seconds[step] = report.seconds.get(step, 0) + time.perf_counter() - started
