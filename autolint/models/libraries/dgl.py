"""DGL: the convolutions that have weights of their own, and a graph's local scope."""

from __future__ import annotations

from typing import TYPE_CHECKING

from autolint.interpreter.values.base import MISSING, Model, Unknown, Value
from autolint.models.libraries._stand_ins import layer
from autolint.syntax import ir

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine

_FEATURES = ("ndata", "edata", "srcdata", "dstdata")
_CONVOLUTIONS = frozenset(
    "GraphConv RelGraphConv TAGConv GATConv GATv2Conv EGATConv DotGatConv SAGEConv SGConv "
    "GatedGraphConv GMMConv ChebConv EdgeConv GCN2Conv DenseGraphConv DenseSAGEConv".split()
)


def resolve(path: str) -> Model:
    package, _, name = path.rpartition(".")
    is_for_torch = package in ("dgl.nn", "dgl.nn.conv") or package.startswith("dgl.nn.pytorch")
    is_known = is_for_torch and name in _CONVOLUTIONS
    return layer(path, weights=True, modes=False) if is_known else MISSING


class _LocalScope(Value):
    """On exit, the graph has the features again that it had when the scope was made."""

    def __init__(self, vm: Machine, graph: Unknown) -> None:
        stores = (graph.get_attr(vm, name) for name in _FEATURES)
        self._saved = [(each, dict(each.parts)) for each in stores if isinstance(each, Unknown)]

    def exit(self, vm: Machine) -> None:
        for store, features in self._saved:
            store.parts.clear()
            store.parts.update(features)


def scope(vm: Machine) -> Value | None:
    """The scope, if that is what the `with` statement at hand asks of an opaque graph."""
    match vm.node:
        case ir.Call(function=ir.Attribute(name="local_scope", owner=ir.Name() as variable)):
            if isinstance(graph := vm.look_up(variable.name), Unknown):
                return _LocalScope(vm, graph)
    return None
