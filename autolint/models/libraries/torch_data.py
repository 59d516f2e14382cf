"""Data loaders, and the model zoos from which trainable modules come."""

from __future__ import annotations

from typing import TYPE_CHECKING

from autolint.interpreter.values.base import Args, Kwargs, Model, Unknown, Val
from autolint.interpreter.values.objects import Class, Instance

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine


def _data(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    """Its batches are unknown; a graph that goes in may come out again."""
    vm.domain.escape(vm, [arg for arg in args if not isinstance(arg, Instance)])
    return Unknown()


_DATASET = Class("torch.utils.data.Dataset", [], {})

MODELS: dict[str, Model] = {
    "torch.utils.data.DataLoader": _data,
    "torch.utils.data.dataloader.DataLoader": _data,
    "torch.utils.data.TensorDataset": _data,
    "torch.utils.data.Dataset": _DATASET,
}
