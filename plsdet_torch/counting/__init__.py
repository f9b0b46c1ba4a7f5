"""Counting people, crossings and visits in stored tracks."""

from .counts import Counts, Plan, count
from .paths import Paths
from .places import Line, Zone
from .run import Tally, count_results

__all__ = ["Counts", "Line", "Paths", "Plan", "Tally", "Zone", "count", "count_results"]
