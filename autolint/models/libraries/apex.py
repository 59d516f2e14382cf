"""NVIDIA's apex: `amp`, which leaves the gradient cycle to the user, and the fused optimizers."""

from __future__ import annotations

from typing import TYPE_CHECKING

from autolint.interpreter.values.base import (
    MISSING,
    Args,
    Kwargs,
    Model,
    Unknown,
    Val,
    Value,
    argument,
)
from autolint.interpreter.values.sequences import tuple_of
from autolint.models.libraries import _frameworks as shared
from autolint.models.tensor.values import as_tensor

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine


class _ScaledLoss(Value):
    def __init__(self, loss: Val) -> None:
        self._loss = loss

    def enter(self, vm: Machine) -> Val:
        tensor = as_tensor(vm, self._loss)
        return tensor.binary(vm, "mul", 2.0, False) if tensor else self._loss


def _initialize(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    models = argument(args, kwargs, 0, "models")
    optimizers = args[1] if len(args) > 1 else kwargs.get("optimizers")
    return models if optimizers is None else tuple_of(models, optimizers)


MODELS: dict[str, Model] = {
    "apex.amp.initialize": _initialize,
    "apex.amp.scale_loss": lambda vm, args, kwargs: _ScaledLoss(argument(args, kwargs, 0, "loss")),
    "apex.amp.master_params": lambda vm, args, kwargs: Unknown(),
    "apex.parallel.convert_syncbn_model": lambda vm, args, kwargs: argument(
        args, kwargs, 0, "module"
    ),
}


def resolve(path: str) -> Model:
    fused = path.startswith("apex.optimizers.") and path.rpartition(".")[2].startswith("Fused")
    return shared.fused_optimizer(path) if fused else MISSING
