"""The functions that the user's settings describe as a backward, a step, a clearing or a cut."""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING

from autolint.autograd.events import Optimizer
from autolint.config.options import Wrappers
from autolint.interpreter.values.base import MISSING, Args, Kwargs, Unknown, Val
from autolint.interpreter.values.mappings import Map
from autolint.interpreter.values.sequences import Seq
from autolint.models.nn import optimizers
from autolint.models.nn.modules import leaves_of
from autolint.models.opaque import worst_case
from autolint.models.state import tape
from autolint.models.tensor import boundary, gradients
from autolint.models.tensor.values import as_tensor, tracked
from autolint.syntax import ir

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine


def last_names(wrappers: Wrappers) -> frozenset[str]:
    return frozenset(
        name.rpartition(".")[2] for names in dataclasses.astuple(wrappers) for name in names
    )


def _spelling(node: ir.Expr) -> str:
    if isinstance(node, ir.Attribute):
        return f"{_spelling(node.owner)}.{node.name}"
    return node.name if isinstance(node, ir.Name) else ""


def call(vm: Machine, wrappers: Wrappers, node: ir.Call, args: Args, kwargs: Kwargs) -> Val:
    """A name matches if it and the call's spelling end alike, as far as the shorter one goes."""
    spelled = f".{_spelling(node.function)}"

    def named(names: tuple[str, ...]) -> bool:
        return any(spelled.endswith(f".{name}") or f".{name}".endswith(spelled) for name in names)

    values = [*args, *kwargs.values()]
    if named(wrappers.detach):
        results = [_detached(vm, value) for value in values]
        for value in values:
            worst_case.forget_graphs(value)
        if isinstance(node.function, ir.Attribute) and not values:
            worst_case.forget_graphs(vm.evaluate(node.function.owner))
        return results[0] if len(results) == 1 else Seq("tuple", results)
    if not any(map(named, (wrappers.backward, wrappers.step, wrappers.zero_grad))):
        return MISSING
    given = list(filter(None, map(optimizers.optimizer_of, values)))
    leaves = [leaf for value in values for leaf in leaves_of(vm, value)]
    chosen = given or tape(vm).events(Optimizer)
    if named(wrappers.backward) and values:
        gradients.backward(vm, next(filter(tracked, values), values[0]))
    for optimizer in chosen if named(wrappers.step) else ():
        optimizers.step(vm, optimizer)
    if named(wrappers.zero_grad):
        gradients.clear(vm, leaves, [], {})
        for optimizer in chosen if given or not leaves else ():
            optimizers.zero_grad(vm, optimizer, [], {})
    return Unknown()


def _detached(vm: Machine, value: Val) -> Val:
    if isinstance(value, Seq):
        return value.like(vm, [_detached(vm, item) for item in value.items])
    if isinstance(value, Map):
        result = value.copy(vm)
        result.entries = {slot: (k, _detached(vm, v)) for slot, (k, v) in value.entries.items()}
        return result
    tensor = as_tensor(vm, value)
    if tensor is None:
        return value
    return Unknown() if isinstance(value, Unknown) else boundary.alias(vm, tensor, "detach")
