"""The finding for a file or a cell that cannot be decoded or parsed."""

from __future__ import annotations

from autolint.config.catalogue import rule_about
from autolint.diagnostics.findings import Finding, Fix
from autolint.source.text import Unreadable


def unreadable_finding(problem: Unreadable) -> Finding:
    rule = rule_about("source")
    what = "file" if problem.span.cell is None else "cell"
    return Finding(
        code=rule.code,
        name=rule.name,
        severity="error",
        message=problem.reason,
        span=problem.span,
        fix=Fix(f"repair the {what}, or exclude the file from the check"),
        label=f"this {what} was not checked",
    )
