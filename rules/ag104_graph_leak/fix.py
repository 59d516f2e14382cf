"""Detach what goes onto the pile."""

from __future__ import annotations

from collections.abc import Iterator

from autolint.analysis.rule import Report
from autolint.autograd.events import Grew
from autolint.fixes.edits.detaching import detach, detach_parts, stored_values
from autolint.fixes.edits.expressions import text_of
from autolint.fixes.edits.postconditions import same_graphs
from autolint.fixes.patched_run import Candidate, PatchedRun
from autolint.syntax import ir


def propose(report: Report, run: PatchedRun) -> Iterator[Candidate]:
    for site in dict.fromkeys((report.cause, report.fact(Grew).site)):
        node, statement = site.node, site.statement
        values = stored_values(node) if isinstance(statement, ir.Evaluate) else []
        values = values or (
            [node] if isinstance(node, ir.Binary | ir.Call) else stored_values(node)
        )
        targets = statement.targets if isinstance(statement, ir.Assign) else ()
        pile = text_of(targets[0]) if targets else ""
        parts = [change for each in values for change in detach_parts(run, each, pile)]
        yield Candidate("store the value detached", "safe", parts, [same_graphs])
        if pile and len(values) == 1 and (whole := detach(run, values[0])) != parts:
            yield Candidate("store the value detached", "safe", whole, [same_graphs])
