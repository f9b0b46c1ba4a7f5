"""OpenCV's full-body Haar cascade as a first stage: the baseline of the online-regression paper's Table 1."""

import tempfile
from pathlib import Path
from xml.etree import ElementTree

import cv2
import numpy as np
import torch

from plsdet_torch.features.blocks import HEIGHT
from plsdet_torch.models.pls_scene import PlsScene

_WINDOW = 14, 28  # Haar's width and height.
_STEP = 2  # Pixels between the places that OpenCV tries.


class HaarStage:
    """Passes the windows that the cascade's first `stages` stages accept."""

    threshold = gate_threshold = 0.5

    def __init__(self, stages: int) -> None:
        tree = ElementTree.parse(Path(cv2.data.haarcascades) / "haarcascade_fullbody.xml")
        listed = tree.find("cascade/stages")
        del listed[stages:]
        tree.find("cascade/stageNum").text = str(len(listed))
        cv2.setNumThreads(1)
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "cascade.xml"
            path.write_text(
                f'<?xml version="1.0"?>\n{ElementTree.tostring(tree.getroot(), "unicode")}\n'
            )
            self._cascade = cv2.CascadeClassifier(str(path))

    def score(self, scene: PlsScene, windows: torch.Tensor) -> torch.Tensor:
        """Shrink the canvas until its windows have Haar's size, and give each the nearest verdict."""
        factor = _WINDOW[1] / HEIGHT
        grey = cv2.cvtColor(cv2.merge(list(scene.canvas.pixels.cpu().numpy())), cv2.COLOR_RGB2GRAY)
        small = cv2.resize(grey, None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA)
        hits = np.array(
            self._cascade.detectMultiScale(small, 2, 0, minSize=_WINDOW, maxSize=_WINDOW), int
        ).reshape(-1, 4)
        accepted = torch.zeros(small.shape, device=windows.device)
        accepted[hits[:, 1] // _STEP, hits[:, 0] // _STEP] = 1
        return accepted[(scene.origins(windows) * factor / _STEP).round().long().unbind(1)]
