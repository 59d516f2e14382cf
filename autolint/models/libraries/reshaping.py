"""Functions that only rearrange tensors: einops, and torch's helpers for padded sequences."""

from __future__ import annotations

from typing import TYPE_CHECKING

from autolint.interpreter.values.base import Args, Kwargs, Model, Unknown, Val, argument
from autolint.interpreter.values.sequences import tuple_of
from autolint.models.opaque.inference import wrap
from autolint.models.state import tape
from autolint.models.tensor import ops
from autolint.models.tensor.values import TensorValue, cut_from, cuts_of

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine


def _rearranged(vm: Machine, args: Args, kwargs: Kwargs) -> Val:
    """The gradient passes, nothing is saved, and the result may be a view."""
    site = vm.site()
    inputs = ops.operand_tensors(vm, argument(args, kwargs, 0, "input"))
    if not inputs:
        return Unknown()
    result = TensorValue(site, "rearrange", cuts=cuts_of(inputs))
    result.own_node = tape(vm).record(site, result.op, [n for t in inputs if (n := t.node)])
    result.twin = inputs[0]
    if result.own_node is None:
        result.cuts = cut_from(site, "no_grad", inputs)
    return result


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


MODELS: dict[str, Model] = {
    "einops.rearrange": _rearranged,
    "einops.repeat": _rearranged,
    "torch.nn.utils.rnn.pad_sequence": _rearranged,
    "torch.nn.utils.rnn.pack_padded_sequence": _packed,
    "torch.nn.utils.rnn.pack_sequence": _packed,
    "torch.nn.utils.rnn.PackedSequence": _packed,
    "torch.nn.utils.rnn.pad_packed_sequence": _unpacked,
}
