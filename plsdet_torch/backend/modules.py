"""Modules whose kernels read tables that follow from the stored state."""

from collections.abc import Mapping

from torch import Tensor, nn


class DerivingModule(nn.Module):
    """A module that calls `derive` again whenever a state is loaded into it."""

    def __init__(self) -> None:
        super().__init__()
        self.register_load_state_dict_post_hook(_derive_again)

    def derive(self) -> None:
        """Check the stored tensors, and compute whatever follows from them."""


def _derive_again(module: DerivingModule, incompatible_keys: object) -> None:
    module.derive()


def child_state(state: Mapping[str, Tensor], child: str) -> dict[str, Tensor]:
    """The part of a `state_dict` that belongs to one child module."""
    prefix = f"{child}."
    return {
        name.removeprefix(prefix): tensor
        for name, tensor in state.items()
        if name.startswith(prefix)
    }
