"""Make the leaf last, update it in place, or keep the gradient that is read."""

from __future__ import annotations

from collections.abc import Sequence

from autolint.analysis.rule import Report
from autolint.autograd.events import Backward, LeafReplaced, NonLeafUse, Step
from autolint.autograd.graph import Leaf
from autolint.fixes.edits.leaves import LEAF_LAST, leaf_last
from autolint.fixes.edits.naming import name_for, seen_from
from autolint.fixes.patched_run import Candidate, Candidates, PatchedRun
from autolint.fixes.text import expr, scope, stmt
from autolint.fixes.text.expr import Change, method_call, spelling
from autolint.fixes.text.imports import without_grad
from autolint.syntax import ir
from autolint.syntax.walk import walk


def propose(report: Report, run: PatchedRun) -> Candidates:
    use, updates = next(iter(report.facts(NonLeafUse)), None), report.facts(LeafReplaced)
    if updates:
        yield Candidate("update it in place", _in_place(updates[0], run))
        yield from _new_leaf(expr.stored_values(updates[0].site.node), run)
    elif use:
        result = (isinstance(use.node, Leaf) and use.tensor.moved) or use.node
        yield Candidate(LEAF_LAST, leaf_last(result, via_variable=use.use != "grad read"))
        if use.use == "grad read":
            is_one_op = all(isinstance(each, Leaf) for each in use.node.parents)
            yield from _new_leaf([use.node.site.node] if is_one_op else [], run)
            yield from _retain_grad(use, run)


def _in_place(update: LeafReplaced, run: PatchedRun) -> list[Change]:
    statement = update.site.statement
    updates = {each.site.statement for each in run.trace.events(LeafReplaced)}
    row = scope.run_around(statement, lambda each: each in updates and expr.as_augment(each))
    changes = without_grad(row) if update.tensor.node else []
    return expr.as_augment(statement) and [
        *changes,
        *(it for each in row for it in expr.as_augment(each)),
    ]


def _new_leaf(updates: Sequence[ir.Node], run: PatchedRun) -> Candidates:
    """The result of `w - rate * w.grad` starts the next step, and needs no history."""
    steps = (it for each in walk(updates) for read in run.reads_of(each) for it in read.tensors)
    # With a graph of the gradient, a later loss is meant to see through the update.
    is_meta = any(each.creates_graph for each in run.trace.events(Backward))
    if any(each.from_grads for each in steps) and not is_meta:
        changes = expr.append(updates[0], ".detach().requires_grad_()")
        yield Candidate("detach the result, and make it require grad", changes)


def _retain_grad(use: NonLeafUse, run: PatchedRun) -> Candidates:
    """Only in the function that reads it: another caller may run that code without grad.

    There it is either assigned, or asked for a gradient with `requires_grad_()`.
    """
    stores = [each.site for each in use.node.bindings if each.whole is use.tensor]
    reads = (read.site for read in run.reads_in(use.site.activation) if read.value is use.tensor)
    asks = [each for each in reads if method_call(each.statement, "requires_grad_")]
    for site in (*stores, *asks):
        if site.activation is use.site.activation and (name := spelling(site.node)):
            changes = stmt.insert_after(site.statement, f"{name}.retain_grad()")
            yield Candidate(f"retain the gradient of `{name}`", changes, [_no_update])
    # Or it has been left where that function finds it, such as in an attribute of its model.
    backwards = (seen_from(use.site.activation, each.site) for each in use.node.walked_by)
    for site in filter(None, backwards):
        if name := name_for(use.tensor, use.site, run):
            changes = stmt.insert_before(site.statement, f"{name}.retain_grad()")
            yield Candidate(f"retain the gradient of `{name}`", changes, [_no_update])


def _no_update(before: PatchedRun, after: PatchedRun) -> bool:
    """A gradient that is read to update the tensor calls for a leaf instead."""
    return len(after.trace.events(Step)) == len(before.trace.events(Step))
