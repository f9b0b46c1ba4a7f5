"""Finding the images that per-image labels refer to."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from pathlib import Path

from ...errors import InputError
from ..folders import child, children, descendants
from ..images import IMAGE_SUFFIXES, upright_size
from ..names import NameIndex
from ..sources import Source
from ..text import Notes, listing, read_text
from .model import NOBODY, Clip, Labels


class Pictures:
    """The images at any depth below a folder, named by their paths from `root` or from the folder."""

    def __init__(self, folder: Path, root: Path | None = None) -> None:
        self._folder = folder
        self._root = root or folder
        self._claimed: dict[Path, str] = {}

    @cached_property
    def paths(self) -> list[Path]:
        """All of them."""
        return list(descendants(self._folder, IMAGE_SUFFIXES))

    @cached_property
    def _index(self) -> NameIndex[Path]:
        return NameIndex((path.relative_to(self._folder).as_posix(), path) for path in self.paths)

    def find(self, name: str) -> Source:
        """The image of that name. It need not exist, since scoring result files needs no images."""
        # Labelling tools write the paths of their own storage.
        path = self._index.find(name) or self._index.find_moved(name)
        if path is None:
            has_suffix = Path(name).suffix.lower() in IMAGE_SUFFIXES
            return Source(self._folder / (name if has_suffix else f"{name}.jpg"), name)
        if (other := self._claimed.setdefault(path, name)) != name:
            raise InputError(f"{path}: could be the labels' {other} or their {name}")
        return Source(path, path.relative_to(self._root).as_posix())

    def clips(
        self, files: Sequence[Path], read: Callable[[Path, Source], Labels], notes: Notes | None
    ) -> list[Clip]:
        """A clip for each label file, which is named as its image. `notes` hears of the other images."""
        sources = [self.find(path.stem) for path in files]
        clips = [
            Clip(image, {0: read(path, image)}) for path, image in zip(files, sources, strict=True)
        ]
        unlabelled = [
            path for path in self.paths if path not in self._claimed and path.parent.name != "neg"
        ]
        if notes is not None and unlabelled:
            note_unlabelled(self._folder, unlabelled, notes)
        return clips


def note_unlabelled(folder: Path, images: Sequence[Path], notes: Notes, advice: str = "") -> None:
    """Say which images were left out for want of labels."""
    notes.add(
        f"{folder}: images with no label file are left out ({len(images):,}): "
        f"{listing(path.name for path in images)}{advice}"
    )


def check_stated_size(labels: Path, image: Path, width: float, height: float) -> None:
    """Refuse labels that were drawn on a picture of another size. A size of 0 says nothing."""
    if width and height and image.is_file() and (size := upright_size(image)) != (width, height):
        cause = "drawn on it unturned" if size == (height, width) else "drawn on a resized copy"
        raise InputError(
            f"{labels}: says that {image.name} is {width:g}×{height:g}, but upright it is "
            f"{size[0]}×{size[1]}; were the boxes {cause}?"
        )


def list_entries(path: Path) -> list[str]:
    """The lines of a list of images. One may start with `#`, but `# ` starts a comment."""
    lines = (line.strip().strip(",;").strip('"') for line in read_text(path).splitlines())
    return [line.replace("\\", "/") for line in lines if line and not line.startswith("# ")]


def note_missing(path: Path, entries: Iterable[str], notes: Notes) -> None:
    """Say which entries of a split's list have no file."""
    if missing := list(entries):
        notes.add(
            f"{path}: entries with no file are left out ({len(missing):,}): {listing(missing)}"
        )


def backgrounds(folder: Path) -> list[Clip]:
    """The person-free images in `neg/`."""
    images = children(child(folder, "neg"), IMAGE_SUFFIXES)
    return [Clip(Source(path, f"neg/{path.name}"), {0: NOBODY}) for path in images]


def subfolder_or_self(folder: Path, name: str) -> Path:
    """`folder/name` if there is one, or else the folder."""
    inner = child(folder, name)
    return inner if inner.is_dir() else folder


def label_files(folder: Path, suffix: str, *subfolders: str) -> list[Path]:
    """The files with a suffix in the first of the subfolders that has any, or else in the folder."""
    places = [*(child(folder, name) for name in subfolders), folder]
    return next(filter(None, (children(place, {suffix}) for place in places)), [])
