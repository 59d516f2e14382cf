"""timm: its models, layers, losses, meter and loss scaler."""

from __future__ import annotations

from typing import TYPE_CHECKING

from autolint.interpreter.values.base import (
    MISSING,
    Args,
    Kwargs,
    Model,
    Val,
    Value,
    argument,
    likely,
)
from autolint.interpreter.values.objects import Class, Instance
from autolint.interpreter.values.sequences import Seq
from autolint.models.libraries._stand_ins import layer, network, only_reads
from autolint.models.libraries.registries import register, table_of
from autolint.models.nn import clipping
from autolint.models.nn.modules import methods
from autolint.models.tensor import gradients

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine

_REGISTER = "register_model"
# The options that `create_model` keeps from the model, in its current or in older releases.
_ITS_OWN = frozenset(
    "model_name checkpoint_path scriptable exportable no_jit bn_tf bn_momentum bn_eps".split()
)
_WITH_WEIGHTS = frozenset(
    "Attention Block ConvNormAct GluMlp LayerNorm2d LayerScale Mlp PatchEmbed SEModule "
    "SqueezeExcite SwiGLU".split()
)
_WITHOUT_WEIGHTS = frozenset(
    "DropPath SelectAdaptivePool2d AsymmetricLossMultiLabel AsymmetricLossSingleLabel "
    "BinaryCrossEntropy JsdCrossEntropy LabelSmoothingCrossEntropy SoftTargetCrossEntropy".split()
)


def _create_model(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    """The project may have registered the model itself. It gets no option that is None."""
    node = vm.node
    builder = table_of(vm, _REGISTER).get_item(vm, argument(args, kwargs, 0, "model_name"))
    vm.node = node
    if isinstance(builder, Value) and builder.is_code():
        named = {k: v for k, v in kwargs.items() if k not in _ITS_OWN and likely(v) is not None}
        return vm.call(builder, [], {"pretrained": False, **named})
    return network("timm")(vm, args, kwargs)


def _register_model(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    return register(vm, table_of(vm, _REGISTER), args, kwargs)


def _scaled_step(vm: Machine, scaler: Instance, args: Args, kwargs: Kwargs) -> None:
    """It scales, unscales and clips in the right order, so only the backward and the step show."""
    node, create_graph = vm.node, argument(args, kwargs, 5, "create_graph", False)
    loss, optimizer = argument(args, kwargs, 0, "loss"), argument(args, kwargs, 1, "optimizer")
    gradients.tensor_backward(vm, loss, [], {"create_graph": create_graph})
    if vm.flag(argument(args, kwargs, 6, "need_update", True), prefer=True):
        vm.node = node
        vm.call_method(optimizer, "step")


def _reset_meter(vm: Machine, meter: Instance, args: Args, kwargs: Kwargs) -> None:
    meter.partial, meter.payload = True, Seq("list", [], born=vm.clock)


def _update_meter(vm: Machine, meter: Instance, args: Args, kwargs: Kwargs) -> None:
    """Its sum keeps the graph of each value, as a list of the values would."""
    if isinstance(meter.payload, Seq):
        vm.call_method(meter.payload, "append", argument(args, kwargs, 0, "val", None))


_METER = Class.modelled(
    "timm.utils.AverageMeter",
    [],
    methods({"__init__": _reset_meter, "reset": _reset_meter, "update": _update_meter}),
)
_SCALER = Class.modelled("timm.utils.NativeScaler", [], methods({"__call__": _scaled_step}))
_NAMED: dict[str, Model] = {
    "create_model": _create_model,
    _REGISTER: _register_model,
    "AverageMeter": _METER,
    "NativeScaler": _SCALER,
    "accuracy": only_reads,
    "dispatch_clip_grad": clipping.clip_parameters,
}

MODELS: dict[str, Model] = {"timm.create_model": _create_model}


def resolve(path: str) -> Model:
    if not path.startswith("timm."):
        return MISSING
    name = path.rpartition(".")[2]
    if name in _WITH_WEIGHTS | _WITHOUT_WEIGHTS:
        return layer(path, weights=name in _WITH_WEIGHTS)
    return _NAMED.get(name, MISSING)
