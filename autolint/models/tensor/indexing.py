"""Reading and writing parts of a tensor."""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from autolint.autograd.events import Applied
from autolint.interpreter.values.base import Items, Slice, Val, is_integral
from autolint.interpreter.values.sequences import Seq
from autolint.models.state import tape
from autolint.models.tensor import ops
from autolint.models.tensor.layout import is_whole, leaves_gaps, parts_of
from autolint.models.tensor.values import TensorValue, cut_from, cuts_of, tracked

if TYPE_CHECKING:
    from autolint.interpreter.machine import Machine

Style = Literal["basic", "advanced", "unsure"]


def _style(index: Val) -> Style:
    """Basic indexing gives a view, and advanced indexing a copy."""
    styles = set()
    for part in parts_of(index):
        if isinstance(part, Seq) or (type(part) is TensorValue and part.scalar is False):
            styles.add("advanced")
        elif not (part is None or is_whole(part) or is_integral(part) or isinstance(part, Slice)):
            styles.add("unsure")
    return "advanced" if "advanced" in styles else "unsure" if styles else "basic"


def _index_tensors(index: Val) -> list[TensorValue]:
    return [part for part in parts_of(index) if type(part) is TensorValue and part.scalar is False]


def _piece(vm: Machine, tensor: TensorValue, op: str) -> TensorValue:
    site, parent = vm.site(), tensor.node
    result = TensorValue(site, op, cuts=tensor.cuts)
    result.from_grads = tensor.from_grads
    result.own_node = tape(vm).record(site, op, [parent] if parent else [])
    result.source, result.integral, result.strided = tensor, tensor.integral, tensor.strided
    if parent is not None and result.own_node is None:
        result.cuts = cut_from(site, "no_grad", [tensor])
    return result


def get_item(vm: Machine, tensor: TensorValue, index: Val) -> TensorValue:
    result, style = _piece(vm, tensor, "index"), _style(index)
    if style == "basic":
        ops.make_view(vm, result, tensor)
    elif style == "unsure":
        result.twin = tensor
    elif (node := result.own_node) is not None:
        node.holds_for += (node,)
        for each in _index_tensors(index):
            node.save(each, node)
    adds_axes = all(part is None or is_whole(part) for part in parts_of(index))
    result.strided |= leaves_gaps(index)
    given = {"input": tensor, "index": index}
    result.made_by = Applied(result.site, "unsqueeze" if adds_axes else "index", given, result.node)
    if style != "basic":
        tape(vm).emit(result.made_by)
    keeps_an_axis = style == "advanced" or any(isinstance(p, Slice) for p in parts_of(index))
    result.scalar = False if keeps_an_axis else None
    return result


def set_item(vm: Machine, tensor: TensorValue, index: Val, value: Val) -> None:
    site = vm.site()
    sources = ops.operand_tensors(vm, value)
    if (source := tracked(value)) and source.storage is tensor.storage and source.op == "index":
        written = source.storage.writes[-1:]
        if written and written[0].tensor is source and written[0].site.clock > source.site.clock:
            return  # The second half of `x[i] += y`, which adds nothing to the first.
    parents = [node for each in (tensor, *sources) if (node := each.node) is not None]
    node = tape(vm).record(site, "setitem", parents)
    if node is not None:
        for each in _index_tensors(index):
            node.save(each, node)
    whole = all(map(is_whole, parts_of(index)))
    zeroes = whole and isinstance(value, int | float) and value == 0
    name = "write to a slice" if _style(index) == "basic" and not whole else "setitem"
    name = "zero_" if zeroes and tensor.grad_of else name
    if tensor.grad_of and any(tensor.grad_of in each.from_grads for each in _index_tensors(index)):
        name = "masked_fill_"  # As in `grad[grad != grad] = 0`, which keeps the other entries.
    before = len(tensor.storage.writes)
    ops.write(
        vm, site, tensor, name, node, sources, in_part=not whole and _style(index) != "unsure"
    )
    for made in tensor.storage.writes[before:]:
        given = {"input": tensor, "index": index, "value": value}
        made.by = tape(vm).emit(Applied(site, "setitem", given, node))
    # To set the entries that a mask picks makes a float of that mask.
    masks = _index_tensors(index) if node is None and isinstance(value, int | float) else ()
    tensor.cuts = cuts_of([tensor, value, *masks])
    tensor.terms = ()


def rows(vm: Machine, tensor: TensorValue) -> Items:
    node = vm.node

    def make(index: int, last: bool) -> TensorValue:
        vm.node = node
        row = _piece(vm, tensor, "unbind")
        ops.make_view(vm, row, tensor, split=True)
        row.made_by = Applied(row.site, "unbind", {"input": tensor}, row.node)
        row.scalar, row.dense = None, tensor.dense
        return row

    return Items(make=make, size=tensor.length(vm))
