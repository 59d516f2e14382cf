"""`torch.distributions`."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING

from autolint.autograd.graph import Node
from autolint.interpreter.values.base import MISSING, Args, Kwargs, Model, Native, Val
from autolint.interpreter.values.objects import Class, Descriptor, Instance
from autolint.models.nn.modules import Method, methods
from autolint.models.state import tape
from autolint.models.tensor.values import TensorValue, as_tensor, cut_from, cuts_of, tensors_in

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine

# These normalise their parameters when they are made, and so hold a graph from then on.
_NORMALISING = ("Categorical", "OneHotCategorical", "Multinomial")
_PROPERTIES = ("mean", "probs", "logits", "loc")


def _inputs(vm: Machine, values: Args) -> list[TensorValue]:
    found: list[TensorValue] = []
    for value in values:
        if isinstance(value, Instance) and value.is_a(_DISTRIBUTION):
            found += value.payload or []
        else:
            as_tensor(vm, value)
            found += tensors_in([value])
    return found


def _computed(vm: Machine, name: str, inputs: list[TensorValue], holds: bool = True) -> TensorValue:
    site = vm.site()
    parents: list[Node] = [node for tensor in inputs if (node := tensor.node)]
    result = TensorValue(site, name, scalar=None, cuts=cuts_of(inputs))
    result.own_node = node = tape(vm).record(site, name, parents)
    if node is None:
        result.cuts = cut_from(site, "no_grad", inputs)
    elif holds:
        node.holds_for = (node,)
    return result


def _initialise(vm: Machine, owner: Instance, args: Args, kwargs: Kwargs) -> None:
    owner.payload = _inputs(vm, [*args, *kwargs.values()])
    if any(cls.name in _NORMALISING for cls in owner.cls.mro):
        owner.payload = [_computed(vm, owner.cls.name, owner.payload)]


def _through(name: str, holds: bool = True) -> Method:
    def method(vm: Machine, owner: Instance, args: Args, kwargs: Kwargs) -> Val:
        inputs = _inputs(vm, [owner, *(args if name != "rsample" else ())])
        return _computed(vm, name, inputs, holds)

    return method


def _spread(name: str) -> Method:
    """A figure that depends on the last parameter, such as the scale, and perhaps on no other."""

    def method(vm: Machine, owner: Instance, args: Args, kwargs: Kwargs) -> Val:
        inputs = owner.payload or []
        if len(inputs) > 1 or (inputs and owner.cls.name in _NORMALISING):
            return _computed(vm, name, inputs[-1:])
        return vm.call(None, inputs, {})

    return method


def _sample(vm: Machine, owner: Instance, args: Args, kwargs: Kwargs) -> Val:
    site = vm.site()
    return TensorValue(
        site, "sample", scalar=None, cuts=cut_from(site, "sample", owner.payload or [])
    )


def _first_parameter(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    return _computed(vm, "mean", (args[0].payload or [])[:1], holds=False)


_DISTRIBUTION = Class.modelled(
    "torch.distributions.Distribution",
    [],
    methods(
        {
            "__init__": _initialise,
            "sample": _sample,
            "rsample": _through("rsample", holds=False),
            "log_prob": _through("log_prob"),
            "cdf": _through("cdf"),
            "entropy": _spread("entropy"),
        }
    ),
)
_DISTRIBUTION.attrs.update(
    dict.fromkeys(_PROPERTIES, Descriptor("property", Native(_first_parameter)))
)


@functools.cache
def _distribution(name: str) -> Class:
    return Class(f"torch.distributions.{name}", [_DISTRIBUTION], {})


_LOCATED = Class.modelled("torch.distributions.Normal", [_DISTRIBUTION], {})
_LOCATED.attrs["mode"] = _DISTRIBUTION.attrs["mean"]


def resolve(path: str) -> Model:
    owner, _, name = path.rpartition(".")
    if not owner.startswith("torch.distributions") or "transform" in path.lower():
        return MISSING
    if name == "kl_divergence":
        return lambda vm, args, kwargs: _computed(vm, name, _inputs(vm, args))
    if name == "Normal":
        return _LOCATED
    return _distribution(name) if name[0].isupper() else MISSING


# mypy: disable-error-code="arg-type"
# mypy: disable-error-code="index"
# mypy: disable-error-code="no-any-return"
# mypy: disable-error-code="union-attr"
