"""The finding for a file or a cell that cannot be decoded or parsed."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from autolint.config.catalogue import rule_about
from autolint.config.settings import Settings
from autolint.diagnostics.findings import Finding, Fix
from autolint.diagnostics.outcome import FileReport
from autolint.diagnostics.results import Detection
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


def unreadable_detections(problems: Iterable[Unreadable]) -> tuple[Detection, ...]:
    return tuple(Detection(unreadable_finding(problem)) for problem in problems)


def is_unreadable(finding: Finding) -> bool:
    return finding.code == rule_about("source").code


def report_unreadable(problem: Unreadable, path: Path, settings: Settings) -> FileReport:
    """The report of a file that could not even be decoded."""
    finding = unreadable_finding(problem)
    selected = finding.code in settings.options_for(path).codes
    return FileReport(str(path), (finding,) if selected else ())
