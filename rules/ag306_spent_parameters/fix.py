"""Keep the parameters in a list."""

from __future__ import annotations

from autolint.analysis.rule import Report
from autolint.fixes.patched_run import Candidate, Candidates, PatchedRun
from autolint.fixes.text import expr, scope
from autolint.fixes.text.expr import text_of
from autolint.syntax import ir
from autolint.syntax.blocks import called_name, identifier
from autolint.syntax.walk import walk


def propose(report: Report, run: PatchedRun) -> Candidates:
    iterator = report.cause.node
    names = set(map(identifier, scope.targets_in(report.cause.statement))) - {""}
    if any(called_name(e.parent) == "next" for e in walk(run.code) if identifier(e) in names):
        return
    if isinstance(iterator, ir.Comprehension) and not isinstance(iterator.parent, ir.Call):
        changes = expr.replace(iterator, f"[{text_of(iterator)[1:-1]}]")
    else:
        changes = expr.surround(iterator, "list(", ")")
    yield Candidate("keep the parameters in a list", changes)
