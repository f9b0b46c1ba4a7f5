"""Result files: JSON Lines, MOT, Caltech, CSV, COCO and YOLO."""

from .coco import COCO_FILE, write_coco
from .model import Results
from .pairing import find_results, pair_results, paired, searched_part
from .reading import COUNTS_FILE, read_results
from .record import SUMMARY, RunRecord, add_searched
from .rows import FORMATS, YOLO_DESCRIPTION, FormatName, yolo_rows
from .run import Entry, result_entries

__all__ = [
    "COCO_FILE",
    "COUNTS_FILE",
    "FORMATS",
    "SUMMARY",
    "YOLO_DESCRIPTION",
    "Entry",
    "FormatName",
    "Results",
    "RunRecord",
    "add_searched",
    "find_results",
    "pair_results",
    "paired",
    "read_results",
    "result_entries",
    "searched_part",
    "write_coco",
    "yolo_rows",
]
