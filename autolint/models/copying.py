"""`copy.copy` and `copy.deepcopy`."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from autolint.autograd.graph import MAYBE, Leaf
from autolint.autograd.weights import StateTaken
from autolint.interpreter.values.base import MISSING, Plain, Unknown, Val, Value
from autolint.interpreter.values.mappings import Map
from autolint.interpreter.values.objects import Instance
from autolint.interpreter.values.sequences import Seq
from autolint.models.nn.hooks import hooks_of
from autolint.models.nn.modules import is_module, leaves_of
from autolint.models.nn.optimizers import optimizer_of
from autolint.models.opaque.graph_inference import home, may_be_frozen, parameter_of
from autolint.models.state import tape
from autolint.models.tensor import gradients
from autolint.models.tensor.values import TensorValue, unknown_tensor

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine


def shallow_copy(vm: Machine, value: Val) -> Val:
    return _copy(vm, value, lambda inner: inner)


def deep_copy(vm: Machine, value: Val) -> Val:
    copies: dict[int, Val] = {}

    def copy(inner: Val) -> Val:
        if id(inner) not in copies:
            vm.spend()
            copies[id(inner)] = Unknown()  # What a cycle finds.
            copies[id(inner)] = _copy(vm, inner, copy)
        return copies[id(inner)]

    if is_module(value):
        tape(vm).emit(StateTaken(vm.site(), []))
    try:
        return copy(value)
    finally:
        copies.clear()  # since `copy` holds itself, and so waits for the cycle collector


def _copy(vm: Machine, value: Val, inner: Callable[[Val], Val]) -> Val:
    if isinstance(value, TensorValue):
        node = value.node
        if node is not None and not isinstance(node, Leaf):
            return unknown_tensor(vm.site(), "input")
        tensor = TensorValue(vm.site(), "copy", scalar=value.scalar)
        tensor.is_parameter, tensor.integral = value.is_parameter, value.integral
        return gradients.make_leaf(vm, tensor) if node else tensor
    if isinstance(value, Seq):
        result = value.like(vm, [inner(item) for item in value.items])
        result.fields = value.fields
        return result
    if isinstance(value, Map):
        mapping = value.copy(vm)
        mapping.entries = {slot: (key, inner(v)) for slot, (key, v) in value.entries.items()}
        return mapping
    if isinstance(value, Instance):
        if optimizer_of(value) or hooks_of(value):
            return Unknown()
        instance = Instance(value.cls, vm)
        instance.attrs = {name: inner(each) for name, each in value.attrs.items()}
        held = value.payload
        instance.payload = inner(held) if isinstance(held, Value) else held
        instance.partial, instance.has_unnamed = value.partial, value.has_unnamed
        instance.built = value.built
        return instance
    return value if _is_data(value) or not isinstance(value, Unknown) else _opaque_copy(vm, value)


def _is_data(value: Val) -> bool:
    if isinstance(value, Unknown):
        return isinstance(value, Plain) or bool(value.path) or value.hint is not MISSING
    return not isinstance(value, Value)


def _opaque_copy(vm: Machine, value: Unknown) -> Unknown:
    """It may be a network, whose copy has weights of its own. They are frozen if its are."""
    result = Unknown()
    result.parts.update({slot: part for slot, part in value.parts.items() if _is_data(part)})
    for leaf in leaves_of(vm, value) or leaves_of(vm, home(value)):
        if leaf.tensor.node is None:
            parameter_of(vm, result).own_node = None
        elif leaf.exists == MAYBE:
            may_be_frozen(vm, result)
    return result
