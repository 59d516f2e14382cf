"""Whether anything still counts on a write in place that an edit has made out of place."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterator

from autolint.analysis.formulas import tensors_given
from autolint.autograd.events import Applied
from autolint.autograd.graph import Storage, Tensor
from autolint.fixes.edits import cutting
from autolint.fixes.patched_run import PatchedRun, Postcondition
from autolint.fixes.text import expr, scope
from autolint.fixes.text.expr import spelling, start_of
from autolint.fixes.watching import Packed, Read
from autolint.interpreter.values.objects import Instance
from autolint.models.tensor.values import TensorValue, tensors_in
from autolint.syntax import ir
from autolint.syntax.blocks import called_name, identifier

_READ_NO_VALUE = cutting.LAYOUT | {"new_zeros", "new_ones", "append", "clear"}


def old_value_is_dead(before: PatchedRun, after: PatchedRun) -> bool:
    """A new `x = f(x)` stands for a write, so nobody may look at the tensor that it replaces."""
    return _are_dead(lambda read: _rebound_by(read, after), after)


def input_is_dead(call: ir.Node) -> Postcondition:
    """Once `x.mul_(2)` is `x.mul(2)`, only its result has the new values."""

    def postcondition(before: PatchedRun, after: PatchedRun) -> bool:
        def left_as_it_was(read: Read) -> list[TensorValue]:
            node = read.site.node
            if f"{called_name(node)}_" != called_name(call) or node.module is not after.module:
                return []
            if after.origin(start_of(node)) != before.origin(start_of(call)):
                return []
            inputs = (_latest_tensors(each, read, after) for each in expr.operands(node))
            return next(filter(None, inputs), [])

        return _are_dead(left_as_it_was, after)

    return postcondition


def _are_dead(replaced_by: Callable[[Read], list[TensorValue]], run: PatchedRun) -> bool:
    stale: dict[Storage, list[tuple[Tensor, int]]] = defaultdict(list)

    def is_stale(tensor: Tensor, clock: float = math.inf) -> bool:
        pairs = (
            (each, old)
            for each in _with_its_twins(tensor)
            for old, since in stale.get(each.storage, ())
            if since < clock
        )
        # The pieces of a split share a storage, but no element.
        return any(new is old or not new.view == old.view == "split" for new, old in pairs)

    for read in run.reads:
        if stale and any(map(is_stale, _looked_at(read))):
            return False
        for each in replaced_by(read):
            # A view, as `unsqueeze` gives, changes no value.
            if all(it.storage is not each.storage for it in read.tensors):
                stale[each.storage].append((each, read.site.clock))
    # A bound method or a `partial` hands on a tensor that no expression reads.
    ops = run.trace.events(Applied) if stale else ()
    return not any(is_stale(each, op.site.clock) for op in ops for each in tensors_given(op))


def _with_its_twins(tensor: Tensor | None) -> Iterator[Tensor]:
    """It may be an alias of each, as after `to` or `reshape`."""
    while tensor is not None:
        yield tensor
        tensor = tensor.twin


def _rebound_by(read: Read, run: PatchedRun) -> list[TensorValue]:
    value, store = read.site.node, read.site.node.parent
    uses = scope.mentions(value, spelling(store.targets[0])) if isinstance(store, ir.Assign) else []
    is_new = store and uses and (run.is_new(store) or run.is_new(value))
    return _latest_tensors(uses[0], read, run) if is_new else []


def _latest_tensors(part: ir.Node, whole: Read, run: PatchedRun) -> list[TensorValue]:
    read = run.latest_read(part, whole)
    return read.tensors if read else []


def _looked_at(read: Read) -> list[TensorValue]:
    user = read.site.node.parent
    picks = isinstance(user, ir.Subscript) and user.owner is read.site.node
    if (picks and isinstance(read.held, Packed)) or identifier(user) in _READ_NO_VALUE:
        return []
    # An object of torch's, such as a distribution, reads its tensors out of sight.
    is_of_a_library = type(read.value) is Instance and read.value.cls.node is None
    return tensors_in([read.value], objects=True) if is_of_a_library else read.tensors
