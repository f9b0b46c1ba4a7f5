"""Following people through a video, in two steps.

`observe` does the work on pixels, a span at a time, and spans do not depend on each other.
`Linker` then joins what was seen into tracks, in order and without pixels.
"""

from .linking import Linker, Tracked
from .observing import Vision, observe
from .settings import TrackSettings
from .spans import Seen, Span

__all__ = ["Linker", "Seen", "Span", "TrackSettings", "Tracked", "Vision", "observe"]
