"""Detach the side that must not train, go back through the losses at once, or compute anew."""

from __future__ import annotations

import math
from collections.abc import Iterable

from autolint.analysis.failures import Failure
from autolint.analysis.rule import Report
from autolint.autograd.events import Backward, Step
from autolint.autograd.graph import Leaf, leaves_behind
from autolint.fixes.edits import cutting, cycle, refreshing
from autolint.fixes.edits.naming import common_sites
from autolint.fixes.patched_run import Candidate, Candidates, PatchedRun
from autolint.fixes.text import expr, scope, stmt
from autolint.fixes.text.expr import Change, arguments, method_call, text_of
from autolint.fixes.text.imports import imported
from autolint.models.tensor.values import cuts_of
from autolint.syntax import ir
from autolint.syntax.blocks import following, identifier, statements_of
from autolint.syntax.walk import walk


def propose(report: Report, run: PatchedRun) -> Candidates:
    second, first = report.fact(Failure).backward, report.fact(Failure).error.freed_by
    if first is None:
        return
    shared = second.reached.keys() & first.reached.keys()
    edge = cutting.frontier(second, shared)
    yield from refreshing.uncache(second, run)
    if first.site.same_place(second.site):
        yield from cutting.as_constants(second, edge, run)
        # A generator's output is for a later loss, though its critic's updates use it first.
        users = (each for node in edge for each in node.walked_by if each.accumulates)
        if not all(each.site.same_place(second.site) for each in users):
            yield from cutting.where_wasted(second, edge, run)
        loop, again = second.site.loop_since(first.site), [*refreshing.recompute(second, run)]
        at_once = Candidate("hand all the losses to one backward", _at_once(first, second, run))
        # The graphs of a few heads fit in memory together; those of all the batches may not.
        yield from (*again, at_once) if loop and loop.shortened else (at_once, *again)
        return
    cuts = (it for each in run.after(first.site, Backward) for it in cuts_of(each.roots))
    if isinstance(call := first.site.node, ir.Call) and call in (each.site.node for each in cuts):
        yield Candidate("pass `create_graph=True`", expr.set_keyword(call, "create_graph", "True"))
    yield from cutting.where_wasted(first, cutting.frontier(first, shared), run)
    yield from cutting.where_wasted(second, edge, run)
    steps = [each for each in run.after(first.site, Step) if each.site.clock < second.site.clock]
    if first.root_nodes != second.root_nodes:
        changes = [] if steps else _summed(first, second, run)
        yield Candidate("add up the losses for one backward", changes)
    elif first.accumulates and not steps and (sites := common_sites(second.site, first.site)):
        if "backward" in identifier(method_call(sites[0].statement)):
            yield Candidate("remove the second backward", stmt.remove([sites[0].statement]))
    if _steps_apart(second, set(leaves_behind(*edge)), steps, run):
        yield cutting.keep_out(second, edge, run)


def _steps_apart(second: Backward, behind: set[Leaf], done: list[Step], run: PatchedRun) -> bool:
    """Whether the shared part is stepped before the second backward, and only others after it."""
    end = next((each.site.clock for each in run.after(second.site, Backward)), math.inf)
    own = [each.optimizer for each in run.after(second.site, Step) if each.site.clock < end]
    is_apart = all(each and each.complete and behind.isdisjoint(each.leaves) for each in own)
    return bool(own) and is_apart and any(e.leaf in behind for step in done for e in step.applied)


def _loss_of(statement: ir.Stmt) -> ir.Expr | None:
    """Of a plain `loss.backward()`."""
    method = method_call(statement, "backward")
    return method.owner if method and not arguments(method.parent) else None


def _summed(first: Backward, second: Backward, run: PatchedRun) -> list[Change]:
    """Two plain calls, between which nothing changes the first loss or touches its gradients."""
    one, other = first.site.statement, second.site.statement
    left, right = _loss_of(one), _loss_of(other)
    last = next((each for each in scope.outward(other) if each in following(one)), None)
    if not (left and right and last):
        return []
    clears = (each.erased_by.site for each in first.contributions if each.erased_by)
    passed = [*scope.between(one, other), *statements_of((last,))]
    is_lost = any(each.clock < second.site.clock for each in clears)
    if is_lost or ir.Jump in map(type, walk(passed)) or not _can_wait(passed, other, run):
        return []
    if last is not other or not scope.means_the_same([one], other):
        # The list would see a change in place.
        updates = (each.target for each in passed if isinstance(each, ir.Augment))
        is_changed = any(scope.mentions(left, expr.spelling(each)) for each in updates)
        return [] if is_changed else _gathered(one, other, last)
    terms = (text_of(e) if isinstance(e, ir.Binary) else expr.operand(e) for e in (left, right))
    return [*stmt.remove([one]), *expr.rewrite(right, f"({' + '.join(terms)})")]


def _can_wait(passed: Iterable[ir.Stmt], call: ir.Stmt, run: PatchedRun) -> bool:
    """Whether a backward can wait for these statements, but for those that lead to the call."""
    others = [each for each in passed if each not in scope.outward(call)]
    may_leave = ir.Return in map(type, statements_of((*others,)))
    return not may_leave and not any(run.speaks_of(each, *cycle.OF_THE_CYCLE) for each in others)


def _gathered(first: ir.Stmt, call: ir.Stmt, last: ir.Stmt) -> list[Change]:
    """The losses go into a list, from the first statement to the last, and back from there."""
    torch, imports = imported("torch", last)
    losses = scope.free_name(last, "losses", "all_losses", "pending_losses")
    start, loss = _loss_of(first), _loss_of(call)
    line = f"{losses} = [{text_of(start) if start else ''}]"
    changes = imports + (expr.replace(first, line) if start else stmt.insert_before(first, line))
    changes += expr.replace(call, f"{losses}.append({text_of(loss or call)})")
    return changes + stmt.insert_after(last, f"{torch}.autograd.backward({losses})")


def _at_once(first: Backward, second: Backward, run: PatchedRun) -> list[Change]:
    """For a loop that calls `backward()` on one loss after another, and leaves gradients alone.

    Like the loop, and unlike a sum, `torch.autograd.backward` does nothing if there is no loss.
    """
    call, repeating = second.site.statement, second.site.loop_since(first.site)
    loop, loss = repeating and repeating.node, _loss_of(call)
    if not (loss and isinstance(loop, ir.For) and loop in scope.outward(call)) or loop.otherwise:
        return []
    if not _can_wait(statements_of(loop.body), call, run):
        return []
    uses = (each for name in scope.assigned_in(loop) for each in scope.uses_of(name, loop))
    if loop.body != (call,) or any(scope.is_after(e, loop) and run.reads_of(e) for e in uses):
        return _gathered(loop, call, loop)
    torch, imports = imported("torch", loop)
    term, target, losses = text_of(loss), text_of(loop.target), expr.operand(loop.iterable)
    if term != target or not run.is_list_of_tensors(loop.iterable):
        losses = f"[{term} for {target} in {losses}]"
    return [*imports, *expr.replace(loop, f"{torch}.autograd.backward({losses})")]
