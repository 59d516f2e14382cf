"""Weights that are computed from other parameters: `parametrize`, weight norm, spectral norm."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from autolint.interpreter.values.base import Args, Handler, Kwargs, Native, Unknown, Val, argument
from autolint.interpreter.values.objects import Class, Descriptor, Instance
from autolint.models.nn.modules import MODULE, is_module
from autolint.models.tensor import factories, ops
from autolint.models.tensor.values import TensorValue

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine

_HOLDER = "parametrizations"
_ORIGINAL = "original"
# Where the older, hook-based functions keep the parameters.
_SUFFIXES = ("_g", "_v", "_orig")

Change = Callable[["Machine", Instance, str, Args], None]


def _changing(change: Change, name_parameter: str) -> Handler:
    """A function of a module and the name of its weight; opaque unless both are known."""

    def call(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
        module = argument(args, kwargs, 0, "module")
        name = argument(args, kwargs, 1, name_parameter, "weight")
        rest = [*args[2:], *([kwargs["parametrization"]] if "parametrization" in kwargs else [])]
        if is_module(module) and isinstance(name, str):
            change(vm, module, name, rest)
        else:
            _lose(vm, module, rest)
        return module

    return call


def _lose(vm: Machine, module: Val, others: Args) -> None:
    vm.domain.escape(vm, [module, *others])
    if is_module(module):
        module.partial = True


def _compute(module: Instance, name: str, getter: Callable[[Machine, Instance], Val]) -> None:
    """As torch does, give the module a class of its own, on which the weight is a property."""

    def read(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
        return getter(vm, args[0]) if isinstance(args[0], Instance) else Unknown()

    module.attrs.pop(name, None)
    weight = Descriptor("property", Native(read))
    module.cls = Class(module.cls.path, [module.cls], {name: weight}, module.cls.node)


def _child(vm: Machine, module: Instance, name: str) -> Instance:
    if not isinstance(found := module.attrs.get(name), Instance):
        found = module.attrs[name] = Instance(MODULE, vm)
    return found


def _register(vm: Machine, module: Instance, name: str, given: Args) -> None:
    chain = _child(vm, _child(vm, module, _HOLDER), name)
    if _ORIGINAL not in chain.attrs:
        chain.attrs[_ORIGINAL] = module.get_attr(vm, name)
        _compute(module, name, lambda vm, owner: _through_chain(vm, owner, name))
    if given:
        chain.attrs[str(len(chain.attrs) - 1)] = given[0]


def _through_chain(vm: Machine, module: Instance, name: str) -> Val:
    node, chain = vm.node, _child(vm, _child(vm, module, _HOLDER), name)
    original, *steps = [*chain.attrs.values()] or [Unknown()]
    weight = ops.call(vm, "Tensor.clone", [original], {})
    for step in filter(lambda each: not isinstance(each, bool), steps):
        vm.node = node
        weight = vm.call(step, [weight], {})
    vm.node = node
    return weight


def _normalise(*suffixes: str) -> Change:
    def change(vm: Machine, module: Instance, name: str, given: Args) -> None:
        weight = module.attrs.get(name)
        if not isinstance(weight, TensorValue):
            return _lose(vm, module, [])
        for suffix in suffixes:
            is_kept = suffix == "_orig"
            module.attrs[name + suffix] = (
                weight if is_kept else factories.parameter(vm, [weight], {})
            )

        def combined(vm: Machine, owner: Instance) -> Val:
            first, *others = (owner.get_attr(vm, name + suffix) for suffix in suffixes)
            return ops.call(vm, "Tensor.add" if others else "Tensor.clone", [first, *others], {})

        return _compute(module, name, combined)

    return change


def _remove(vm: Machine, module: Instance, name: str, given: Args) -> None:
    holder = module.attrs.get(_HOLDER)
    chain = holder.attrs.pop(name, None) if isinstance(holder, Instance) else None
    original = chain.attrs.get(_ORIGINAL) if isinstance(chain, Instance) else None
    removed = [module.attrs.pop(name + suffix, None) for suffix in _SUFFIXES]
    if original is not None or any(removed):
        module.attrs[name] = original or factories.parameter(vm, [], {})


def _built_in(vm: Machine, module: Instance, name: str, given: Args) -> None:
    _register(vm, module, name, [])


FUNCTIONS: dict[str, Handler] = {
    "weight_norm": _changing(_normalise("_g", "_v"), "name"),
    "spectral_norm": _changing(_normalise("_orig"), "name"),
    "weight_norm.weight_norm": _changing(_normalise("_g", "_v"), "name"),
    "spectral_norm.spectral_norm": _changing(_normalise("_orig"), "name"),
    "remove_weight_norm": _changing(_remove, "name"),
    "remove_spectral_norm": _changing(_remove, "name"),
    "parametrize.register_parametrization": _changing(_register, "tensor_name"),
    "parametrize.remove_parametrizations": _changing(_remove, "tensor_name"),
    **{
        f"parametrizations.{name}": _changing(_built_in, "name")
        for name in ("weight_norm", "spectral_norm", "orthogonal")
    },
}
