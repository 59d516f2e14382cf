"""`GradScaler`, whether it is made in sight, known only by its use, or run by a framework."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from autolint.autograd.conditioning import Scaler, ScalerCall, ScalerMethod
from autolint.interpreter.values.base import Args, Kwargs, Native, Plain, Unknown, Val, argument
from autolint.interpreter.values.objects import Class, Instance
from autolint.interpreter.values.sequences import Seq
from autolint.models.nn.modules import Method, methods
from autolint.models.nn.optimizers import optimizer_of
from autolint.models.state import tape
from autolint.models.tensor.values import TensorValue, as_tensor, tracked

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine

Action = Callable[["Machine", Scaler, Args, Kwargs], Val]

# So many come before `enabled`, and `init_scale` is the first.
_OPTIONS_OF_THE_SCALE = 4


class LossScale(Plain):
    """What `get_scale()` gives."""

    def __init__(self, scaler: Scaler) -> None:
        super().__init__()
        self.scaler = scaler

    def binary(self, vm: Machine, op: str, other: Val, reflected: bool) -> Val:
        if op in ("mul", "truediv"):
            note(vm, self.scaler, "use_scale")
        return super().binary(vm, op, other, reflected)


def note(vm: Machine, scaler: Scaler, method: ScalerMethod, given: Val = None) -> ScalerCall:
    vm.note_effect()
    return tape(vm).emit(ScalerCall(vm.site(), scaler, method, given, optimizer_of(given)))


def scaled(vm: Machine, scaler: Scaler, loss: Val) -> Val:
    if isinstance(loss, Seq):
        return loss.like(vm, [scaled(vm, scaler, each) for each in loss.items])
    call, tensor = note(vm, scaler, "scale"), as_tensor(vm, loss)
    if tensor is None or scaler.enabled is False:
        return loss
    result = tensor.binary(vm, "mul", 2.0, False)
    call.node = product.node if (product := tracked(result)) else None
    return result


def _unscale(vm: Machine, scaler: Scaler, args: Args, kwargs: Kwargs) -> None:
    note(vm, scaler, "unscale_", argument(args, kwargs, 0, "optimizer"))


def _step(vm: Machine, scaler: Scaler, args: Args, kwargs: Kwargs) -> Val:
    optimizer = argument(args, kwargs, 0, "optimizer")
    call = note(vm, scaler, "step", optimizer)
    result = vm.call_method(optimizer, "step", *args[1:])
    call.optimizer = optimizer_of(optimizer)  # An opaque one is known once it has stepped.
    return result


def _update(vm: Machine, scaler: Scaler, args: Args, kwargs: Kwargs) -> None:
    note(vm, scaler, "update", argument(args, kwargs, 0, "new_scale", None))


def _get_scale(vm: Machine, scaler: Scaler, args: Args, kwargs: Kwargs) -> Val:
    note(vm, scaler, "get_scale")
    return LossScale(scaler)


_ACTIONS: dict[str, Action] = {
    "scale": lambda vm, scaler, args, kwargs: scaled(
        vm, scaler, argument(args, kwargs, 0, "outputs")
    ),
    "unscale_": _unscale,
    "step": _step,
    "update": _update,
    "get_scale": _get_scale,
    "_get_scale_async": _get_scale,
    "is_enabled": lambda vm, scaler, args, kwargs: scaler.enabled,
    "state_dict": lambda vm, scaler, args, kwargs: Plain(),
    "load_state_dict": lambda vm, scaler, args, kwargs: None,
}


def managed(vm: Machine) -> Scaler:
    """The scaler that a framework keeps for float16."""
    return Scaler(True, TensorValue(vm.site(), "scale"), managed=True)


def adopt(vm: Machine, value: Unknown) -> None:
    """Take an opaque value for a scaler from now on."""
    scaler = Scaler(Plain("enabled"), as_tensor(vm, value) or managed(vm).factor, opaque=True)

    def bound(action: Action) -> Native:
        return Native(lambda vm, args, kwargs: action(vm, scaler, args, kwargs))

    value.parts.update({name: bound(action) for name, action in _ACTIONS.items()})


def _method(action: Action) -> Method:
    def method(vm: Machine, owner: Instance, args: Args, kwargs: Kwargs) -> Val:
        if not isinstance(owner.payload, Scaler):  # A subclass that skips `__init__`.
            owner.payload = Scaler(Plain("enabled"), managed(vm).factor, opaque=True)
        return action(vm, owner.payload, args, kwargs)

    return method


def scaler_class(path: str, enabled_at: int) -> Class:
    """`enabled_at` is the position of that option in the constructor."""

    def initialise(vm: Machine, owner: Instance, args: Args, kwargs: Kwargs) -> None:
        enabled = argument(args, kwargs, enabled_at, "enabled", True)
        # Opaque code that is handed the scaler is thereby handed this tensor.
        factor = TensorValue(vm.site(), "scale", scalar=True)
        owner.attrs.update(_scale=factor, _enabled=enabled)
        chosen = argument(args, kwargs, enabled_at - _OPTIONS_OF_THE_SCALE, "init_scale", None)
        owner.payload = Scaler(enabled, factor, has_chosen_scale=chosen is not None)

    table = {name: _method(action) for name, action in _ACTIONS.items()}
    return Class.modelled(path, [], methods({**table, "__init__": initialise}))
