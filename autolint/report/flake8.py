"""One line a finding, as flake8 prints it."""

from __future__ import annotations

from typing import TYPE_CHECKING, TextIO

from autolint.report.plain import emit, headline, location

if TYPE_CHECKING:
    from autolint.diagnostics.outcome import RunReport


def write(report: RunReport, stream: TextIO) -> None:
    for finding in report.findings:
        emit(stream, f"{location(finding.span)}: {finding.code} {headline(finding)}\n")
