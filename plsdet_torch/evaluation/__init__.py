"""Scoring detections against labels, by the rules of the Caltech benchmark."""

from .curve import Curve
from .protocols import PROTOCOLS, Protocol
from .scoring import detect_labelled, evaluate

__all__ = ["PROTOCOLS", "Curve", "Protocol", "detect_labelled", "evaluate"]
