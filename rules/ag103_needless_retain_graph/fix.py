"""Remove the flag."""

from __future__ import annotations

from collections.abc import Iterator

from autolint.analysis.rule import Report
from autolint.fixes.edits.expressions import keyword, remove_argument
from autolint.fixes.patched_run import Candidate, PatchedRun
from autolint.syntax import ir


def propose(report: Report, run: PatchedRun) -> Iterator[Candidate]:
    call = report.cause.node
    if isinstance(call, ir.Call) and (flag := keyword(call, "retain_graph")):
        yield Candidate("remove `retain_graph=True`", "safe", remove_argument(call, flag))
