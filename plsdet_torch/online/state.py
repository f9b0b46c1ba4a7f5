"""All that one video accumulates."""

from dataclasses import replace
from typing import cast

import torch

from ..errors import InputError
from .regressions import Regressions
from .report import FrameReport
from .ring import RingRegression
from .settings import OnlineSettings, Setup
from .trail import Trail


def _new_regressions(
    settings: OnlineSettings, stages: int, cheap_features: int, features: int, device: torch.device
) -> Regressions:
    first = settings.first_buffer, cheap_features, 1, settings.first_components
    later = settings.later_buffer, features, 1, settings.later_components
    gates = [
        RingRegression(*(later if stage else first), device)
        for stage in range(settings.gates(stages))
    ]
    location = None
    if settings.setup == "3reg":
        location = RingRegression(
            settings.location_buffer, features, 4, settings.location_components, device
        )
    return Regressions(gates, location, settings.intake, settings.rules == "paper", device)


class OnlineState:
    """A video's regressions, and what the current frame is to do about them."""

    def __init__(
        self,
        online: str | OnlineSettings | None,
        stages: int,
        cheap_features: int,
        features: int,
        device: torch.device,
    ) -> None:
        """For a cascade of so many `stages`, whose gates see F1 and F2 of these sizes."""
        try:
            if not isinstance(online, OnlineSettings):
                online = OnlineSettings(cast(Setup, online or "2reg"))  # They check the name.
            online = online.in_force()
            self.regressions = _new_regressions(online, stages, cheap_features, features, device)
            if online.frozen:
                self.regressions.adopt(online.frozen)
                online = replace(online, freeze_after=0)
        except ValueError as error:
            raise InputError(str(error)) from error
        self.settings = online
        self.trail = Trail(device)
        self.frame = 0
        self.report: FrameReport | None = None  # To be filled in, if anyone is listening.

    @property
    def is_learning(self) -> bool:
        """Whether the regressions are refitted after the current frame."""
        return bool(self.regressions.gates) and self.settings.learns_from(self.frame)
