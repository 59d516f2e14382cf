"""Make the leaf last, update it in place, or keep the gradient that is read."""

from __future__ import annotations

from collections.abc import Iterator

from autolint.analysis.rule import Report
from autolint.analysis.wording import quoted
from autolint.autograd.events import Backward, LeafReplaced, NonLeafUse, Step
from autolint.autograd.graph import Leaf
from autolint.fixes.edits.expressions import append, extent, is_place, text_of
from autolint.fixes.edits.leaves import LEAF_LAST, leaf_last
from autolint.fixes.edits.statements import insert_after, run_around, without_grad
from autolint.fixes.patched_run import Candidate, Change, PatchedRun
from autolint.syntax import ir

_NEW_LEAF = "detach the result, and make it require grad"
_SIGNS = {"add": "+", "sub": "-"}


def propose(report: Report, run: PatchedRun) -> Iterator[Candidate]:
    use = next(iter(report.facts(NonLeafUse)), None)
    update = next(iter(report.facts(LeafReplaced)), None)
    if update is not None:
        yield Candidate("update it in place", "unsafe", _in_place(update, run))
        if use is not None and use.use == "grad read":
            yield Candidate(_NEW_LEAF, "unsafe", _new_leaf(use, run))
        return
    if changes := leaf_last(use.node, via_variable=use.use == "optimised"):
        yield Candidate(LEAF_LAST, "unsafe", changes)
    if use.use == "grad read":
        yield Candidate(_NEW_LEAF, "unsafe", _new_leaf(use, run))
        yield from _retain_grad(use)
        yield from _retain_grad_of_argument(use, run)


def _update_of(statement: ir.Stmt) -> ir.Binary | None:
    """The right-hand side of `w = w - ...`."""
    if isinstance(statement, ir.Assign) and isinstance(value := statement.value, ir.Binary):
        target = statement.targets[0]
        if len(statement.targets) == 1 and is_place(target) and value.op in _SIGNS:
            whole = extent(value) == value.module.offsets(value)
            return value if whole and text_of(value.left) == text_of(target) else None
    return None


def _in_place(update: LeafReplaced, run: PatchedRun) -> list[Change]:
    statement = update.site.statement
    if (own := _update_of(statement)) is None:
        return []
    updates = {each.site.statement for each in run.trace.events(LeafReplaced)}
    statements = run_around(statement, lambda each: each in updates and _update_of(each))
    changes = without_grad(statements) if run.reads_of(own)[0].grad_mode else []
    for each in statements:
        if isinstance(each, ir.Assign) and (value := _update_of(each)):
            gap = (extent(each.targets[0])[1], extent(value.right)[0])
            changes.append(Change(each.module, *gap, f" {_SIGNS[value.op]}= "))
    return changes


def _new_leaf(use: NonLeafUse, run: PatchedRun) -> list[Change]:
    """The result of `w - rate * w.grad` starts the next step, and needs no history."""
    update = use.node.site.node
    if not isinstance(update, ir.Binary) or update.op not in _SIGNS:
        return []
    steps = [tensor for read in run.reads_of(update.right)[:1] for tensor in read.tensors]
    if not steps or not all(each.from_grads or each.grad_of for each in steps):
        return []
    # With a graph of the gradient, a later loss is meant to see through the update.
    if any(each.creates_graph for each in run.trace.events(Backward)):
        return []
    if not all(isinstance(each, Leaf) for each in use.node.parents):
        return []
    return append(update, ".detach().requires_grad_()")


def _retain_grad(use: NonLeafUse) -> Iterator[Candidate]:
    """Only in the function that reads it: another caller may run that code without grad."""
    sites = (each.site for each in use.node.bindings if each.whole is use.tensor)
    site = next((each for each in sites if each.activation is use.site.activation), None)
    if site is not None and is_place(site.node) and isinstance(site.statement, ir.Assign):
        changes = insert_after(site.statement, f"{text_of(site.node)}.retain_grad()")
        yield Candidate(
            f"retain the gradient of {quoted(site.node)}", "unsafe", changes, [_no_update]
        )


def _retain_grad_of_argument(use: NonLeafUse, run: PatchedRun) -> Iterator[Candidate]:
    """`x.requires_grad_()` asks for a gradient, which only a leaf keeps without being told."""
    for read in run.reads:
        node, statement = read.site.node, read.site.statement
        if read.value is use.tensor and read.site.activation is use.site.activation:
            asks = (f"{text_of(node)}.requires_grad_()", f"{text_of(node)}.requires_grad_(True)")
            if is_place(node) and text_of(statement) in asks:
                changes = insert_after(statement, f"{text_of(node)}.retain_grad()")
                title = f"retain the gradient of {quoted(node)}"
                yield Candidate(title, "unsafe", changes, [_no_update])
                return


def _no_update(before: PatchedRun, after: PatchedRun) -> bool:
    """A gradient that is read to update the tensor calls for a leaf instead."""
    return len(after.trace.events(Step)) == len(before.trace.events(Step))


# mypy: disable-error-code="arg-type"
# mypy: disable-error-code="union-attr"
