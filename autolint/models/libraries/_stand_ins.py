"""Stand-ins for the modules and functions of libraries, of which only the outline is known.

They say what passes the gradient on and what has parameters. They never claim that a tensor is
saved, so a write in place around one is not reported.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from autolint.interpreter.values.base import Args, Handler, Kwargs, Plain, Unknown, Val
from autolint.interpreter.values.objects import Class, Instance
from autolint.models.nn.modules import MODULE, Method, is_module, leaves_of, methods
from autolint.models.opaque.inference import become_module, is_module_like, wrap
from autolint.models.state import tape
from autolint.models.tensor import gradients
from autolint.models.tensor.values import (
    TensorValue,
    as_tensor,
    contents,
    cut_from,
    cuts_of,
    tensors_in,
    usage,
)

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine


def network(library: str, *, training: bool = True) -> Handler:
    """Builds a whole model: opaque, but surely a module with parameters."""

    def build(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
        vm.domain.escape(vm, [*args, *kwargs.values()])
        model = Unknown()
        model.opaque_because = f"is a model of {library}"
        become_module(vm, model, trainable=True)
        usage(model).training, usage(model).is_network = training, True
        return model

    return build


def computed(vm: Machine, op: str, inputs: list[TensorValue], owner: Val = None) -> TensorValue:
    """A tensor whose gradient goes on to the inputs, and to the parameters of the owner."""
    site = vm.site()
    weights = [leaf.tensor for leaf in leaves_of(vm, owner)]
    result = TensorValue(site, op, scalar=None, cuts=cuts_of(inputs))
    parents = [node for each in (*inputs, *weights) if (node := each.node)]
    result.own_node = tape(vm).record(site, op, parents)
    if result.own_node is None:
        result.cuts = cut_from(site, "no_grad", [*inputs, *weights])
    return result


def _inputs(vm: Machine, args: Args, kwargs: Kwargs) -> list[TensorValue]:
    for value in contents(args[:1]):
        as_tensor(vm, value)
    return tensors_in([*args, *kwargs.values()])


def differentiable(op: str) -> Handler:
    """It may return its input itself. What it gives for an image or an array is not a tensor."""

    def call(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
        if not (inputs := _inputs(vm, args, kwargs)):
            return Unknown()
        result = computed(vm, op, inputs)
        result.twin = inputs[0]
        return result if args and isinstance(args[0], TensorValue) else wrap(result)

    return call


def only_reads(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    """It keeps no graph, and runs no backward pass."""
    vm.note_effect()
    return Unknown()


def layer(
    path: str, *, weights: bool, modes: bool = True, extra: Mapping[str, Method] | None = None
) -> Class:
    """One `weight` stands for all of its own. It applies the modules that it is given.

    Without `modes`, it has no batch norm, and no dropout unless it is asked for some.
    """

    def build(vm: Machine, module: Instance, args: Args, kwargs: Kwargs) -> None:
        for index, value in enumerate(contents([*args, *kwargs.values()])):
            if is_module(value) or (isinstance(value, Unknown) and is_module_like(value)):
                module.attrs[f"given{index}"] = value
            elif not isinstance(value, Plain):
                vm.domain.escape(vm, [value])
        if weights and kwargs.get("weight") is not False:
            weight = TensorValue(vm.site(), "Parameter")
            weight.is_parameter = True
            module.attrs["weight"] = gradients.make_leaf(vm, weight)
        if not modes:
            module.attrs.update(("dropout", each) for key, each in kwargs.items() if "drop" in key)
        module.has_unnamed = True

    def forward(vm: Machine, module: Instance, args: Args, kwargs: Kwargs) -> Val:
        inputs = _inputs(vm, args, kwargs)
        result = computed(vm, path.rpartition(".")[2], inputs, module)
        result.twin = None if weights or not inputs else inputs[0]
        # Some give a tuple, for some arguments.
        return wrap(result)

    table = {"__init__": build, "forward": forward, **(extra or {})}
    cls = Class.modelled(path, [MODULE], methods(table))
    cls.unknown_bases.append(base := Unknown(path))
    usage(base).has_modes = modes
    return cls
