"""Fast pedestrian detection with channel features and partial least squares."""

from .boxes import Detections
from .detectors.base import Detector
from .detectors.model_file import load, save
from .detectors.stages import CropStage
from .errors import InputError
from .online import FrameReport, OnlineSettings

__all__ = [
    "CropStage",
    "Detections",
    "Detector",
    "FrameReport",
    "InputError",
    "OnlineSettings",
    "load",
    "save",
]
