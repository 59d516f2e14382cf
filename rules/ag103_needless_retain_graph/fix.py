"""Remove the flag."""

from __future__ import annotations

from autolint.analysis.rule import Report
from autolint.fixes.patched_run import Candidate, Candidates, PatchedRun
from autolint.fixes.text import expr
from autolint.syntax import ir


def propose(report: Report, run: PatchedRun) -> Candidates:
    call = report.cause.node
    if isinstance(call, ir.Call) and (flag := expr.keyword(call, "retain_graph")):
        yield Candidate("remove `retain_graph=True`", expr.remove_argument(call, flag), safe=True)
