"""Give the statement its effect."""

from __future__ import annotations

from autolint.analysis.rule import Report
from autolint.autograd.events import Discarded
from autolint.fixes.edits.postconditions import same_own_graphs
from autolint.fixes.patched_run import Candidate, Candidates, PatchedRun
from autolint.fixes.text import expr, scope
from autolint.fixes.text.expr import method_call, spelling
from autolint.fixes.text.imports import without_grad
from autolint.syntax import ir

# What else was meant by a dropped `sum` or `mean`, nobody can tell.
_ADJUSTING = frozenset(
    "clamp clip clamp_min clamp_max masked_fill add sub mul div nan_to_num relu".split()
)
_RESHAPING = frozenset(("detach", "squeeze", "unsqueeze"))


def propose(report: Report, run: PatchedRun) -> Candidates:
    event = report.fact(Discarded)
    method, statement, source = method_call(event.site.node), event.site.statement, event.source
    if method is None or not any(read.tensors for read in run.reads_of(method.owner)):
        return
    # Assigning to a loop's variable would leave its container as it is.
    counters = (
        spelling(each.target) for each in scope.outward(statement) if isinstance(each, ir.For)
    )
    if source.grad_of or source.storage.leaf:
        if event.op in _ADJUSTING:
            wrapping = without_grad([statement]) if source.node else []
            yield Candidate(f"use `{event.op}_`", [*wrapping, *expr.surround(method, "", "_")])
    elif event.op in _ADJUSTING | _RESHAPING and (name := spelling(method.owner)) not in (
        "",
        *counters,
    ):
        yield Candidate(
            f"assign the result to `{name}`",
            expr.surround(statement, f"{name} = ", ""),
            [same_own_graphs],
        )
