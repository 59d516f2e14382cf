"""What assignments, containers and dropped results do to the tape."""

from __future__ import annotations

from typing import TYPE_CHECKING

from autolint.autograd.events import (
    Discarded,
    Grew,
    LeafReplaced,
    NonLeafUse,
    Optimizer,
    Overlooked,
    Uncalled,
)
from autolint.autograd.graph import CERTAIN, LIKELY, Binding, Leaf, Node, ancestors
from autolint.interpreter.context import Site
from autolint.interpreter.values.base import Val
from autolint.interpreter.values.mappings import Map
from autolint.interpreter.values.objects import Instance
from autolint.interpreter.values.sequences import Seq
from autolint.models.nn.modules import is_module, leaves_of
from autolint.models.state import state, tape
from autolint.models.tensor.values import CONTAINERS, TensorValue, tensors_in, tracked
from autolint.syntax import ir

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine

_MOST_NAMED = 16
_SUMS = frozenset({"add", "add_", "sub", "sub_", "cat", "div", "lerp", "stack"})
_CYCLE_METHODS = ("backward", "step", "zero_grad")


def assigned(vm: Machine, target: ir.Expr, value: Val, previous: Val) -> None:
    if type(value) is TensorValue:
        _tensor_assigned(vm, target, value, Binding(vm.site(), value, previous))
    elif isinstance(value, CONTAINERS):
        _container_assigned(vm, target, value, previous)
    elif (tensor := tracked(value)) is not None:
        _tensor_assigned(vm, target, tensor, Binding(vm.site(), value, previous))
    elif previous is not value and is_module(previous) and is_module(value):
        _replaced_layer(vm, target, previous, value)
    elif type(target) is ir.Attribute and isinstance(value, Instance) and not is_module(value):
        state(vm).stored_at.setdefault(value, vm.site())


def _container_assigned(vm: Machine, target: ir.Expr, value: Seq | Map, previous: Val) -> None:
    binding = Binding(vm.site(), value, previous)
    if isinstance(target, ir.Attribute):
        state(vm).stored_at.setdefault(value, binding.site)
    for tensor in tensors_in([value])[:_MOST_NAMED]:
        if (node := tensor.node) is not None:
            node.bindings += (binding,)


def _tensor_assigned(vm: Machine, target: ir.Expr, tensor: TensorValue, binding: Binding) -> None:
    site, node, old = binding.site, tensor.node, tracked(binding.previous)
    if old is not None and old is not tensor and old.leaf and old.leaf in tensor.from_grads:
        tape(vm).emit(LeafReplaced(site, old.leaf, tensor))
    if node is None:
        return
    node.bindings += (binding,)
    if not node.parents or node.exists < LIKELY:
        return
    if type(target) is ir.Attribute and _wraps_new_parameter(tensor, site):
        tape(vm).emit(NonLeafUse(site, tensor, node, "kept as parameter", CERTAIN))
    elif old is not None and site.iteration is not None:
        _note_growth(vm, site, node, old, tensor)


def _wraps_new_parameter(tensor: TensorValue, site: Site) -> bool:
    """Whether it is computed from a Parameter that this statement made and that nothing keeps."""
    node = tensor.node
    return node is not None and any(
        isinstance(parent, Leaf)
        and parent.tensor.op == "Parameter"
        and not parent.bindings
        and parent.site.activation is site.activation
        and isinstance(parent.site.node, ir.Call)
        and getattr(parent.site.node.function, "name", "") == "Parameter"
        and parent.site.statement is site.statement
        for parent in node.parents
    )


def _note_growth(
    vm: Machine, site: Site, node: Node, old: TensorValue | None, tensor: TensorValue
) -> None:
    before = old.node if old is not None and old is not tensor else None
    if old is tensor:  # Changed in place, so its earlier node is a parent.
        before = node.parents[0] if node.site.clock >= site.clock - 4 and node.parents else None
    if before is None or isinstance(before, Leaf) or site.loop_since(before.site) is None:
        return
    if node.op in _SUMS and before in ancestors([node], since=before.serial):
        tape(vm).emit(Grew(site, node, None, before, bool(tensor.scalar)))


def _replaced_layer(vm: Machine, target: ir.Expr, previous: Instance, value: Instance) -> None:
    activation = vm.frame.activation
    in_forward = (
        type(target) is ir.Attribute and getattr(activation.function, "name", "") == "forward"
    )
    if in_forward and value.site.activation is activation and previous.site.node is value.site.node:
        tape(vm).emit(Overlooked(vm.site(), leaves_of(vm, value), "remade"))
    old = set(leaves_of(vm, previous))
    for optimizer in tape(vm).events(Optimizer):
        if not old.isdisjoint(optimizer.leaves):
            tape(vm).emit(Overlooked(vm.site(), leaves_of(vm, value), "replaced", None, optimizer))


def collected(vm: Machine, container: Val, value: Val) -> None:
    if vm.iteration is None:
        return
    for tensor in () if is_module(value) else tensors_in([value], objects=True)[:_MOST_NAMED]:
        node = tensor.node
        if node is not None and node.exists >= LIKELY and not isinstance(node, Leaf):
            site = vm.site()
            node.bindings += (Binding(site, container, None),)
            tape(vm).emit(Grew(site, node, container, None, bool(tensor.scalar)))


def discarded(vm: Machine, statement: ir.Evaluate, value: Val, since: int) -> None:
    expression = statement.value
    if statement.displayed:
        return
    if isinstance(expression, ir.Attribute) and expression.name in _CYCLE_METHODS:
        tape(vm).emit(Uncalled(vm.site(), expression.name))
    elif isinstance(value, TensorValue) and value.site.node is expression:
        # In `x.copy_(y).view_as(x)`, the write is the point.
        is_written = any(write.site.clock > since for write in value.storage.writes[-1:])
        if value.site.clock > since and not is_written and (source := value.source) is not None:
            tape(vm).emit(Discarded(value.site, value.op, source, source.node))
