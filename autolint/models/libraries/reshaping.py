"""Functions that only rearrange tensors: einops, and torch's helpers for padded sequences."""

from __future__ import annotations

from typing import TYPE_CHECKING

from autolint.autograd.events import Applied
from autolint.interpreter.values.base import (
    Args,
    Handler,
    Kwargs,
    Model,
    Plain,
    Unknown,
    Val,
    argument,
    likely,
)
from autolint.interpreter.values.objects import Class, Instance
from autolint.interpreter.values.sequences import tuple_of
from autolint.models.nn.modules import MODULE, methods
from autolint.models.opaque.inference import wrap
from autolint.models.state import tape
from autolint.models.tensor import ops
from autolint.models.tensor.values import TensorValue, cut_from, cuts_of

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine

_REDUCTIONS: dict[Val, str] = {
    **{name: f"torch.{name}" for name in ("sum", "mean", "prod", "any", "all")},
    **{name: f"torch.a{name}" for name in ("min", "max")},
}


def _rearranged(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    """The gradient passes, nothing is saved, and the result may be a view."""
    site = vm.site()
    given = argument(args, kwargs, 0, "input", kwargs.get("tensor"))
    inputs = ops.operand_tensors(vm, given)
    if not inputs:
        return Unknown()
    result = TensorValue(site, "rearrange", cuts=cuts_of(inputs))
    result.own_node = tape(vm).record(site, result.op, [n for t in inputs if (n := t.node)])
    result.twin = result.source = inputs[0]
    result.strided, result.integral = True, inputs[0].integral
    pattern = argument(args, kwargs, 1, "pattern", None)
    result.made_by = Applied(site, result.op, {"input": given, "pattern": pattern}, result.node)
    if result.own_node is None:
        result.cuts = cut_from(site, "no_grad", inputs)
    return result


def _reduced(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    how = likely(argument(args, kwargs, 2, "reduction"))
    if how not in _REDUCTIONS:
        return ops.unmodelled(vm, "einops.reduce", args, kwargs)
    return ops.call(vm, _REDUCTIONS[how], [_rearranged(vm, args, kwargs), 0], {})


def _einsum(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    """Its pattern comes last."""
    return ops.call(vm, "torch.einsum", [*args[-1:], *args[:-1]], kwargs)


def _joined(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    return tuple_of(ops.call(vm, "torch.cat", [argument(args, kwargs, 0, "tensors")], {}), Plain())


def _parted(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    if not ops.operand_tensors(vm, whole := argument(args, kwargs, 0, "tensor")):
        return Unknown()
    return ops.Pieces(lambda: ops.operand_tensors(vm, _rearranged(vm, [whole], {}))[0])


def _layer(name: str, function: Handler) -> Class:
    def build(vm: Machine, module: Instance, args: Args, kwargs: Kwargs) -> None:
        module.attrs.update(dict(zip(("pattern", "reduction"), args, strict=False)) | kwargs)

    def forward(vm: Machine, module: Instance, args: Args, kwargs: Kwargs) -> Val:
        return function(vm, args[:1], {**module.attrs, **kwargs})

    table = methods({"__init__": build, "forward": forward})
    return Class.modelled(f"einops.layers.torch.{name}", [MODULE], table)


def _unpacked(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    return tuple_of(_rearranged(vm, args, kwargs), TensorValue(vm.site(), "lengths"))


def as_packed(tensor: TensorValue) -> Unknown:
    """A PackedSequence. Its `data` is a field that keeps the graph, unlike a tensor's."""
    packed = wrap(tensor)
    packed.parts["data"] = tensor
    return packed


def is_packed(value: Val) -> bool:
    return type(value) is Unknown and "data" in value.parts


def _packed(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    result = _rearranged(vm, args, kwargs)
    return as_packed(result) if isinstance(result, TensorValue) else result


_EINOPS: dict[str, Handler] = {
    "rearrange": _rearranged,
    "repeat": _rearranged,
    "reduce": _reduced,
    "einsum": _einsum,
    "pack": _joined,
    "unpack": _parted,
    "parse_shape": lambda vm, args, kwargs: Plain(),
}

MODELS: dict[str, Model] = {
    **{
        f"{package}.{name}": handler
        for package in ("einops", "einops.einops")
        for name, handler in _EINOPS.items()
    },
    "einops.layers.torch.Rearrange": _layer("Rearrange", _rearranged),
    "einops.layers.torch.Reduce": _layer("Reduce", _reduced),
    "torch.nn.utils.rnn.pad_sequence": _rearranged,
    "torch.nn.utils.rnn.pack_padded_sequence": _packed,
    "torch.nn.utils.rnn.pack_sequence": _packed,
    "torch.nn.utils.rnn.PackedSequence": _packed,
    "torch.nn.utils.rnn.pad_packed_sequence": _unpacked,
}
