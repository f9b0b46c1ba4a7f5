"""Things that hold frames: an image, a video, a `.seq` file, or a folder of frames."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from ..errors import InputError, reason
from .folders import child, children
from .frames import ALL_FRAMES, Frame
from .images import IMAGE_SUFFIXES, read_image
from .seq import count_seq_frames, read_seq
from .text import read_text
from .video import VIDEO_SUFFIXES, count_video_frames, read_video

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
    def of(cls, folder: Path) -> "SequenceInfo":
        """Read the folder's `seqinfo.ini`."""
        path = child(folder, "seqinfo.ini")
        if not path.exists():
            return cls()
        pairs = re.findall(r"^\s*(\w+)\s*[=:][ \t]*(\S.*?)\s*$", read_text(path), re.MULTILINE)
        entries = {key.lower(): value.strip("\"'") for key, value in pairs}
        if not entries:
            raise InputError(f"{path}: holds no name=value lines; is it saved as UTF-8?")
        try:
            rate, length = float(entries.get("framerate", 0)), int(entries.get("seqlength", 0))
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
    rate: float | None = None  # Frames a second of those files.
    video: Path | None = None  # The video that stands in for a folder's frames.
    problem: Exception | None = None  # Met while listing it, and raised when it is read.

    @classmethod
    def of_folder(cls, folder: Path, name: str) -> "Source":
        """A MOT sequence folder, which holds frames or one video, or a plain folder of frames."""
        info = SequenceInfo.of(folder)
        place = child(folder, info.frames_folder) if is_sequence(folder) else folder
        images, videos = children(place, IMAGE_SUFFIXES), children(folder, VIDEO_SUFFIXES)
        numbers = [int(path.stem) for path in images if path.stem.isdecimal()]
        if is_sequence(folder) and images and len(set(numbers)) == len(images):
            # MOT's frames are named by number, so a missing file must not shift the later ones.
            numbers = [number - min(numbers[0], 1) for number in numbers]
        else:
            numbers = list(range(len(images)))
        video = videos[0] if len(videos) == 1 and not images else None
        return cls(folder, name, dict(zip(numbers, images, strict=True)), info.rate, video)

    @property
    def is_still(self) -> bool:
        """Whether it is a single image."""
        return self.path.suffix.lower() in IMAGE_SUFFIXES and not self.stills and not self.video

    @property
    def files(self) -> list[Path]:
        """The files that its frames come from."""
        return list(self.stills.values()) or [self.video or self.path]

    def expected_frames(self, wanted: range = ALL_FRAMES) -> int:
        """About how many frames `frames` will give; 0 if it cannot be read."""
        if self.is_still or self.stills:
            return 1 if self.is_still else sum(number in wanted for number in self.stills)
        (path,) = self.files
        try:
            total = (
                count_seq_frames(path)
                if path.suffix.lower() == ".seq"
                else count_video_frames(path)
            )
        except (InputError, OSError):
            return 0
        return len(range(wanted.start, min(wanted.stop, total), wanted.step))

    def frames(self, wanted: range = ALL_FRAMES) -> Iterator[Frame]:
        """Decode the wanted frames in order; a single image is always wanted.

        Damage raises an error, but only after every frame that can be read.
        """
        path = self.files[0]
        try:
            if self.problem:
                raise self.problem
            if self.stills:
                yield from self._read_stills(wanted)
            elif not path.exists():
                raise InputError(f"{path}: no such file or folder")
            elif path.is_dir():
                raise InputError(
                    f"{path}: holds no images or videos (a sequence needs frames, or one video)"
                )
            elif self.is_still:
                yield Frame(0, None, read_image(path))
            else:
                yield from (read_seq if path.suffix.lower() == ".seq" else read_video)(path, wanted)
        except OSError as error:
            raise InputError(f"{path}: {reason(error)}") from error

    def _read_stills(self, wanted: range) -> Iterator[Frame]:
        errors = []
        for number, path in self.stills.items():
            if number in wanted:
                try:
                    yield Frame(number, number / self.rate if self.rate else None, read_image(path))
                except InputError as error:
                    errors.append(error)
        if errors:
            others = f" (and {len(errors) - 1} more frames)" if len(errors) > 1 else ""
            raise InputError(f"{errors[0]}{others}")
