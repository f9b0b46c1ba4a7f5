"""Result files: JSON Lines, MOT, COCO and Caltech."""

from .coco import COCO_FILE, write_coco
from .pairing import SUMMARY, pair_results
from .reading import read_results
from .rows import FORMATS, FormatName

__all__ = [
    "COCO_FILE",
    "FORMATS",
    "SUMMARY",
    "FormatName",
    "pair_results",
    "read_results",
    "write_coco",
]
