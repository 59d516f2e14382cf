"""DeepSpeed's engine: a module that also runs the backward pass, and whose step clears."""

from __future__ import annotations

from typing import TYPE_CHECKING

from autolint.interpreter.values.base import (
    MISSING,
    Args,
    Kwargs,
    Model,
    Plain,
    Unknown,
    Val,
    argument,
)
from autolint.interpreter.values.objects import Class, Instance
from autolint.interpreter.values.sequences import tuple_of
from autolint.models.libraries import _frameworks as shared
from autolint.models.nn import optimizers
from autolint.models.nn.modules import MODULE, methods
from autolint.models.opaque.worst_case import havoc_all_gradients
from autolint.models.tensor import gradients

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine

_FUSED = ("FusedAdam", "FusedLamb", "FusedLion", "DeepSpeedCPUAdam", "DeepSpeedCPULion")


def _initialize(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    engine = Instance(_ENGINE, vm)
    engine.attrs["module"] = argument(args, kwargs, 1, "model")
    optimizer = argument(args, kwargs, 2, "optimizer", None)
    parameters = argument(args, kwargs, 3, "model_parameters", None)
    if optimizers.optimizer_of(optimizer) is None:
        # The configuration names the optimizer, or there is none.
        given = Unknown() if parameters is None else parameters
        optimizer = vm.call(optimizers.OPTIMIZER, [given], {})
    if known := optimizers.optimizer_of(optimizer):
        known.value = engine
    shared.clear_with_each_step(vm, optimizer)
    engine.guessed["optimizer"] = optimizer
    return tuple_of(engine, optimizer, Unknown(), Plain())


def _backward(vm: Machine, engine: Instance, args: Args, kwargs: Kwargs) -> Val:
    loss = argument(args, kwargs, 0, "loss")
    gradients.backward(vm, loss, retain=argument(args, kwargs, 1, "retain_graph", None))
    return loss


def _step(vm: Machine, engine: Instance, args: Args, kwargs: Kwargs) -> None:
    vm.call_method(engine.get_attr(vm, "optimizer"), "step")
    known = optimizers.optimizer_of(engine.get_attr(vm, "optimizer"))
    if not (known and known.leaves):
        havoc_all_gradients(vm)


_ENGINE = Class.modelled(
    "deepspeed.DeepSpeedEngine",
    [MODULE],
    methods(
        {
            "forward": lambda vm, engine, args, kwargs: vm.call(
                engine.attrs["module"], args, kwargs
            ),
            "__getattr__": lambda vm, engine, args, kwargs: vm.get_attr(
                engine.attrs["module"], str(args[0])
            ),
            "backward": _backward,
            "step": _step,
            "no_sync": shared.block,
            **dict.fromkeys(("save_checkpoint", "save_16bit_model", "get_lr"), shared.harmless),
        }
    ),
)

MODELS: dict[str, Model] = {"deepspeed.initialize": _initialize}


def resolve(path: str) -> Model:
    fused = path.startswith("deepspeed.ops.") and path.rpartition(".")[2] in _FUSED
    return shared.fused_optimizer(path) if fused else MISSING
