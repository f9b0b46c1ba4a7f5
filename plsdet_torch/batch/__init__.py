"""Detecting and tracking in many files: finding them, sharing them out, and resuming."""

from .outcomes import STATUSES, Outcome, Summary
from .output import OUTPUT_FORMATS, Output
from .run import RunOptions, detect_files, track_files

__all__ = [
    "OUTPUT_FORMATS",
    "STATUSES",
    "Outcome",
    "Output",
    "RunOptions",
    "Summary",
    "detect_files",
    "track_files",
]
