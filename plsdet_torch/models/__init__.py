"""The detectors as `nn.Module`s: a batch of images in, padded boxes out."""

from .base import DetectionModel, Limits, ModelSettings, Verdict
from .channel import ChannelModel, ChannelModelSettings
from .pls import PlsModel, PlsModelSettings
from .verified import VerifiedModel, VerifiedModelSettings

__all__ = [
    "ChannelModel",
    "ChannelModelSettings",
    "DetectionModel",
    "Limits",
    "ModelSettings",
    "PlsModel",
    "PlsModelSettings",
    "Verdict",
    "VerifiedModel",
    "VerifiedModelSettings",
]
