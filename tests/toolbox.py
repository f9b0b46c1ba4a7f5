"""Files of Dollár's toolbox and of the peers, read into our types so that they serve as oracles."""

import csv
from collections import defaultdict

import numpy as np
import scipy.io
import torch

from plsdet_torch import Detections, Detector
from plsdet_torch.boxes import from_xywh
from plsdet_torch.features.channels import ChannelSettings
from plsdet_torch.features.extractor import ChannelFeatures
from plsdet_torch.features.geometry import Window
from plsdet_torch.learn.forest import Forest
from plsdet_torch.models.channel import ChannelModel, ChannelModelSettings

TEST_OFFSET = 0.01  # Added to every leaf for the published figures.


def _complete_trees(classifier):
    """The toolbox links nodes by index and may stop early; ours are complete and in heap order."""
    child = classifier["child"].astype(int).T
    tree, node = np.arange(len(child))[:, None], np.zeros((len(child), 1), int)
    features, thresholds = [], []
    for _ in range(classifier["depth"].max()):
        features.append(classifier["fids"].T[tree, node])
        thresholds.append(classifier["thrs"].T[tree, node])
        left = child[tree, node]
        pairs = np.where(left > 0, left - 1, node), np.where(left > 0, left, node)
        node = np.stack(pairs, 2).reshape(len(child), -1)
    return np.hstack(features).astype(int), np.hstack(thresholds), classifier["hs"].T[tree, node]


def load_toolbox_model(path):
    model = scipy.io.loadmat(path, simplify_cells=True)["detector"]
    pyramid, stored = model["opts"]["pPyramid"], np.asarray(model["opts"].get("filters", []))
    count = stored.shape[3] if stored.ndim == 4 else 0
    filters = torch.empty(10, 0, 5, 5)
    if count:
        filters = torch.tensor(stored[::-1, ::-1].transpose(2, 3, 0, 1).copy())
    channels = ChannelSettings(shrink=int(pyramid["pChns"]["shrink"]), filters=count)
    features = ChannelFeatures(Window(), channels, torch.tensor(pyramid["lambdas"]), filters)
    index, thresholds, leaves = _complete_trees(model["clf"])
    bank, channel, column, row = np.unravel_index(index, (max(count, 1), 10, 16, 32))
    index = np.ravel_multi_index((channel, bank, row, column), (10, max(count, 1), 32, 16))
    forest = Forest(
        torch.tensor(index), torch.tensor(thresholds), torch.tensor(leaves + TEST_OFFSET)
    )
    settings = ChannelModelSettings(channels=channels, min_height=100)
    return Detector(ChannelModel(settings, features, forest, torch.full((len(forest),), -1.0)))


def reference_pairs(path, dataset):
    """(labels, detections) for each frame, from rows of image name, x, y, width, height, score."""
    rows = defaultdict(list)
    with path.open() as file:
        for name, *numbers in csv.reader(file):
            rows[name].append(list(map(float, numbers)))
    for clip in dataset.clips:
        for number, labels in clip.labels.items():
            name = clip.source.name if clip.source.is_still else f"{number + 1:06}.jpg"
            table = torch.tensor(rows[name], dtype=torch.float64).reshape(-1, 5)
            yield labels, Detections(from_xywh(table[:, :4]), table[:, 4])
