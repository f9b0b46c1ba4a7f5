"""Scoring detections against labels, by the rules of the Caltech benchmark."""

from .curve import Curve
from .identity import IdentityScores, evaluate_identity
from .protocols import PROTOCOLS, Protocol
from .scoring import detect_labelled, evaluate

__all__ = [
    "PROTOCOLS",
    "Curve",
    "IdentityScores",
    "Protocol",
    "detect_labelled",
    "evaluate",
    "evaluate_identity",
]
