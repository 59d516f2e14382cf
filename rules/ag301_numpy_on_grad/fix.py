"""Detach what is only looked at; what feeds a loss stays in torch."""

from __future__ import annotations

import re
from collections.abc import Iterator

from autolint.analysis.rule import Report
from autolint.autograd.events import Backward, NumpyConversion
from autolint.fixes.edits.detaching import detach, detach_parts, has_graph, stored_values
from autolint.fixes.edits.expressions import append, method_call
from autolint.fixes.edits.postconditions import same_graphs
from autolint.fixes.edits.torch_twins import in_torch
from autolint.fixes.patched_run import Candidate, Change, PatchedRun
from autolint.fixes.watching import Read
from autolint.interpreter.values.base import Value
from autolint.syntax import ir
from autolint.syntax.walk import children

_PART_OF_A_LOSS = re.compile(r"(?i)loss|forward|criterion|penalty|objective|training_step")


def propose(report: Report, run: PatchedRun) -> Iterator[Candidate]:
    event = report.fact(NumpyConversion)
    node = event.site.node
    if _may_feed_a_loss(node, run):
        if not _meets_an_array(node, run):
            changes = in_torch(node, run)
            yield Candidate("use torch's own function", "safe", changes, [same_graphs])
        return
    if method := method_call(node, "numpy"):
        tensor = method.owner
        while move := method_call(tensor, "cpu", "to", "clone"):
            tensor = move.owner
        yield Candidate("detach it first", "safe", append(tensor, ".detach()"), [same_graphs])
        return
    bindings = event.node.bindings if event.node and event.within is not None else []
    for binding in bindings:
        if binding.whole is event.within and method_call(binding.site.node, "append"):
            changes = detach_parts(run, stored_values(binding.site.node)[0])
            yield Candidate("store the value detached", "safe", changes, [same_graphs])
            break
    given = [node.left, node.right] if isinstance(node, ir.Binary) else stored_values(node)
    changes = [change for each in given for change in _detach_whole(run, each)]
    yield Candidate("detach it first", "safe", changes, [same_graphs])


def _detach_whole(run: PatchedRun, node: ir.Node) -> list[Change]:
    return detach(run, node) if has_graph(run, node) else []


def _may_feed_a_loss(conversion: ir.Node, run: PatchedRun) -> bool:
    derived = _derived_from(conversion, run)
    function = run.trace.entry.function
    for read in derived:
        user = read.site.node.parent
        if isinstance(user, ir.Attribute) and user.name == "backward":
            return True
        if isinstance(user, ir.Return) and function and read.site.activation.function is function:
            if read.tensors or _PART_OF_A_LOSS.search(function.name):
                return True
    values = {id(read.value) for read in derived}
    return any(id(root) in values for each in run.trace.events(Backward) for root in each.roots)


def _meets_an_array(conversion: ir.Node, run: PatchedRun) -> bool:
    """Whether arithmetic joins the result to a numpy array, as it could not join a tensor."""
    derived = _derived_from(conversion, run)
    values = {id(read.value) for read in derived}
    arrays = {
        read.site.node
        for read in run.reads
        if getattr(read.value, "is_whole", False) and id(read.value) not in values
    }
    joins = (
        read.site.node for read in derived if isinstance(read.site.node, ir.Binary | ir.Augment)
    )
    return any(not arrays.isdisjoint(children(join)) for join in joins)


def _derived_from(conversion: ir.Node, run: PatchedRun) -> list[Read]:
    """The reads whose values are computed from the conversion's, even by opaque code."""
    found: list[Read] = []
    values: set[int] = set()
    latest: dict[ir.Node, bool] = {}
    # Another call may convert a tensor without a graph at the same place, and rightly so.
    failing = {each.site.activation for each in run.trace.events(NumpyConversion)}
    for read in run.reads:
        node, value = read.site.node, read.value
        cuts = getattr(value, "cuts", ())
        derived = isinstance(value, Value) and (
            (node is conversion and read.site.activation in failing)
            or id(value) in values
            or any(cut.site.node is conversion and cut.site.activation in failing for cut in cuts)
            or any(latest.get(each) for each in _ingredients(node))
        )
        latest[node] = derived
        if derived:
            found.append(read)
            values.add(id(value))
    return found


def _ingredients(node: ir.Node) -> list[ir.Node]:
    """No gradient is lost in an index, a size, or the step of an environment."""
    if isinstance(node, ir.Subscript):
        return [node.owner]
    if method_call(node, "step") or getattr(node, "name", "") in ("shape", "size"):
        return []
    return [each.value if isinstance(each, ir.Keyword) else each for each in children(node)]
