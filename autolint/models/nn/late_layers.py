"""Layers that a module gets when it is too late for its optimizer to have them."""

from __future__ import annotations

from typing import TYPE_CHECKING

from autolint.autograd.events import Optimizer, Overlooked
from autolint.interpreter.values.base import Unknown, Val
from autolint.interpreter.values.objects import Instance
from autolint.models.conventions import is_forward
from autolint.models.nn.modules import is_module, leaves_of
from autolint.models.opaque.graph_inference import home
from autolint.models.state import tape
from autolint.models.tensor.values import known_usage
from autolint.syntax import ir
from autolint.syntax.blocks import called_name

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine


def note_replaced(vm: Machine, target: ir.Expr, previous: Instance, value: Instance) -> None:
    activation = vm.frame.activation
    in_forward = type(target) is ir.Attribute and is_forward(activation.function)
    if in_forward and value.site.activation is activation and previous.site.node is value.site.node:
        tape(vm).emit(Overlooked(vm.site(), leaves_of(vm, value), "remade"))
    old = set(leaves_of(vm, previous))
    for optimizer in tape(vm).events(Optimizer):
        # A variable that goes from one existing network to the next replaces neither.
        only_points = type(target) is ir.Name and value.site.clock < optimizer.site.clock
        if not (only_points or old.isdisjoint(optimizer.leaves)):
            tape(vm).emit(Overlooked(vm.site(), leaves_of(vm, value), "replaced", None, optimizer))


def note_added(vm: Machine, layer: Instance) -> None:
    """A `forward` builds it when it first knows the size, which is too late for an optimizer."""
    owner, is_new = vm.frame.activation.receiver, layer.site.activation is vm.frame.activation
    if not is_new or called_name(layer.site.node) in ("copy", "deepcopy"):
        return
    functions = (each.activation.function for each in vm.site().stack())
    if not (is_module(owner) and any(map(is_forward, functions))):
        return
    known = set(leaves_of(vm, owner))
    holders = (each for each in tape(vm).events(Optimizer) if not known.isdisjoint(each.leaves))
    if (optimizer := next(holders, None)) and (leaves := leaves_of(vm, layer)):
        tape(vm).emit(Overlooked(vm.site(), leaves, "added", None, optimizer))


def note_late_head(vm: Machine, holder: Unknown, head: Val) -> bool:
    """Whether a library's network gets new layers, after its parameters went to an optimizer."""
    known = known_usage(home(holder))
    if not (known and known.is_network and known.parameter and is_module(head)):
        return False
    owners = [each for each in tape(vm).events(Optimizer) if known.parameter.leaf in each.leaves]
    leaves = leaves_of(vm, head)
    if not (owners and leaves) or any(each.site.clock < owners[-1].site.clock for each in leaves):
        return False
    tape(vm).emit(Overlooked(vm.site(), leaves, "replaced", known.parameter, owners[-1]))
    return True
