"""PASCAL VOC: an XML file for each image, with one-based inclusive corners."""

from pathlib import Path
from xml.etree import ElementTree

from ..folders import child
from ..text import malformed, read_text
from .model import LOOKALIKES, PEOPLE, Clip, Dataset, Labels
from .stills import Pictures, backgrounds, label_files

_SPLIT_LISTS = {"train": ["train.txt", "trainval.txt"], "test": ["test.txt", "val.txt"]}


def _labels(path: Path) -> Labels:
    rows = []
    with malformed(path, "VOC labels"):
        root = ElementTree.fromstring(read_text(path).lstrip())
        if root.tag != "annotation":
            raise ValueError(f"its root is <{root.tag}>, not <annotation>")
        for item in root.findall("object"):
            if (name := item.findtext("name", "").strip().lower()) in PEOPLE | LOOKALIKES:
                corners = {side.tag: float(side.text or "") for side in item.findall("bndbox/*")}
                left, top = corners["xmin"] - 1, corners["ymin"] - 1
                ignore = name in LOOKALIKES or item.findtext("difficult", "").strip() == "1"
                rows.append([left, top, corners["xmax"] - left, corners["ymax"] - top, ignore, 1])
        return Labels.of_rows(rows)


def read_voc(folder: Path, split: str) -> Dataset | None:
    """None if the folder has another layout. `ImageSets/Main` chooses the split, if it is there."""
    paths = label_files(folder, ".xml", "annotations")
    if not paths:
        return None
    lists = (child(folder, "ImageSets", "Main", name) for name in _SPLIT_LISTS[split])
    if chosen := next((path for path in lists if path.is_file()), None):
        stems = set(map(str.strip, read_text(chosen).splitlines()))
        paths = [path for path in paths if path.stem in stems]
    pictures = Pictures(images if (images := child(folder, "JPEGImages")).is_dir() else folder)
    clips = [Clip(pictures.find(path.stem), {0: _labels(path)}) for path in paths]
    return Dataset(clips, backgrounds(folder), "plain")
