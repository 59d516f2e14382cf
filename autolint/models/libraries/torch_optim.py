"""`torch.optim`, its schedulers, and `GradScaler`."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING

from autolint.interpreter.lookups import ANY_MEMBER
from autolint.interpreter.values.base import MISSING, Args, Kwargs, Model, Plain, Val, argument
from autolint.interpreter.values.objects import Class, Instance
from autolint.models.nn.modules import methods
from autolint.models.nn.optimizers import OPTIMIZER
from autolint.models.nn.scalers import scaler_class

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine


def _nothing(vm: Machine, owner: Instance, args: Args, kwargs: Kwargs) -> Val:
    return Plain()


def _keep_optimizer(vm: Machine, owner: Instance, args: Args, kwargs: Kwargs) -> None:
    owner.guessed["optimizer"] = argument(args, kwargs, 0, "optimizer")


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
# Only the scaler of `torch.amp` takes a device first.
_SCALER = scaler_class("torch.amp.GradScaler", enabled_at=5)
_DEVICE_SCALER = scaler_class("torch.cuda.amp.GradScaler", enabled_at=4)

MODELS: dict[str, Model] = {
    "torch.optim.Optimizer": OPTIMIZER,
    "torch.optim.optimizer.Optimizer": OPTIMIZER,
    f"torch.optim.{ANY_MEMBER}": OPTIMIZER,
    f"torch.optim.lr_scheduler.{ANY_MEMBER}": SCHEDULER,
}


@functools.cache
def _optimizer_class(name: str) -> Class:
    return Class(f"torch.optim.{name}", [OPTIMIZER], {})


def resolve(path: str) -> Model:
    owner, _, name = path.rpartition(".")
    if not owner.startswith("torch") or not name.lstrip("_")[:1].isupper():
        return MISSING
    if name.endswith("GradScaler"):
        return _DEVICE_SCALER if ".cuda." in path or ".cpu." in path else _SCALER
    if owner == "torch.optim.lr_scheduler" or name == "SWALR":
        return SCHEDULER
    if owner in ("torch.optim", f"torch.optim.{name.lower()}"):
        return _optimizer_class(name)
    return MISSING
