"""Give the op a harmless operand wherever its result is not used."""

from __future__ import annotations

from autolint.analysis.bounds import ELEMENTWISE
from autolint.analysis.formulas import Formula
from autolint.analysis.rule import Report
from autolint.analysis.wording import quoted
from autolint.autograd.events import Applied
from autolint.autograd.op_names import canonical
from autolint.fixes.edits import naming
from autolint.fixes.edits.postconditions import same_leaves
from autolint.fixes.patched_run import Candidate, Candidates, PatchedRun
from autolint.fixes.text import expr, scope, stmt
from autolint.fixes.text.expr import text_of
from autolint.fixes.text.imports import imported
from autolint.syntax.walk import walk

from .check import Guard, Unguarded


def propose(report: Report, run: PatchedRun) -> Candidates:
    guard, risky = report.fact(Guard), report.fact(Unguarded)
    choice, op = guard.choice, risky.op
    # An index need not broadcast as a condition does.
    name = {"where": "condition", "masked_fill": "mask"}.get(canonical(choice.op), "")
    condition = naming.expression_of(choice, name, run)
    given = naming.expression_of(op, risky.operand, run)
    if not (condition and given and op.site.activation is choice.site.activation):
        return
    is_apart = op.site.node not in walk(condition)
    if is_apart and run.is_tensor(given) and _is_elementwise(guard.branch, op):
        torch, changes = imported("torch", given)
        sides = [text_of(given), str(risky.safe)][:: 1 if guard.taken else -1]
        changes += expr.rewrite(given, f"{torch}.where({text_of(condition)}, {', '.join(sides)})")
        # The mask may be computed only after the op.
        later = scope.between(op.site.statement, choice.site.statement)
        masks = [each for each in later if scope.assigned_in(each) == [expr.spelling(condition)]]
        inputs = scope.assigned_in([op.site.statement, *(e for e in later if e not in masks)])
        if op.site.statement is not choice.site.statement and len(masks) == 1:
            if any(scope.mentions(masks, each) for each in inputs):
                return
            changes[:0] = stmt.move(masks, op.site.statement, before=True)
        yield Candidate(f"make {quoted(given)} safe where it is not used", changes, [same_leaves])


def _is_elementwise(formula: Formula, op: Applied) -> bool:
    """Whether the elements stay in their places from the op on, so that the mask fits them."""
    operands = formula.operands.values() if formula.op in ELEMENTWISE else ()
    return formula.applied is op or any(_is_elementwise(each, op) for each in operands)
