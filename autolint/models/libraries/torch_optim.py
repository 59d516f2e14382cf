"""`torch.optim`, its schedulers, and `GradScaler`."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING

from autolint.interpreter.values.base import MISSING, Args, Kwargs, Model, Plain, Val, argument
from autolint.interpreter.values.objects import Class, Instance
from autolint.models.nn.modules import methods
from autolint.models.nn.optimizers import OPTIMIZER
from autolint.models.tensor.values import as_tensor

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine


def _nothing(vm: Machine, owner: Instance, args: Args, kwargs: Kwargs) -> Val:
    return Plain()


def _keep_optimizer(vm: Machine, owner: Instance, args: Args, kwargs: Kwargs) -> None:
    owner.guessed["optimizer"] = argument(args, kwargs, 0, "optimizer")


def _scale(vm: Machine, owner: Instance, args: Args, kwargs: Kwargs) -> Val:
    loss = argument(args, kwargs, 0, "outputs")
    tensor = as_tensor(vm, loss)
    return tensor.binary(vm, "mul", 2.0, False) if tensor else loss


def _scaled_step(vm: Machine, owner: Instance, args: Args, kwargs: Kwargs) -> Val:
    return vm.call_method(argument(args, kwargs, 0, "optimizer"), "step", *args[1:])


_BOOKKEEPING = ("state_dict", "load_state_dict")
SCHEDULER = Class.modelled(
    "torch.optim.lr_scheduler.LRScheduler",
    [],
    methods(
        {
            "__init__": _keep_optimizer,
            **dict.fromkeys(("step", "get_last_lr", "get_lr", *_BOOKKEEPING), _nothing),
        }
    ),
)
SCALER = Class.modelled(
    "torch.amp.GradScaler",
    [],
    methods(
        {
            "scale": _scale,
            "step": _scaled_step,
            **dict.fromkeys(
                ("__init__", "update", "unscale_", "get_scale", *_BOOKKEEPING), _nothing
            ),
        }
    ),
)

MODELS: dict[str, Model] = {
    "torch.optim.Optimizer": OPTIMIZER,
    "torch.optim.optimizer.Optimizer": OPTIMIZER,
}


@functools.cache
def _optimizer_class(name: str) -> Class:
    return Class(f"torch.optim.{name}", [OPTIMIZER], {})


def resolve(path: str) -> Model:
    owner, _, name = path.rpartition(".")
    if not owner.startswith("torch") or not name.lstrip("_")[:1].isupper():
        return MISSING
    if name.endswith("GradScaler"):
        return SCALER
    if owner == "torch.optim.lr_scheduler" or name == "SWALR":
        return SCHEDULER
    if owner in ("torch.optim", f"torch.optim.{name.lower()}"):
        return _optimizer_class(name)
    return MISSING


# mypy: disable-error-code="no-any-return"
