"""Detecting in many files: finding them, sharing them out, and resuming."""

from .job import STATUSES, Outcome, Output
from .run import Summary, detect_files

__all__ = ["STATUSES", "Outcome", "Output", "Summary", "detect_files"]
