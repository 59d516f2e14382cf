"""DGL: the convolutions that have weights of their own."""

from __future__ import annotations

from autolint.interpreter.values.base import MISSING, Model
from autolint.models.libraries._stand_ins import layer

_CONVOLUTIONS = frozenset(
    "GraphConv RelGraphConv TAGConv GATConv GATv2Conv EGATConv DotGatConv SAGEConv SGConv "
    "GatedGraphConv GMMConv ChebConv EdgeConv GCN2Conv DenseGraphConv DenseSAGEConv".split()
)


def resolve(path: str) -> Model:
    package, _, name = path.rpartition(".")
    is_for_torch = package in ("dgl.nn", "dgl.nn.conv") or package.startswith("dgl.nn.pytorch")
    is_known = is_for_torch and name in _CONVOLUTIONS
    return layer(path, weights=True, modes=False) if is_known else MISSING
