"""Bringing the contents of an older model file up to the current format.

A step states its version's constants itself, so that no later default changes what a file finds.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

Contents = tuple[dict[str, Any], dict[str, Tensor]]  # The settings and the state.


def _verifier_to_version_2(name: str, depth: int, state: dict[str, Tensor]) -> None:
    """Rename a verifier's tensors to those of `torch.nn`'s layers."""
    names = {
        "centre": "mean",
        "scale": "inverse_std",
        "weight": "head.weight",
        "bias": "head.bias",
    }
    for layer in range(depth + 1):
        block = f"features.{layer}" if layer < depth else "hidden"
        names |= {
            f"layers.{layer}.weight": f"{block}.linear.weight",
            f"layers.{layer}.gain": f"{block}.norm.weight",
            f"layers.{layer}.bias": f"{block}.norm.bias",
            f"layers.{layer}.mean": f"{block}.norm.running_mean",
            f"layers.{layer}.variance": f"{block}.norm.running_var",
        }
        state[f"{name}.network.{block}.norm.num_batches_tracked"] = torch.tensor(0)
    for old, new in names.items():
        state[f"{name}.network.{new}"] = state.pop(f"verifiers.{name}.network.{old}")


def _to_version_2(kind: str, settings: dict[str, Any], state: dict[str, Tensor]) -> None:
    if "channels" in settings:
        settings["channels"] = settings["channels"] | {"oversize": 1.0}
        settings["edge_bonus"] = 0.0
    if kind == "channel":
        settings |= {"peak_trees": 0, "coarse_to_fine": False}
    if kind != "verified":
        return
    settings["min_objectness"] = settings.pop("least_presence")
    settings["scoring"] = {
        "sifter_weight": 1 / 3,
        "judge_weight": 1 / 3,
        "vote_weight": 1.0,
        "usual_votes": 2.0,
        "mirror_judge": True,
        "edge_margin": 0.3,
        "edge_share": 1.0,
        "edge_power": 0.5,
        "height_tolerance": 1.3,
    }
    settings["rescore"] = False
    outputs = {"widths": False, "shift_std": 0.1, "scale_std": 0.2, "max_delta": 0.6}
    for name in "sifter", "judge":
        settings[name] = settings[name] | outputs
        _verifier_to_version_2(name, len(settings[name]["layers"]["widths"]), state)


_STEPS: list[Callable[[str, dict[str, Any], dict[str, Tensor]], None]] = [_to_version_2]
FORMAT_VERSION = len(_STEPS) + 1


def migrate(
    version: int, kind: str, settings: dict[str, Any], state: dict[str, Tensor]
) -> Contents:
    """The settings and the state as the current version would have stored them."""
    settings = dict(settings)
    state = dict(state)
    for step in _STEPS[version - 1 :]:
        step(kind, settings, state)
    return settings, state
