"""Return `None` for each further argument that needs no gradient."""

from __future__ import annotations

from autolint.analysis.rule import Report
from autolint.autograd.function_events import FunctionApplied
from autolint.fixes.patched_run import Candidate, Candidates, PatchedRun
from autolint.fixes.text import expr
from autolint.syntax import ir
from autolint.syntax.blocks import function_around
from autolint.syntax.walk import children


def propose(report: Report, run: PatchedRun) -> Candidates:
    call, statement = report.fact(FunctionApplied), report.cause.statement
    if not isinstance(statement, ir.Return) or statement.value is None:
        return
    value, count = statement.value, len(call.gradients.slots)
    starred = [index for index, each in enumerate(children(value)) if type(each) is ir.Starred]
    title = "return `None` for the other arguments"
    # Code that counts its way to the starred gradients is likely off by as many.
    if starred and not run.speaks_of(function_around(value) or value, "needs_input_grad"):
        nones = "None, " * (len(call.parameters) - starred[0])
        yield Candidate(title, expr.surround(children(value)[starred[0]], nones, ""))
    # A further tensor with a graph may be owed a real gradient.
    elif not starred and len(call.node.parents) <= count - call.arguments[:count].count("plain"):
        missing = len(call.parameters if call.implied else call.arguments) - count
        yield Candidate(title, expr.add_items(value, ["None"] * missing))
