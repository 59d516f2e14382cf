"""What no edit may do, seen by comparing the executions before and after it."""

from __future__ import annotations

from collections.abc import Hashable

from autolint.analysis.exploration import is_followed
from autolint.autograd.events import Backward, Step
from autolint.autograd.graph import LIKELY, Leaf
from autolint.fixes.patched_run import PatchedRun
from autolint.fixes.watching import Packed, Read
from autolint.interpreter.values.base import Plain, Unknown
from autolint.models.tensor.values import TensorValue
from autolint.syntax import ir

_OF_TENSORS = frozenset({"detach", "clone", "item", "backward", "requires_grad_", "retain_grad"})
_OF_GRAPHS = frozenset({"retain_grad", "register_hook"})
_OF_ARRAYS = frozenset({"astype", "copy", "tobytes"})


def has_regression(before: PatchedRun, after: PatchedRun) -> bool:
    if (before.trace.complete and not after.trace.complete) or (
        after.trace.raised and not before.trace.raised
    ):
        return True
    return (
        not _unfollowed(after) <= _unfollowed(before)
        or not _misuses(after) <= _misuses(before)
        or _loses_values(before, after)
        or _stops_training(before, after)
    )


def meant_to_train(run: PatchedRun) -> set[Leaf]:
    """What some step updates. Where the steps are out of sight, that may be any leaf."""
    steps = run.trace.events(Step)
    optimizers = {step.optimizer for step in steps if step.optimizer}
    if not steps or not all(each.complete for each in optimizers):
        return set(run.trace.tape.leaves)
    stepped = {leaf for each in optimizers for leaf in each.leaves}
    return stepped | {each.leaf for step in steps for each in step.applied}


def fed_names(
    run: PatchedRun, backwards: list[Backward], among: set[Leaf] | None = None
) -> set[Hashable]:
    return {
        name
        for leaf, name in run.leaf_names.items()
        if among is None or leaf in among
        if any(leaf in walk.fed and walk.reached.get(leaf, 0) >= LIKELY for walk in backwards)
    }


def _stops_training(before: PatchedRun, after: PatchedRun) -> bool:
    wanted = fed_names(before, before.trace.events(Backward), meant_to_train(before))
    wanted &= set(after.leaf_names.values())
    return not wanted <= fed_names(after, after.trace.events(Backward))


def _unfollowed(run: PatchedRun) -> set[Hashable]:
    backwards = run.trace.events(Backward)
    return {run.path(each.site) for each in backwards if each.rootless or not is_followed(each)}


def _misuses(run: PatchedRun) -> set[Hashable]:
    """The places where Python or torch would raise, and the execution just carries on."""
    return {run.place(read.site.node) for read in run.reads if _is_misused(read, run)}


def _is_misused(read: Read, run: PatchedRun) -> bool:
    node, held = read.site.node, read.held
    user = node.parent
    if type(held) is TensorValue and _is_argument(node, "from_numpy", 0, "ndarray"):
        return True
    constant = not read.graphs and bool(read.tensors)
    if constant and _is_argument(node, "grad", 1, "inputs"):
        return True
    if not isinstance(user, ir.Attribute):
        return False
    if type(held) is not TensorValue:
        plain = held is None or isinstance(held, int | float | Packed) or type(held) is Plain
        return plain and user.name in _OF_TENSORS
    statement = user.parent
    if user.name == "requires_grad" and isinstance(statement, ir.Assign):
        return user in statement.targets and any(each.parents for each in read.graphs)
    return user.name in _OF_ARRAYS or (constant and user.name in _OF_GRAPHS)


def _is_argument(node: ir.Node, function: str, position: int, name: str) -> bool:
    call = node.parent
    if isinstance(call, ir.Keyword):
        given, call = call.name == name, call.parent
    else:
        given = isinstance(call, ir.Call) and call.args[position : position + 1] == (node,)
    return given and isinstance(call, ir.Call) and getattr(call.function, "name", "") == function


def _loses_values(before: PatchedRun, after: PatchedRun) -> bool:
    """Whether a variable or an attribute that always had a known value is now unknown or None."""
    known, lost = _values(before)
    return not (known - lost).isdisjoint(_values(after, skip_new=True)[1])


def _values(run: PatchedRun, skip_new: bool = False) -> tuple[set[Hashable], set[Hashable]]:
    known: set[Hashable] = set()
    lost: set[Hashable] = set()
    seen = set()
    for read in run.reads:
        node = read.site.node
        blank = read.value is None or type(read.value) is Unknown
        if not isinstance(node, ir.Name | ir.Attribute) or (node, blank) in seen:
            continue
        seen.add((node, blank))
        if not (skip_new and run.is_new(node)):
            (lost if blank else known).add((run.place(node), node.name))
    return known, lost
