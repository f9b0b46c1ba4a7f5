"""Fast pedestrian detection with channel features and partial least squares."""

from .boxes import Detections
from .detectors.base import Detector
from .detectors.model_file import load, save
from .errors import InputError

__all__ = ["Detections", "Detector", "InputError", "load", "save"]
