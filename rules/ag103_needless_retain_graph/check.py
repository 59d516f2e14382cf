from __future__ import annotations

from collections.abc import Iterator

from autolint.analysis.gradient_cycle import unvisited
from autolint.analysis.rule import Report
from autolint.analysis.trace import Trace
from autolint.autograd.events import Backward
from autolint.autograd.graph import ASSUMED, Leaf, Node
from autolint.syntax import ir


def check(trace: Trace) -> Iterator[Report]:
    calls: dict[ir.Node, list[Backward]] = {}
    if not trace.complete or any(each.errors for each in trace.events(Backward)):
        return
    for backward in trace.events(Backward):
        calls.setdefault(backward.site.node, []).append(backward)
    for call, backwards in calls.items():
        if not _spells_retain_graph(call) or any(map(_may_need_it, backwards)):
            continue
        if (
            unvisited(trace, call.module.body, "backward", "grad")
            or not backwards[0].site.iteration
        ):
            continue
        yield Report(
            backwards[0].site,
            "`retain_graph=True` keeps a graph that no later backward uses",
            "remove `retain_graph=True`",
            label="keeps every saved activation alive until the next forward is done",
            evidence=backwards[0],
        )


def _spells_retain_graph(call: ir.Node) -> bool:
    return isinstance(call, ir.Call) and any(
        each.name == "retain_graph"
        and isinstance(each.value, ir.Const)
        and each.value.value is True
        for each in call.keywords
    )


def _may_need_it(backward: Backward) -> bool:
    sure = [node for node, level in backward.reached.items() if level >= ASSUMED]
    if backward.creates_graph or not sure:
        return True
    return any(
        node.escaped or node.walked_by[-1] is not backward or _comes_from_caller(node)
        for node in backward.reached
        if not isinstance(node, Leaf) and (node.parents or node.call or _comes_from_caller(node))
    )


def _comes_from_caller(node: Node) -> bool:
    """An unknown argument may have a graph, which its owner may walk again."""
    outermost = node.site.iteration is None or node.site.iteration.loop.repeats
    return node.op == "input" and outermost and node.site.activation.function is not None
