"""The methods by which an opaque value shows itself to be a scaler, a framework or a module."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from autolint.interpreter.values.base import MISSING, Args, Kwargs, Unknown, Val
from autolint.models.nn import clipping, scalers, state_dicts
from autolint.models.nn.optimizers import looks_like_one
from autolint.models.opaque.graph_inference import home, parameter_of
from autolint.models.opaque.names import Hint, hints
from autolint.models.tensor.values import usage
from autolint.syntax import ir

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine

OpaqueMethod = Callable[["Machine", Unknown, Args, Kwargs], Val]


def _as_scaler(vm: Machine, owner: Unknown, name: str, args: Args, kwargs: Kwargs) -> Val:
    scalers.adopt(vm, owner)
    return vm.call(owner.parts[name], args, kwargs)


def _scale(vm: Machine, owner: Unknown, args: Args, kwargs: Kwargs) -> Val:
    user = vm.node.parent
    goes_to_backward = isinstance(user, ir.Attribute) and user.name == "backward"
    if len(args) != 1 or not (goes_to_backward or Hint.SCALER in hints(owner.name)):
        return MISSING
    return _as_scaler(vm, owner, "scale", args, kwargs)


def _get_scale(vm: Machine, owner: Unknown, args: Args, kwargs: Kwargs) -> Val:
    is_scaler = Hint.SCALER in hints(owner.name)
    return _as_scaler(vm, owner, "get_scale", args, kwargs) if is_scaler else MISSING


def _framework_clip(vm: Machine, owner: Unknown, args: Args, kwargs: Kwargs) -> Val:
    """An accelerator's takes the parameters. That of a wrapper takes only the limit."""
    if len(args) + len(kwargs) < 2 or Hint.ACCELERATOR not in hints(owner.name):
        return MISSING
    return clipping.clip_parameters(vm, args, kwargs)


def _gather(vm: Machine, owner: Unknown, args: Args, kwargs: Kwargs) -> Val:
    """A tensor's `gather` takes an axis and an index, and an accelerator's only the tensor."""
    if len(args) != 1 or kwargs or Hint.ACCELERATOR not in hints(owner.name):
        return MISSING
    accelerator = vm.call(vm.domain.library(vm, "accelerate.Accelerator"), [], {})
    return vm.call_method(accelerator, "gather", *args)


def _of_module(method: Callable[..., Val]) -> OpaqueMethod:
    def call(vm: Machine, owner: Unknown, args: Args, kwargs: Kwargs) -> Val:
        known = usage(owner)
        if looks_like_one(owner) or not (known.parameter or Hint.NETWORK in hints(owner.name)):
            return MISSING
        if home(owner) is not owner:  # Its parameter would stand for more than it has.
            return MISSING
        return method(vm, {"*": parameter_of(vm, owner)}, args, kwargs)

    return call


OPAQUE_METHODS: dict[str, OpaqueMethod] = {
    "scale": _scale,
    "get_scale": _get_scale,
    "unscale_": lambda vm, owner, args, kwargs: _as_scaler(vm, owner, "unscale_", args, kwargs),
    "clip_grad_norm_": _framework_clip,
    "clip_grad_value_": _framework_clip,
    "gather": _gather,
    "gather_for_metrics": _gather,
    "state_dict": _of_module(state_dicts.take),
    "load_state_dict": _of_module(state_dicts.load_opaque),
}
