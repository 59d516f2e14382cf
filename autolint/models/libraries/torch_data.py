"""Datasets and their loaders."""

from __future__ import annotations

from typing import TYPE_CHECKING

from autolint.autograd.graph import CERTAIN
from autolint.interpreter.values.base import (
    UNKNOWN_REST,
    Args,
    Items,
    Kwargs,
    Model,
    Plain,
    Unknown,
    Val,
    Value,
    argument,
)
from autolint.interpreter.values.objects import Class, Instance
from autolint.interpreter.values.sequences import Seq
from autolint.models.tensor.values import TensorValue

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine


def _data(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    """Its batches are unknown; a graph that goes in may come out again."""
    vm.domain.escape(vm, [arg for arg in args if not isinstance(arg, Instance)])
    return Unknown()


class _Rows(Unknown):
    """A `TensorDataset` of computed tensors, or its loader. Every batch leads back there."""

    def __init__(self, columns: Args) -> None:
        super().__init__()
        self._columns = columns

    def iterate(self, vm: Machine) -> Items:
        node = vm.node

        def batch(index: int, last: bool) -> Val:
            vm.node = node
            rows = (each.get_item(vm, Plain()) for each in self._columns if isinstance(each, Value))
            return Seq("list", list(rows), born=vm.clock)

        return Items(make=batch, size=self.length(vm))


def _tensor_dataset(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    has_history = any(isinstance(each, TensorValue) and _has_had_a_graph(each) for each in args)
    return _Rows(args) if has_history else _data(vm, args, kwargs)


def _has_had_a_graph(tensor: TensorValue) -> bool:
    node = tensor.node
    return bool(node.parents and node.exists == CERTAIN if node else tensor.cuts)


def _loader(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    dataset = argument(args, kwargs, 0, "dataset")
    is_plain = kwargs.keys().isdisjoint(("collate_fn", UNKNOWN_REST))
    return dataset if isinstance(dataset, _Rows) and is_plain else _data(vm, args, kwargs)


_DATASET = Class("torch.utils.data.Dataset", [], {})

MODELS: dict[str, Model] = {
    "torch.utils.data.DataLoader": _loader,
    "torch.utils.data.dataloader.DataLoader": _loader,
    "torch.utils.data.TensorDataset": _tensor_dataset,
    "torch.utils.data.Dataset": _DATASET,
}
