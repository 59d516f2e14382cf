"""torch_geometric: its layers, its pooling, and subclasses of `MessagePassing`."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from autolint.interpreter.values.base import MISSING, Args, Kwargs, Model, Unknown, Val
from autolint.interpreter.values.functions import Function
from autolint.interpreter.values.objects import Instance
from autolint.models.libraries._stand_ins import computed, differentiable, layer, network
from autolint.models.tensor.values import as_tensor, contents, tensors_in

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine

_WITHOUT_WEIGHTS = frozenset(
    "APPNP EdgeConv DynamicEdgeConv GINConv GINEConv HeteroConv LGConv PointNetConv PPFConv "
    "SimpleConv WLConvContinuous GraphSizeNorm InstanceNorm PairNorm".split()
)
_WITH_WEIGHTS = re.compile(
    r"(?!WL)\w+Conv|BatchNorm|GraphNorm|LayerNorm|Linear|MLP|(?:TopK|SAG)Pooling"
)
_WITH_MODES = frozenset({"MLP", "GENConv", "GPSConv", "BatchNorm"})
_NETWORKS = frozenset(
    "GCN GraphSAGE GIN GAT PNA EdgeCNN SchNet DimeNet GraphUNet AttentiveFP".split()
)
_FUNCTIONS = frozenset("global_add_pool global_max_pool global_mean_pool scatter softmax".split())


def _gathered(vm: Machine, values: Args) -> Val:
    for each in contents(values):
        as_tensor(vm, each)
    return computed(vm, "propagate", tensors_in(values))


def _call_hook(vm: Machine, module: Instance, name: str, first: Args, given: Kwargs) -> Val:
    """Its parameters are filled by name: `x_i` and `x_j` are the rows of `x` at an edge's ends."""
    hook, node = module.cls.find(name), vm.node
    if not isinstance(hook, Function):
        return first[0] if first else _gathered(vm, list(given.values()))
    named: Kwargs = {}
    for parameter in hook.node.parameters[1 + len(first) :]:
        source = parameter.name[:-2] if parameter.name.endswith(("_i", "_j")) else ""
        if parameter.name in given:
            named[parameter.name] = given[parameter.name]
        elif source in given:
            rows = given[source]
            named[parameter.name] = None if rows is None else _gathered(vm, [rows])
        elif "star" not in parameter.kind:
            named[parameter.name] = Unknown(parameter.name)
    result = vm.call(hook, [module, *first], named)
    vm.node = node
    return result


def _propagate(vm: Machine, module: Instance, args: Args, kwargs: Kwargs) -> Val:
    # With a sparse matrix, this method would run instead of the other two.
    if module.cls.find("message_and_aggregate") is not MISSING:
        vm.domain.escape(vm, [module])
    messages = _call_hook(vm, module, "message", [], kwargs)
    aggregated = _call_hook(vm, module, "aggregate", [messages], kwargs)
    given = [value for name, value in module.attrs.items() if name.startswith("given")]
    result = computed(vm, "propagate", tensors_in([aggregated]), next(iter(given), None))
    return _call_hook(vm, module, "update", [result], kwargs)


def resolve(path: str) -> Model:
    if not path.startswith(("torch_geometric.nn.", "torch_geometric.utils.")):
        return MISSING
    name = path.rpartition(".")[2]
    if name == "MessagePassing":
        return layer(path, weights=False, modes=False, extra={"propagate": _propagate})
    if name in _WITHOUT_WEIGHTS or _WITH_WEIGHTS.fullmatch(name):
        return layer(path, weights=name not in _WITHOUT_WEIGHTS, modes=name in _WITH_MODES)
    if name in _NETWORKS:
        return network("torch_geometric")
    return differentiable(name) if name in _FUNCTIONS else MISSING
