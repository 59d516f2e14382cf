"""Detach the side that must not train, walk the losses at once, or compute the graph anew."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator

from autolint.analysis.failures import Failure
from autolint.analysis.rule import Report
from autolint.autograd.events import Backward, Step
from autolint.autograd.graph import Node, leaves_behind
from autolint.fixes.edits.deriving import as_property
from autolint.fixes.edits.detaching import detach
from autolint.fixes.edits.leaves import LEAF_LAST, leaf_last
from autolint.fixes.edits.merging import between_loops, one_backward, one_grad, summed
from autolint.fixes.edits.postconditions import keeps_training
from autolint.fixes.edits.recomputing import recompute
from autolint.fixes.edits.refreshing import uncache
from autolint.fixes.edits.sharing import detach_uses, frontier, same_updates, wasted_on
from autolint.fixes.patched_run import Candidate, Change, PatchedRun
from autolint.fixes.regressions import meant_to_train
from autolint.syntax import ir


def propose(report: Report, run: PatchedRun) -> Iterator[Candidate]:
    second: Backward = report.fact(Failure).backward
    first: Backward | None = report.fact(Failure).error.freed_by
    if first is None:
        return
    yield from uncache(second, run)
    shared = {each for each in second.reached if each in first.reached}
    if first.site.same_place(second.site):
        yield from between_loops(second, run)
        edge = frontier(second, shared)
        if edge and meant_to_train(run).isdisjoint(leaves_behind(*edge)):
            yield from _detach_once(list(edge), run)
            changes = [change for node in edge for change in leaf_last(node)]
            yield Candidate(LEAF_LAST, "unsafe", changes)
        elif edge:
            yield from recompute(second, run)
            yield from as_property(edge, run)
            changes = one_backward(second, run)
            yield Candidate("hand all the losses to one backward", "unsafe", changes)
        return
    if changes := one_grad(first, second, run):
        yield Candidate("ask for all the gradients in one call", "unsafe", changes)
    for each in (first, second):
        if wasted_on(each, edge := frontier(each, shared)):
            title = "detach it in the loss that does not train it"
            yield Candidate(title, "unsafe", detach_uses(edge, run), [same_updates])
    yield Candidate("add up the losses for one backward", "unsafe", summed(first, second))
    if _has_its_own_optimizer(first, second, edge := frontier(second, shared), run):
        title = "detach it in the loss that does not train it"
        yield Candidate(title, "unsafe", detach_uses(edge, run), [keeps_training])


def _has_its_own_optimizer(
    first: Backward, second: Backward, edge: Iterable[Node], run: PatchedRun
) -> bool:
    """Whether the shared part is stepped before the second walk, and only other leaves after it."""
    behind, steps = set(leaves_behind(*edge)), run.trace.events(Step)
    done = [each for each in steps if first.site.clock < each.site.clock < second.site.clock]
    backwards = (each.site.clock for each in run.trace.events(Backward))
    end = min((each for each in backwards if each > second.site.clock), default=math.inf)
    own = [each.optimizer for each in steps if second.site.clock < each.site.clock < end]
    return (
        any(each.leaf in behind for step in done for each in step.applied)
        and bool(own)
        and all(each and each.complete and behind.isdisjoint(each.leaves) for each in own)
    )


def _detach_once(constants: list[Node], run: PatchedRun) -> Iterator[Candidate]:
    """Where a value that trains nothing is assigned, before the loop."""
    changes: list[Change] = []
    for node in constants:
        sites = [each.site for each in node.bindings if each.site.node.module is run.module]
        site = min(sites, key=lambda each: each.activation.depth, default=None)
        statement = site.statement if site else None
        if not isinstance(statement, ir.Assign) or statement.value is None:
            return
        changes += detach(run, statement.value)
    yield Candidate("detach what is computed once", "unsafe", changes, [same_updates])
