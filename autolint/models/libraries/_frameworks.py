"""What the models of the training frameworks have in common."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING

from autolint.autograd.conditioning import Scaler
from autolint.autograd.graph import CERTAIN
from autolint.interpreter import loops
from autolint.interpreter.values.base import (
    UNKNOWN_REST,
    Args,
    Items,
    Kwargs,
    Native,
    Plain,
    Unknown,
    Val,
    argument,
)
from autolint.interpreter.values.counts import loop_index
from autolint.interpreter.values.objects import Class, Instance
from autolint.interpreter.values.sequences import tuple_of
from autolint.models.nn import optimizers, scalers, state_dicts
from autolint.models.nn.modules import methods
from autolint.models.nn.optimizers import OPTIMIZER, optimizer_of
from autolint.models.state import tape
from autolint.models.tensor import gradients
from autolint.models.tensor.grad_mode import Nesting, Switch
from autolint.models.tensor.values import may_be_tensor
from autolint.syntax import ir
from autolint.syntax.blocks import statements_of

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine


# Methods that several frameworks have, under one name or another.


def harmless(vm: Machine, owner: Instance, args: Args, kwargs: Kwargs) -> Val:
    """Logging or waiting: it keeps no graph, and neither steps nor clears."""
    vm.note_effect()
    return Plain()


def save(vm: Machine, owner: Instance, args: Args, kwargs: Kwargs) -> Val:
    return state_dicts.save(vm, args, kwargs)


def gathered(vm: Machine, owner: Instance, args: Args, kwargs: Kwargs) -> Val:
    """Whether the result has a graph depends on the options and on the number of processes."""
    return Unknown()


def unchanged(vm: Machine, owner: Instance, args: Args, kwargs: Kwargs) -> Val:
    """Its first argument, or a wrapper that behaves the same."""
    return [*args, *kwargs.values(), Unknown()][0]


def block(vm: Machine, owner: Instance, args: Args, kwargs: Kwargs) -> Val:
    return Switch()


def autocast(vm: Machine, owner: Instance, args: Args, kwargs: Kwargs) -> Val:
    return Nesting("autocast_depth")


def backward(vm: Machine, args: Args, kwargs: Kwargs, scaler: Scaler | None = None) -> None:
    """`backward(loss, ...)`, whose other arguments go on to the tensor's own method."""
    loss = kwargs["tensor"] if "tensor" in kwargs else argument(args, kwargs, 0, "loss")
    gradients.tensor_backward(
        vm, scalers.scaled(vm, scaler, loss) if scaler else loss, args[1:], kwargs
    )


def unscale(vm: Machine, scaler: Scaler | None) -> None:
    if scaler is not None:
        scalers.note(vm, scaler, "unscale_")


def expose_inner(value: Val, *names: str) -> None:
    """A wrapper is modelled as what it wraps, which it therefore also has under these names."""
    if isinstance(value, Instance):
        value.guessed.update(dict.fromkeys(names, value))
    elif may_be_tensor(value):
        value.parts.update((name, value) for name in names)


def one_or_all(values: Args, kwargs: Kwargs) -> Val:
    """The result of a call that hands its arguments back."""
    if kwargs.get(UNKNOWN_REST) == "*" or not values:
        return Unknown()
    return values[0] if len(values) == 1 else tuple_of(*values)


# Optimizers


def may_be_optimizer(value: Val) -> bool:
    if optimizer_of(value):
        return True
    return may_be_tensor(value) and optimizers.looks_like_one(value)


def intercept(
    vm: Machine, optimizer: Val, name: str, around: Callable[[Callable[[], Val]], Val]
) -> None:
    """Wrap one method of an optimizer. `around` gets a function that makes the plain call."""
    method = vm.get_attr(optimizer, name)
    wrapped = Native(lambda vm, args, kwargs: around(lambda: vm.call(method, args, kwargs)))
    if isinstance(optimizer, Instance):
        optimizer.attrs[name] = wrapped
    elif isinstance(optimizer, Unknown):
        optimizer.parts[name] = wrapped


def clear_with_each_step(vm: Machine, optimizer: Val) -> None:
    def around(step: Callable[[], Val]) -> Val:
        result = step()
        if known := optimizer_of(optimizer):
            tape(vm).havoc_gradients(vm.site(), known.all_leaves)
        return result

    intercept(vm, optimizer, "step", around)


def _initialise_fused(vm: Machine, owner: Instance, args: Args, kwargs: Kwargs) -> None:
    vm.call(OPTIMIZER.attrs["__init__"], [owner, *args], {**kwargs, "fused": True})


@functools.cache
def fused_optimizer(path: str) -> Class:
    """Its kernel writes to the parameters without changing their versions."""
    return Class.modelled(path, [OPTIMIZER], methods({"__init__": _initialise_fused}))


# A framework's own loop, around the methods of a class that it is given.


def own_methods(vm: Machine, owner: Instance) -> dict[str, ir.Function]:
    """The methods that the project defines for the object, inherited ones included."""
    bodies = [cls.node.body for cls in reversed(owner.cls.mro) if cls.node is not None]
    statements = (each for body in bodies for each in statements_of(body))
    defined = (each.value for each in statements if isinstance(each, ir.Define))
    return {each.name: each for each in defined if isinstance(each, ir.Function)}


def for_each_batch(vm: Machine, function: ir.Function, action: Callable[[Val], object]) -> None:
    """Run the action, with grad mode on, on the index of each batch of an epoch."""
    tape(vm).ambient_mode = CERTAIN
    size = Plain()

    def body(index: Val) -> None:
        vm.node = function
        action(index)

    indices = Items(make=lambda index, last: loop_index(0, size, index, last), size=size)
    loops.each(vm, function, indices, body)
