"""Regressions, learned from a video as it plays, that spare a cascade most of its windows."""

from .cascade import GatedCascade
from .protocols import Scene, Stage
from .regressions import Regressions
from .report import FrameReport
from .settings import SETUPS, OnlineSettings
from .state import OnlineState

__all__ = [
    "SETUPS",
    "FrameReport",
    "GatedCascade",
    "OnlineSettings",
    "OnlineState",
    "Regressions",
    "Scene",
    "Stage",
]
