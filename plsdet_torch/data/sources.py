"""Things that hold frames: an image, a video, or a MOT sequence folder."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from ..errors import InputError
from .frames import Frame
from .images import IMAGE_SUFFIXES, read_image
from .text import read_text
from .video import VIDEO_SUFFIXES, read_video


def natural_order(path: Path) -> list[str | int]:
    """A sort key under which `9.jpg` comes before `10.jpg`, whatever the letter case."""
    parts = re.split(r"(\d+)", path.name.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def children(folder: Path, suffixes: Collection[str] | None = None) -> list[Path]:
    """A folder's visible entries in natural order, or only those with one of the suffixes."""
    entries = sorted(folder.iterdir()) if folder.is_dir() else []
    visible = [path for path in entries if not path.name.startswith(".")]
    wanted = [path for path in visible if suffixes is None or path.suffix.lower() in suffixes]
    return sorted(wanted, key=natural_order)


def child(folder: Path, *names: str) -> Path:
    """`folder/name/...`, in whatever letter case it exists."""
    for name in names:
        exact = folder / name
        alike = (path for path in children(folder) if path.name.casefold() == name.casefold())
        folder = exact if exact.exists() else next(alike, exact)
    return folder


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
        entries = {key.lower(): value for key, value in pairs}
        if not entries:
            raise InputError(f"{path}: holds no name=value lines; is it saved as UTF-8?")
        try:
            rate, length = float(entries.get("framerate", 0)), int(entries.get("seqlength", 0))
        except ValueError as error:
            raise InputError(f"{path}: frameRate and seqLength must be numbers ({error})") from error
        return cls(entries.get("imdir", "img1"), rate if rate > 0 else None, length if length > 0 else None)


def _read_sequence(folder: Path) -> Iterator[Frame]:
    info = SequenceInfo.of(folder)
    images = children(child(folder, info.frames_folder), IMAGE_SUFFIXES)
    if not images:
        videos = children(folder, VIDEO_SUFFIXES)
        if len(videos) != 1:
            raise InputError(f"{folder}: needs frames in {info.frames_folder}/ or exactly one video")
        yield from read_video(videos[0])
        return
    # Frames named by number keep it, so that a missing file does not shift the later ones.
    numbered = all(path.stem.isdecimal() for path in images)
    first = min(int(images[0].stem), 1) if numbered else 0
    for position, path in enumerate(images):
        number = int(path.stem) - first if numbered else position
        yield Frame(number, number / info.rate if info.rate else None, read_image(path))


@dataclass(frozen=True)
class Source:
    """A file or sequence folder, and the relative name under which its results are kept."""

    path: Path
    name: str

    @property
    def is_still(self) -> bool:
        """Whether it is a single image."""
        return self.path.suffix.lower() in IMAGE_SUFFIXES and not self.path.is_dir()

    def frames(self) -> Iterator[Frame]:
        """Decode its frames, in order."""
        if not self.path.exists():
            raise InputError(f"{self.path}: no such file or folder")
        if self.is_still:
            yield Frame(0, None, read_image(self.path))
        else:
            yield from _read_sequence(self.path) if self.path.is_dir() else read_video(self.path)
