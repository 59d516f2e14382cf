"""Lightning Fabric, which leaves the whole gradient cycle to the user."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from autolint.autograd.conditioning import Scaler
from autolint.interpreter.values.base import MISSING, Args, Kwargs, Model, Val, argument, likely
from autolint.interpreter.values.objects import Class, Instance
from autolint.models.libraries import _frameworks as shared
from autolint.models.libraries.lightning import LIGHTNING_MODULE, attach_optimizers
from autolint.models.nn import clipping, scalers
from autolint.models.nn.modules import methods

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine

_DEEPSPEED = Class("lightning.fabric.strategies.DeepSpeedStrategy", [], {})


@dataclass
class _Options:
    # Whether a step also clears, as DeepSpeed's does.
    step_clears: bool = False
    scaler: Scaler | None = None


def _options(fabric: Instance) -> _Options:
    return fabric.payload if isinstance(fabric.payload, _Options) else _Options()


def _initialise(vm: Machine, fabric: Instance, args: Args, kwargs: Kwargs) -> None:
    strategy = likely(argument(args, kwargs, 1, "strategy", None))
    named = isinstance(strategy, str) and strategy.startswith("deepspeed")
    deepspeed = named or (isinstance(strategy, Instance) and strategy.is_a(_DEEPSPEED))
    scales = likely(kwargs.get("precision")) in ("16-mixed", "16", 16) and not deepspeed
    fabric.payload = _Options(deepspeed, scalers.managed(vm) if scales else None)
    vm.domain.escape(vm, [kwargs.get("callbacks")])


def _setup(vm: Machine, fabric: Instance, args: Args, kwargs: Kwargs) -> Val:
    module, optimizers = argument(args, kwargs, 0, "module"), args[1:]
    _setup_module(vm, fabric, [module], {})
    _setup_optimizers(vm, fabric, optimizers, {})
    if isinstance(module, Instance) and module.is_a(LIGHTNING_MODULE):
        attach_optimizers(vm, module, optimizers)
    scheduler = kwargs.get("scheduler") if optimizers else None
    schedulers = [] if scheduler is None else [scheduler]
    return shared.one_or_all([module, *optimizers, *schedulers], kwargs)


def _setup_module(vm: Machine, fabric: Instance, args: Args, kwargs: Kwargs) -> Val:
    module = argument(args, kwargs, 0, "module")
    shared.expose_inner(module, "module", "_forward_module", "_original_module")
    return module


def _setup_optimizers(vm: Machine, fabric: Instance, args: Args, kwargs: Kwargs) -> Val:
    for optimizer in filter(shared.may_be_optimizer, args):
        shared.expose_inner(optimizer, "optimizer")
        if _options(fabric).step_clears:
            shared.clear_with_each_step(vm, optimizer)
    return shared.one_or_all(args, kwargs)


def _clip(vm: Machine, fabric: Instance, args: Args, kwargs: Kwargs) -> Val:
    shared.unscale(vm, _options(fabric).scaler)
    return clipping.clip_for_optimizer(vm, args[1:], kwargs)


def _setup_each(vm: Machine, fabric: Instance, args: Args, kwargs: Kwargs) -> Val:
    return shared.one_or_all(args, kwargs)


def _launch(vm: Machine, fabric: Instance, args: Args, kwargs: Kwargs) -> Val:
    return vm.call(args[0], [fabric, *args[1:]], kwargs) if args else None


_FABRIC = Class.modelled(
    "lightning.fabric.Fabric",
    [],
    methods(
        {
            "__init__": _initialise,
            "setup": _setup,
            "setup_module": _setup_module,
            "setup_optimizers": _setup_optimizers,
            "setup_dataloaders": _setup_each,
            "launch": _launch,
            "backward": lambda vm, fabric, args, kwargs: shared.backward(
                vm, args, kwargs, _options(fabric).scaler
            ),
            "clip_gradients": _clip,
            "save": shared.save,
            "autocast": shared.autocast,
            "to_device": shared.unchanged,
            **dict.fromkeys(("all_gather", "all_reduce", "broadcast"), shared.gathered),
            **dict.fromkeys(
                ("no_backward_sync", "init_module", "init_tensor", "rank_zero_first"), shared.block
            ),
            **dict.fromkeys(
                "log log_dict print barrier seed_everything".split(),
                shared.harmless,
            ),
        }
    ),
)


def resolve(path: str) -> Model:
    if not path.startswith(("lightning.", "lightning_fabric.")):
        return MISSING
    classes = {"Fabric": _FABRIC, "DeepSpeedStrategy": _DEEPSPEED}
    return classes.get(path.rpartition(".")[2], MISSING)
