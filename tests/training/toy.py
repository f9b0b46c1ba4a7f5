"""Generated data, and settings with which each recipe learns it in seconds."""

import math

import numpy as np

from plsdet_torch import load
from plsdet_torch.data.labels import read_dataset
from plsdet_torch.evaluation import PROTOCOLS, detect_labelled, evaluate
from plsdet_torch.training import load_recipe
from tests.media import toy_scene, write_text, write_video

COMMON = "--validation_share 0.3 --detector.min_height 90"
POOL = f"{COMMON} --negatives.per_round 100 --negatives.pool 250 --negatives.min_height 90"
TREES = f"{POOL} --rounds [8,32] --boosting.learning_rate 0.5 --negatives.misplaced 20 --positives.jitter 0"
SPARSE = f"{TREES} --selection.iterations 5"
NETWORKS = (
    f"{COMMON} --proposer.rounds [8,32] --proposer.negatives.per_round 200 "
    "--proposer.negatives.misplaced 50 --proposer.negatives.min_height 80 "
    "--proposer.positives.random_samples 6 --rounds 2 --sampling.per_person 12 "
    "--sampling.proposals 300 --sampling.min_height 80 --optimiser.epochs 2 --optimiser.batch_size 32"
)
QUICK = {
    "acf": TREES,
    "ldcf": TREES,
    "dwspls": SPARSE,
    "dwspls-caltech": SPARSE,
    "pls": f"{POOL} --rounds 2 --components 3",
    "default": NETWORKS,
    "default-full": NETWORKS,
    "finetune": NETWORKS,
}
# For tests in which a run has only to finish.
BRIEF = "--sampling.per_person", "4", "--sampling.proposals", "60", "--optimiser.epochs", "1"


def recipe(name="acf", *more):
    return load_recipe(name, [*QUICK[name].split(), *more])


def recall(model, data):
    detector = load(model, device="cpu", min_height=90, threshold=-math.inf)
    frames = detect_labelled(detector, read_dataset(data).clips)
    return evaluate(frames, PROTOCOLS["inria"]).recall_at(1)


def write_walk(folder, frames, labelled=None, seed=2, **options):
    """A MOT sequence with one figure in each frame, of which only some may be `labelled`."""
    random = np.random.default_rng(seed)
    scenes = [toy_scene(random, 1) for _ in range(frames)]
    write_video(folder / "walk.mp4", [image for image, _ in scenes], **options)
    rows = (
        f"{number + 1},1,{box[0] + 1},{box[1] + 1},41,100,1\n"
        for number, (_, (box,)) in enumerate(scenes)
        if labelled is None or number in labelled
    )
    write_text(folder / "gt/gt.txt", "".join(rows))
    return folder
