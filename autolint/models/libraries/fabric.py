"""Lightning Fabric, which leaves the whole gradient cycle to the user."""

from __future__ import annotations

from typing import TYPE_CHECKING

from autolint.interpreter.values.base import MISSING, Args, Kwargs, Model, Val, argument, likely
from autolint.interpreter.values.objects import Class, Instance
from autolint.models.libraries import _frameworks as shared
from autolint.models.libraries.lightning import LIGHTNING_MODULE, attach_optimizers
from autolint.models.nn.modules import methods

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine

_DEEPSPEED = Class("lightning.fabric.strategies.DeepSpeedStrategy", [], {})


def _initialise(vm: Machine, fabric: Instance, args: Args, kwargs: Kwargs) -> None:
    """The payload says whether a step also clears, as DeepSpeed's does."""
    strategy = likely(argument(args, kwargs, 1, "strategy", None))
    named = isinstance(strategy, str) and strategy.startswith("deepspeed")
    fabric.payload = named or (isinstance(strategy, Instance) and strategy.is_a(_DEEPSPEED))
    vm.domain.escape(vm, [kwargs.get("callbacks")])


def _setup(vm: Machine, fabric: Instance, args: Args, kwargs: Kwargs) -> Val:
    module, optimizers = argument(args, kwargs, 0, "module"), args[1:]
    for optimizer in filter(shared.may_be_optimizer, optimizers if fabric.payload else []):
        shared.clear_with_each_step(vm, optimizer)
    if isinstance(module, Instance) and module.is_a(LIGHTNING_MODULE):
        attach_optimizers(vm, module, optimizers)
    scheduler = kwargs.get("scheduler") if optimizers else None
    schedulers = [] if scheduler is None else [scheduler]
    return shared.one_or_all([module, *optimizers, *schedulers], kwargs)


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
            "setup_optimizers": _setup_each,
            "setup_dataloaders": _setup_each,
            "launch": _launch,
            "backward": shared.backward,
            "autocast": shared.autocast,
            **dict.fromkeys(("setup_module", "to_device"), shared.unchanged),
            **dict.fromkeys(("all_gather", "all_reduce", "broadcast"), shared.gathered),
            **dict.fromkeys(
                ("no_backward_sync", "init_module", "init_tensor", "rank_zero_first"), shared.block
            ),
            **dict.fromkeys(
                "log log_dict print save barrier clip_gradients seed_everything".split(),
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


# mypy: disable-error-code="no-any-return"
