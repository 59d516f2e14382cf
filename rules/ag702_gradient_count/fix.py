"""Return `None` for each further argument that needs no gradient."""

from __future__ import annotations

from autolint.analysis.rule import Report
from autolint.autograd.function_events import FunctionApplied
from autolint.fixes.patched_run import Candidate, Candidates, PatchedRun
from autolint.fixes.text import expr
from autolint.syntax import ir
from autolint.syntax.walk import children


def propose(report: Report, run: PatchedRun) -> Candidates:
    call, statement = report.fact(FunctionApplied), report.cause.statement
    if not isinstance(statement, ir.Return) or statement.value is None:
        return
    value, count = statement.value, len(call.gradients.slots)
    missing = call.arguments[count : len(call.parameters) if call.gradients.open else None]
    nones = ["None"] * (len(missing) or len(call.parameters) - count)
    starred = [each for each in children(value) if isinstance(each, ir.Starred)]
    # A further tensor with a graph may be owed a real gradient.
    if "tensor" in missing and len(call.node.parents) > count - call.arguments[:count].count(
        "plain"
    ):
        return
    changes = (
        expr.surround(starred[0], "None, " * len(nones), "")
        if starred
        else []
        if call.gradients.open
        else expr.add_items(value, nones)
    )
    yield Candidate("return `None` for the other arguments", changes)
