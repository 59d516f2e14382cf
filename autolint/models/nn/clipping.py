"""Gradient clipping, by torch's functions or a framework's methods."""

from __future__ import annotations

from typing import TYPE_CHECKING

from autolint.autograd.conditioning import Clip
from autolint.autograd.graph import Leaf
from autolint.interpreter.context import Site
from autolint.interpreter.values.base import Args, Kwargs, Val, argument, likely
from autolint.models.nn import scalers
from autolint.models.nn.optimizers import optimizer_of
from autolint.models.state import tape
from autolint.models.tensor.values import TensorValue
from autolint.syntax import ir
from autolint.syntax.blocks import function_around
from autolint.syntax.walk import walk

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine

_LIMITS = ("max_norm", "clip_value", "clip_val", "gradient_clip_val")


def clip_parameters(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    """`clip_grad_norm_(parameters, limit)` and its kin."""
    node, given = vm.node, argument(args, kwargs, 0, "parameters")
    items, exact = ([given], True) if isinstance(given, TensorValue) else vm.collect(given)
    vm.node = node
    tensors = [each for each in items if isinstance(each, TensorValue)]
    leaves = [each.leaf for each in tensors if each.leaf]
    # A list of the parameters that have a gradient is empty before the backward.
    return _clip(vm, leaves, exact and 0 < len(tensors) == len(items), args[1:], kwargs)


def clip_for_optimizer(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    """`clip_gradients(optimizer, limit)`."""
    known = optimizer_of(argument(args, kwargs, 0, "optimizer"))
    return _clip(
        vm, known.leaves if known else [], bool(known and known.complete), args[1:], kwargs
    )


def _clip(vm: Machine, leaves: list[Leaf], complete: bool, args: Args, kwargs: Kwargs) -> Val:
    limit = likely(next((kwargs[name] for name in _LIMITS if name in kwargs), [*args, None][0]))
    if isinstance(limit, scalers.LossScale):
        scalers.note(vm, limit.scaler, "use_scale")
    constant = float(limit) if isinstance(limit, int | float) else None
    site = vm.site()
    tape(vm).emit(Clip(site, list(leaves), complete, constant, _is_taken(site)))
    return TensorValue(site, "clip_grad_norm_", scalar=True)


def _is_taken(site: Site) -> bool:
    """Whether the call's result goes anywhere, beyond a caller or a variable that drops it."""
    users = (each.node.parent for each in site.stack())
    match user := next((each for each in users if type(each) is not ir.Return), None):
        case ir.Assign(targets=[ir.Name(name=name) as target]):
            scope = function_around(user) or user.module
            names = (each for each in walk(scope.body) if isinstance(each, ir.Name))
            return any(each.name == name and each is not target for each in names)
    return not isinstance(user, ir.Evaluate)
