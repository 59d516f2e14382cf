"""Give the statement its effect."""

from __future__ import annotations

from autolint.analysis.rule import Report
from autolint.autograd.events import Discarded
from autolint.fixes.edits.postconditions import same_own_graphs
from autolint.fixes.patched_run import Candidate, Candidates, PatchedRun
from autolint.fixes.text import expr, scope
from autolint.fixes.text.expr import spelling, text_of
from autolint.fixes.text.imports import without_grad
from autolint.syntax import ir

# What else was meant by a dropped `sum` or `mean`, nobody can tell.
_ADJUSTING = frozenset(
    "clamp clip clamp_min clamp_max masked_fill add sub mul div nan_to_num relu".split()
)
_RESHAPING = frozenset(("detach", "squeeze", "unsqueeze"))


def propose(report: Report, run: PatchedRun) -> Candidates:
    event = report.fact(Discarded)
    call, statement, source = event.site.node, event.site.statement, event.source
    given = [each for each in expr.operands(call) if any(it.tensors for it in run.reads_of(each))]
    if not (given and isinstance(call, ir.Call)):
        return
    # Assigning to a loop's variable would leave its container as it is.
    counters = (spelling(e.target) for e in scope.outward(statement) if isinstance(e, ir.For))
    name = spelling(given[0])
    if (source.grad_of or source.storage.leaf) and event.op in _ADJUSTING:
        rest = [text_of(each) for each in (*call.args, *call.keywords) if each is not given[0]]
        changes = expr.replace(call, f"{expr.operand(given[0])}.{event.op}_({', '.join(rest)})")
        wrapping = without_grad([statement]) if source.node else []
        yield Candidate(f"use `{event.op}_`", [*wrapping, *changes])
    elif not (source.grad_of or source.storage.leaf or name in ("", *counters)):
        changes = (
            expr.surround(statement, f"{name} = ", "")
            if event.op in _ADJUSTING | _RESHAPING
            else []
        )
        yield Candidate(f"assign the result to `{name}`", changes, [same_own_graphs])
