"""Fast pedestrian detection with channel features and partial least squares."""

from .boxes import Detections
from .errors import InputError
from .models.stages import CropStage
from .online import FrameReport, OnlineSettings
from .runtime.detector import Detector
from .runtime.loading import load, save
from .video import TrackSettings

__all__ = [
    "CropStage",
    "Detections",
    "Detector",
    "FrameReport",
    "InputError",
    "OnlineSettings",
    "TrackSettings",
    "load",
    "save",
]
