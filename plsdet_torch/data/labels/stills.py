"""Finding the images that per-image labels refer to."""

from pathlib import Path

from ..folders import child, children, descendants
from ..images import IMAGE_SUFFIXES
from ..names import NameIndex
from ..sources import Source
from .model import NOBODY, Clip


class Pictures:
    """The images at any depth below a folder."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.paths = list(descendants(folder, IMAGE_SUFFIXES))
        self._index = NameIndex((self.name(path), path) for path in self.paths)

    def name(self, path: Path) -> str:
        """An image's path from the folder."""
        return path.relative_to(self._folder).as_posix()

    def find(self, name: str) -> Source:
        """The image of that name. It need not exist, since scoring result files needs no images."""
        path = self._index.find(name)
        if path is None:
            has_suffix = Path(name).suffix.lower() in IMAGE_SUFFIXES
            return Source(self._folder / (name if has_suffix else f"{name}.jpg"), name)
        return Source(path, self.name(path))


def backgrounds(folder: Path) -> list[Clip]:
    """The person-free images in `neg/`."""
    images = children(child(folder, "neg"), IMAGE_SUFFIXES)
    return [Clip(Source(path, f"neg/{path.name}"), {0: NOBODY}) for path in images]


def label_files(folder: Path, suffix: str, *subfolders: str) -> list[Path]:
    """The files with a suffix in the first of the subfolders that has any, or else in the folder."""
    places = [*(child(folder, name) for name in subfolders), folder]
    return next(filter(None, (children(place, {suffix}) for place in places)), [])
