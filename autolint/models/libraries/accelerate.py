"""Hugging Face's `Accelerator`, whose prepared optimizers act only at the end of a window."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from autolint.autograd.conditioning import Scaler
from autolint.autograd.graph import ASSUMED
from autolint.interpreter import operators
from autolint.interpreter.values.base import Args, Kwargs, Model, Unknown, Val, argument, likely
from autolint.interpreter.values.objects import Class, Instance
from autolint.interpreter.values.sequences import Seq
from autolint.models.libraries import _frameworks as shared
from autolint.models.nn import clipping, optimizers, scalers
from autolint.models.nn.modules import is_module, methods
from autolint.models.opaque.worst_case import havoc_all_gradients
from autolint.models.tensor import ops
from autolint.models.tensor.grad_mode import Switch
from autolint.models.tensor.values import TensorValue, tracked

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine


@dataclass
class _Setup:
    accumulates: bool = False
    deepspeed: bool = False
    scaler: Scaler | None = None
    optimizers: Args = field(default_factory=list)


def _setup(accelerator: Instance) -> _Setup:
    if not isinstance(accelerator.payload, _Setup):
        accelerator.payload = _Setup()
    return accelerator.payload


def _syncs(vm: Machine, accelerator: Instance) -> bool:
    return vm.flag(accelerator.get_attr(vm, "sync_gradients"), prefer=True)


def _is_given(vm: Machine, kwargs: Kwargs, name: str) -> bool:
    return not vm.flag(operators.identical(kwargs.get(name), None))


def _initialise(vm: Machine, accelerator: Instance, args: Args, kwargs: Kwargs) -> None:
    steps = args[3] if len(args) > 3 else kwargs.get("gradient_accumulation_steps", 1)
    setup = accelerator.payload = _Setup(
        accumulates=likely(steps) != 1 or _is_given(vm, kwargs, "gradient_accumulation_plugin"),
        deepspeed=any(_is_given(vm, kwargs, f"deepspeed_plugin{s}") for s in ("", "s")),
    )
    if likely(argument(args, kwargs, 2, "mixed_precision", None)) == "fp16" and not setup.deepspeed:
        setup.scaler = scalers.managed(vm)


def _prepare(vm: Machine, accelerator: Instance, args: Args, kwargs: Kwargs) -> Val:
    setup = _setup(accelerator)

    def gated(call: Callable[[], Val]) -> Val:
        return call() if not setup.deepspeed and _syncs(vm, accelerator) else None

    for optimizer in filter(shared.may_be_optimizer, args):
        setup.optimizers.append(optimizer)
        shared.expose_inner(optimizer, "optimizer")
        for name in ("step", "zero_grad") if setup.accumulates or setup.deepspeed else ():
            shared.intercept(vm, optimizer, name, gated)
    for module in filter(is_module, args):
        shared.expose_inner(module, "module")
    return shared.one_or_all(args, kwargs)


def _prepare_optimizer(vm: Machine, accelerator: Instance, args: Args, kwargs: Kwargs) -> Val:
    return _prepare(vm, accelerator, [argument(args, kwargs, 0, "optimizer")], {})


def _accumulate(vm: Machine, accelerator: Instance, args: Args, kwargs: Kwargs) -> Val:
    """A window is two batches long, as for any periodic test."""
    if _setup(accelerator).accumulates:
        vm.want_more_iterations(periodic=True)
        accelerator.attrs["sync_gradients"] = not _syncs(vm, accelerator)
    return Switch()


def _backward(vm: Machine, accelerator: Instance, args: Args, kwargs: Kwargs) -> None:
    setup = _setup(accelerator)
    shared.backward(vm, args, kwargs, setup.scaler)
    if setup.deepspeed and _syncs(vm, accelerator):
        for optimizer in filter(None, map(optimizers.optimizer_of, setup.optimizers)):
            optimizers.step(vm, optimizer, implied=True)
    # LOMO, which is given the learning rate, updates and clears during the backward pass.
    if setup.deepspeed or "learning_rate" in kwargs:
        havoc_all_gradients(vm)


def _gathered(vm: Machine, value: Val) -> Val:
    """A single process gets its own tensor back, graph and all. Several get a plain copy."""
    if isinstance(value, Seq):
        return value.like(vm, [_gathered(vm, each) for each in value.items])
    tensor = tracked(value)
    if tensor is None or tensor.requires_grad < ASSUMED:
        return Unknown()
    result = ops.call(vm, "Tensor.clone", [tensor], {})
    if isinstance(result, TensorValue) and result.own_node is not None:
        result.own_node.exists = min(result.own_node.exists, ASSUMED)
    return result


def _unscale(vm: Machine, accelerator: Instance, args: Args, kwargs: Kwargs) -> None:
    shared.unscale(vm, _setup(accelerator).scaler)


def _clip(vm: Machine, accelerator: Instance, args: Args, kwargs: Kwargs) -> Val:
    _unscale(vm, accelerator, [], {})
    # DeepSpeed clips by itself, within the backward call.
    return (
        Unknown() if _setup(accelerator).deepspeed else clipping.clip_parameters(vm, args, kwargs)
    )


_HARMLESS = (
    "print log init_trackers end_training "
    "wait_for_everyone get_state_dict register_for_checkpointing"
)
_UNCHANGED = "unwrap_model prepare_model prepare_data_loader prepare_scheduler skip_first_batches"
_BLOCKS = "no_sync main_process_first local_main_process_first join_uneven_inputs"

ACCELERATOR = Class.modelled(
    "accelerate.Accelerator",
    [],
    methods(
        {
            "__init__": _initialise,
            "prepare": _prepare,
            "prepare_optimizer": _prepare_optimizer,
            "accumulate": _accumulate,
            "backward": _backward,
            **dict.fromkeys(("save", "save_model", "save_state"), shared.save),
            "unscale_gradients": _unscale,
            "clip_grad_norm_": _clip,
            "clip_grad_value_": _clip,
            "autocast": shared.autocast,
            **dict.fromkeys(
                ("gather", "gather_for_metrics", "reduce", "pad_across_processes"),
                lambda vm, owner, args, kwargs: _gathered(
                    vm, shared.unchanged(vm, owner, args, kwargs)
                ),
            ),
            **dict.fromkeys(_HARMLESS.split(), shared.harmless),
            **dict.fromkeys(_UNCHANGED.split(), shared.unchanged),
            **dict.fromkeys(_BLOCKS.split(), shared.block),
        }
    ),
)
ACCELERATOR.attrs["sync_gradients"] = True

MODELS: dict[str, Model] = {
    "accelerate.Accelerator": ACCELERATOR,
    "accelerate.accelerator.Accelerator": ACCELERATOR,
}
