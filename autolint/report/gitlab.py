"""GitLab's Code Quality report."""

from __future__ import annotations

import hashlib
import json
from collections import Counter
from typing import TYPE_CHECKING, TextIO

from autolint.report.plain import headline
from autolint.report.repository_paths import Repository, with_cell

if TYPE_CHECKING:
    from autolint.diagnostics.outcome import RunReport

_SEVERITIES = {"error": "critical", "warning": "major"}


def write(report: RunReport, stream: TextIO) -> None:
    repository = Repository()
    occurrences: Counter[tuple[str, str, str]] = Counter()
    items = []
    for finding in report.findings:
        span = finding.span
        path = repository.path(span.path).as_posix()
        # No line number, so that a finding that merely moves is not reported as new.
        identity = (path, finding.code, span.lines[0].strip() if span.lines else "")
        occurrences[identity] += 1
        digest = hashlib.sha256(json.dumps([*identity, occurrences[identity]]).encode())
        begin, end = (span.line, span.end_line) if span.cell is None else (1, 1)
        items.append(
            {
                "check_name": finding.code,
                "description": with_cell(span, f"{finding.code} {headline(finding)}"),
                "severity": _SEVERITIES[finding.severity],
                "fingerprint": digest.hexdigest(),
                "location": {"path": path, "lines": {"begin": begin, "end": end}},
            }
        )
    stream.write(json.dumps(items, indent=2) + "\n")
