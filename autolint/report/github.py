"""Workflow commands, which GitHub Actions shows as annotations."""

from __future__ import annotations

from typing import TYPE_CHECKING, TextIO

from autolint.diagnostics.findings import Finding
from autolint.report.plain import emit, explanation, location, printable, story
from autolint.report.repository_paths import Repository
from autolint.source.spans import Span

if TYPE_CHECKING:
    from autolint.diagnostics.outcome import RunReport

_IN_MESSAGE = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_IN_PROPERTY = _IN_MESSAGE | str.maketrans({":": "%3A", ",": "%2C"})


def write(report: RunReport, stream: TextIO) -> None:
    repository = Repository()
    for finding in report.findings:
        properties = {
            "file": repository.path(finding.span.path).as_posix(),
            **_region(finding.span),
            "title": f"{finding.code} {finding.name}",
        }
        listed = ",".join(
            f"{key}={printable(str(value).translate(_IN_PROPERTY))}"
            for key, value in properties.items()
        )
        emit(stream, f"::{finding.severity} {listed}::{_message(finding)}\n")


def _region(span: Span) -> dict[str, int]:
    if span.cell is not None:
        return {"line": 1}
    lines = {"line": span.line, "endLine": span.end_line}
    if span.line != span.end_line:
        return lines  # GitHub takes columns only within one line
    return {**lines, "col": span.column, "endColumn": span.end_column}


def _message(finding: Finding) -> str:
    # The job's log shows the message alone, so it repeats the place.
    lines = [f"{location(finding.span)}: {finding.code} {printable(finding.message)}"]
    lines += (
        f"{location(step.span)}: {printable(step.message)}"
        for step in story(finding)
        if step.message
    )
    return "\n".join([*lines, *explanation(finding)]).translate(_IN_MESSAGE)
