"""Detach the side that must not train, go back through the losses at once, or compute anew."""

from __future__ import annotations

import math

from autolint.analysis.failures import Failure
from autolint.analysis.rule import Report
from autolint.autograd.events import Backward, Step
from autolint.autograd.graph import leaves_behind
from autolint.fixes.edits import cutting, merging, refreshing
from autolint.fixes.edits.detaching import detach
from autolint.fixes.edits.naming import common_sites
from autolint.fixes.patched_run import Candidate, Candidates, PatchedRun
from autolint.fixes.text import expr, stmt
from autolint.models.tensor.values import cuts_of
from autolint.syntax import ir
from autolint.syntax.blocks import called_name


def propose(report: Report, run: PatchedRun) -> Candidates:
    second, first = report.fact(Failure).backward, report.fact(Failure).error.freed_by
    if first is None:
        return
    shared = second.reached.keys() & first.reached.keys()
    edge = cutting.frontier(second, shared)
    yield from refreshing.uncache(second, run)
    if first.site.same_place(second.site):
        yield from merging.between_loops(second, run)
        yield from cutting.as_constants(second, edge, run)
        if _is_for_a_later_loss(second, edge, run):
            yield from cutting.where_wasted(second, edge, run)
        yield from refreshing.recompute(second, run)
        yield from merging.one_backward(second, run)
        return
    call, cuts = first.site.node, cuts_of(second.roots)
    if (
        isinstance(call, ir.Call)
        and not first.accumulates
        and any(e.site.node is call for e in cuts)
    ):
        yield Candidate("pass `create_graph=True`", expr.set_keyword(call, "create_graph", "True"))
    yield from merging.one_grad(first, second, run)
    yield from cutting.where_wasted(first, cutting.frontier(first, shared), run)
    yield from cutting.where_wasted(second, edge, run)
    steps = [each for each in run.trace.events(Step) if each.site.clock > first.site.clock]
    between = [each for each in steps if each.site.clock < second.site.clock]
    if first.root_nodes != second.root_nodes:
        yield from merging.summed(first, second, run)
    elif first.accumulates and not between and (sites := common_sites(second.site, first.site)):
        again = sites[0].statement
        if isinstance(again, ir.Evaluate) and "backward" in called_name(again.value):
            yield Candidate("remove the second backward", stmt.remove([again]))
    if _has_its_own_optimizer(second, edge, between, run):
        changes = [change for each in cutting.entrances(edge, run) for change in detach(each, run)]
        yield Candidate("detach it in the loss that does not train it", changes)


def _is_for_a_later_loss(backward: Backward, edge: cutting.Edge, run: PatchedRun) -> bool:
    """As a generator's output is, which several updates of its critic use first."""
    return any(
        not each.site.same_place(backward.site) and each.accumulates
        for node in edge
        for each in node.walked_by
    )


def _has_its_own_optimizer(
    second: Backward, edge: cutting.Edge, done: list[Step], run: PatchedRun
) -> bool:
    """Whether the shared part is stepped before the second backward, and only others after it."""
    behind, clock = set(leaves_behind(*edge)), second.site.clock
    backwards = (each.site.clock for each in run.trace.events(Backward))
    end = min((each for each in backwards if each > clock), default=math.inf)
    own = [each.optimizer for each in run.trace.events(Step) if clock < each.site.clock < end]
    return (
        any(each.leaf in behind for step in done for each in step.applied)
        and bool(own)
        and all(each and each.complete and behind.isdisjoint(each.leaves) for each in own)
    )
