"""`state_dict()`, whose tensors are aliases of the weights, and `load_state_dict()`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from autolint.autograd.weights import StateTaken, WeightsUsed
from autolint.interpreter.effects import Effect
from autolint.interpreter.values.base import (
    UNKNOWN_REST,
    Args,
    Kwargs,
    Plain,
    Unknown,
    Val,
    argument,
    likely,
)
from autolint.interpreter.values.mappings import Map
from autolint.models.state import tape
from autolint.models.tensor import boundary
from autolint.models.tensor.values import TensorValue, tensors_in

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine

# Of a larger module, the first and the last few parameters stand for all.
_LARGEST_WHOLE = 24
_SAMPLE = 2


def take(vm: Machine, parameters: Mapping[str, TensorValue], args: Args, kwargs: Kwargs) -> Val:
    if not args and kwargs == {"keep_vars": True}:
        return Map.of({**parameters, UNKNOWN_REST: Unknown()}, vm.clock)
    if args or kwargs:  # It fills another dict, or renames the keys.
        return Unknown()
    names = list(parameters)
    if len(names) > _LARGEST_WHOLE:
        names = names[:_SAMPLE] + names[-_SAMPLE:]
    result = Map(vm.clock, exact=False)
    for name in names:
        key = Plain() if name.endswith("*") else name
        result.entries[key] = key, boundary.alias(vm, parameters[name], "state_dict")
    tape(vm).emit(StateTaken(vm.site(), list(tensors_in([result]))))
    return result


def save(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    """A function that writes its arguments out, and keeps nothing of them."""
    vm.note_effect()
    tape(vm).emit(WeightsUsed(vm.site(), list(tensors_in([*args, *kwargs.values()])), "saved"))
    return Plain()


def load(vm: Machine, parameters: Mapping[str, TensorValue], args: Args, kwargs: Kwargs) -> Val:
    site, given = vm.site(), argument(args, kwargs, 0, "state_dict")
    targets = list(parameters.values())
    is_partial = likely(argument(args, kwargs, 1, "strict", True)) is False
    if is_partial and isinstance(given, Map) and given.exact:
        if all(isinstance(key, str) for key in given.entries):
            targets = [tensor for name, tensor in parameters.items() if name in given.entries]
    into = frozenset(tensor.leaf for tensor in targets if tensor.leaf)
    tape(vm).emit(WeightsUsed(site, list(tensors_in([given])), "loaded", into))
    if argument(args, kwargs, 2, "assign", False) is False:
        for tensor in targets:
            tape(vm).write(site, boundary.alias(vm, tensor, "detach"), "load_state_dict")
    return Plain()


def load_opaque(
    vm: Machine, parameters: Mapping[str, TensorValue], args: Args, kwargs: Kwargs
) -> Val:
    """It is not known which of an opaque module's weights change."""
    tape(vm).havoc(vm.site(), Effect.RESET, [None])
    load(vm, parameters, args[:1], {**kwargs, "assign": Unknown()})
    return Unknown()
