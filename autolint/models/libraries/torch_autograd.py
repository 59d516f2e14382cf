"""Custom `autograd.Function` classes, and activation checkpointing."""

from __future__ import annotations

from typing import TYPE_CHECKING

from autolint.autograd.graph import NO
from autolint.interpreter.values.base import (
    MISSING,
    Args,
    Kwargs,
    Model,
    Native,
    Plain,
    Unknown,
    Val,
    argument,
)
from autolint.interpreter.values.objects import Class, Descriptor, Instance
from autolint.interpreter.values.sequences import Seq, tuple_of
from autolint.models.nn.modules import methods
from autolint.models.opaque.inference import wrap
from autolint.models.state import tape
from autolint.models.tensor.grad_mode import Decorated, Mode, Nesting
from autolint.models.tensor.values import TensorValue, as_tensor, tensors_in, tracked

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine

_CHECKPOINT_OPTIONS = ("use_reentrant", "preserve_rng_state", "context_fn", "determinism_check")


def _remember(what: str) -> Val:
    def method(vm: Machine, context: Instance, args: Args, kwargs: Kwargs) -> None:
        context.payload[what] = tensors_in(args)

    return method


_CONTEXT = Class.modelled(
    "torch.autograd.function.FunctionCtx",
    [],
    methods(
        {
            "save_for_backward": _remember("saved"),
            "mark_non_differentiable": _remember("plain"),
            "mark_dirty": _remember("dirty"),
        }
    ),
)


def _apply(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    cls, args = args[0], args[1:]
    site, context = vm.site(), Instance(_CONTEXT, vm)
    context.payload = {}
    parents = [n for arg in args if (tensor := as_tensor(vm, arg)) and (n := tensor.node)]
    separate = cls.find("setup_context") is not MISSING
    forward = Decorated(Mode(NO), cls.get_attr(vm, "forward"))
    result = forward.call(vm, args if separate else [context, *args], kwargs)
    if separate:
        vm.call_method(cls, "setup_context", context, tuple_of(*args), result)
    node = tape(vm).record(site, cls.name, parents)
    results = result.items if isinstance(result, Seq) else [result]
    raw = [tracked(each) for each in results]

    def output(value: Val, inner: TensorValue | None) -> Val:
        if (
            node is None
            or inner in context.payload.get("plain", ())
            or getattr(inner, "integral", False)
        ):
            return value
        if inner is None and type(value) is not Unknown:
            return value
        tensor = TensorValue(site, cls.name, own_node=node, scalar=getattr(inner, "scalar", None))
        if inner is not None and not any(inner.storage is t.storage for t in tensors_in(args)):
            tensor.storage = inner.storage
        return wrap(tensor) if type(value) is Unknown else tensor

    outputs = [output(value, inner) for value, inner in zip(results, raw, strict=True)]
    if node is not None:
        for saved in context.payload.get("saved", ()):
            node.holds_for = (node,)
            node.save(saved, node, is_output=saved in raw)
    return tuple_of(*outputs) if isinstance(result, Seq) else outputs[0]


def _checkpoint(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    kwargs = {key: value for key, value in kwargs.items() if key not in _CHECKPOINT_OPTIONS}
    function = Decorated(Nesting("unchecked_depth"), argument(args, kwargs, 0, "function"))
    return function.call(vm, args[1:], kwargs)


def _checkpoint_sequential(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    functions, value = argument(args, kwargs, 0, "functions"), argument(args, kwargs, 2, "input")
    for function in vm.collect(functions)[0]:
        value = _checkpoint(vm, [function, value], {})
    return value


FUNCTION = Class(
    "torch.autograd.Function", [], {"apply": Descriptor("classmethod", Native(_apply))}
)

MODELS: dict[str, Model] = {
    "torch.autograd.Function": FUNCTION,
    "torch.autograd.function.Function": FUNCTION,
    "torch.utils.checkpoint.checkpoint": _checkpoint,
    "torch.utils.checkpoint.checkpoint_sequential": _checkpoint_sequential,
    "torch.autograd.set_detect_anomaly": lambda vm, args, kwargs: Plain(),
}


# mypy: disable-error-code="arg-type"
# mypy: disable-error-code="attr-defined"
# mypy: disable-error-code="call-overload"
# mypy: disable-error-code="dict-item"
# mypy: disable-error-code="index"
# mypy: disable-error-code="return-value"
# mypy: disable-error-code="union-attr"
