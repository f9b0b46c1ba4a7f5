"""Things that hold frames: an image, a video, a `.seq` file, or a folder of frames."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from ..errors import InputError, reason
from ..files import refuse_special
from .folders import child, children
from .frames import ALL_FRAMES, Damage, Frame, raising_damage
from .images import IMAGE_SUFFIXES, count_pages, read_image, read_pages
from .seq import count_seq_frames, read_seq
from .text import read_text
from .video import (
    VIDEO_SUFFIXES,
    Decoder,
    Entry,
    Index,
    count_video_frames,
    decode_file,
    index_video,
)

MEDIA_SUFFIXES = IMAGE_SUFFIXES | VIDEO_SUFFIXES | {".seq"}


def is_sequence(folder: Path) -> bool:
    """Whether a folder is laid out as a MOTChallenge sequence."""
    return any(child(folder, name).exists() for name in ("seqinfo.ini", "img1"))


@dataclass(frozen=True)
class SequenceInfo:
    """What a sequence's `seqinfo.ini` says, if it has one."""

    frames_folder: str = "img1"
    rate: float | None = None
    length: int | None = None

    @classmethod
    def of(cls, folder: Path) -> SequenceInfo:
        """Read the folder's `seqinfo.ini`."""
        path = child(folder, "seqinfo.ini")
        if not path.exists():
            return cls()
        pairs = re.findall(r"^\s*(\w+)\s*[=:][ \t]*(\S.*?)\s*$", read_text(path), re.MULTILINE)
        entries = {key.lower(): value.strip("\"'") for key, value in pairs}
        if not entries:
            raise InputError(f"{path}: holds no name=value lines; is it saved as UTF-8?")
        try:
            rate = float(entries.get("framerate", 0))
            length = int(entries.get("seqlength", 0))
        except ValueError as error:
            raise InputError(
                f"{path}: frameRate and seqLength must be numbers ({error})"
            ) from error
        return cls(
            entries.get("imdir", "img1"), rate if rate > 0 else None, length if length > 0 else None
        )


@dataclass(frozen=True, eq=False)
class Source:
    """A file or a folder of frames, and the relative name under which its results are kept."""

    path: Path
    name: str
    stills: Mapping[int, Path] = field(default_factory=dict)  # The frames' files by number, if any.
    rate: float | None = None  # Frames a second, for frames that have no times.
    video: Path | None = None  # The video that stands in for a folder's frames.
    problem: Exception | None = None  # Met while listing it, and raised when it is read.
    picked: tuple[int, ...] = ()  # If any, the only frames that are read.

    @classmethod
    def of_folder(cls, folder: Path, name: str) -> Source:
        """A MOT sequence folder, which holds frames or one video, or a plain folder of frames."""
        info = SequenceInfo.of(folder)
        place = child(folder, info.frames_folder) if is_sequence(folder) else folder
        images = children(place, IMAGE_SUFFIXES)
        videos = children(folder, VIDEO_SUFFIXES)
        numbers = [int(path.stem) for path in images if path.stem.isdecimal()]
        if is_sequence(folder) and images and len(set(numbers)) == len(images):
            # MOT's frames are named by number, so a missing file must not shift the later ones.
            numbers = [number - min(numbers[0], 1) for number in numbers]
        else:
            numbers = list(range(len(images)))
        video = videos[0] if len(videos) == 1 and not images else None
        return cls(folder, name, dict(zip(numbers, images, strict=True)), info.rate, video)

    def __str__(self) -> str:
        return str(self.path)

    @cached_property
    def _pages(self) -> int:
        """The pictures in it if it is an image file, and else 0."""
        suffix = self.path.suffix.lower()
        if suffix not in IMAGE_SUFFIXES or self.stills or self.video:
            return 0
        try:
            return count_pages(self.path) if self.path.is_file() else 1
        except InputError, OSError:
            return 2 if self._has_first_page() else 1  # Reading on will then name the damage.

    def _has_first_page(self) -> bool:
        try:
            read_image(self.path)
        except InputError:
            return False
        return True

    @property
    def is_still(self) -> bool:
        """Whether it is a single image."""
        return self._pages == 1

    @property
    def files(self) -> list[Path]:
        """The files that its frames come from."""
        return list(self.stills.values()) or [self.video or self.path]

    @property
    def _is_seq(self) -> bool:
        return self.path.suffix.lower() == ".seq"

    def _length(self) -> int:
        if self.stills:
            return max(self.stills) + 1
        (path,) = self.files
        if self._pages or not path.is_file():
            return self._pages
        return count_seq_frames(path) if self._is_seq else count_video_frames(path)

    def expected_frames(self, wanted: range = ALL_FRAMES) -> int:
        """About how many frames `frames` will give; 0 if it cannot be read."""
        if self.picked:
            return len(self.picked)
        if self.is_still or self.stills:
            return 1 if self.is_still else sum(number in wanted for number in self.stills)
        try:
            return len(range(wanted.start, min(wanted.stop, self._length()), wanted.step))
        except InputError, OSError:
            return 0

    def index(self, stop: int) -> Index:
        """Its length up to frame `stop`, and where `read` can enter it. This reads a video's packets."""
        if self.stills or self._pages or self._is_seq or not self.files[0].is_file():
            return Index(min(self._length(), stop))
        return index_video(self.files[0], stop)

    def frames(self, wanted: range = ALL_FRAMES) -> Iterator[Frame]:
        """Decode the wanted frames in order; a single image is always wanted.

        Damage raises an error, but only after every frame that can be read.
        """
        return raising_damage(self, self.read(wanted))

    def read(
        self, wanted: range, entry: Entry | None = None, decoder: Decoder | None = None
    ) -> Iterator[Frame | Damage]:
        """The wanted frames in order, with whatever goes wrong given as damage, and never raised."""
        if self.picked:
            wanted = range(self.picked[0], self.picked[-1] + 1, wanted.step)
        try:
            for item in self._read(wanted, entry, decoder):
                if self.picked and isinstance(item, Frame) and item.number not in self.picked:
                    continue
                if self.rate and isinstance(item, Frame) and item.time is None:
                    item = item._replace(time=item.number / self.rate)
                yield item
        except Exception as error:
            cause = str(error) if isinstance(error, InputError) else reason(error) or repr(error)
            yield Damage(cause.removeprefix(f"{self}: "))

    def _read(
        self, wanted: range, entry: Entry | None, decoder: Decoder | None
    ) -> Iterator[Frame | Damage]:
        path = self.files[0]
        if self.problem:
            raise self.problem
        if self.stills:
            yield from self._read_stills(wanted)
        elif path.is_dir():
            raise InputError("holds no images or videos (a sequence needs frames, or one video)")
        elif not path.is_file():
            refuse_special(path)
            raise InputError("no such file or folder")
        elif self.is_still:
            yield Frame(0, None, read_image(path))
        elif self._pages:
            yield from read_pages(path, wanted)
        elif self._is_seq:
            yield from read_seq(path, wanted)
        else:
            yield from decode_file(path, wanted, entry, decoder, self.rate)

    def _read_stills(self, wanted: range) -> Iterator[Frame | Damage]:
        for number, path in self.stills.items():
            if number not in wanted:
                continue
            try:
                pixels = read_image(path)
            except InputError as error:
                cause = str(error).removeprefix(f"{self.path}{os.sep}")
                yield Damage(f"lost ({cause})", 1)
            else:
                yield Frame(number, None, pixels)
