"""Regressions, learned from a video as it plays, that spare a cascade most of its windows."""

from .cascade import FrameReport, GatedCascade, Scene, Stage
from .regressions import Regressions
from .settings import SETUPS, OnlineSettings

__all__ = [
    "SETUPS",
    "FrameReport",
    "GatedCascade",
    "OnlineSettings",
    "Regressions",
    "Scene",
    "Stage",
]
