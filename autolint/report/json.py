"""Everything that a run found, for programs. Removing or changing a field raises VERSION."""

from __future__ import annotations

import json
from dataclasses import asdict
from typing import TYPE_CHECKING, TextIO

from autolint.diagnostics.findings import Finding, Note
from autolint.diagnostics.results import Sight
from autolint.source.spans import Span

if TYPE_CHECKING:
    from autolint.diagnostics.outcome import RunReport

VERSION = 1


def write(report: RunReport, stream: TextIO) -> None:
    files, coverage = report.files, report.coverage
    document = {
        "version": VERSION,
        "findings": [_finding(finding) for finding in report.findings],
        "errors": [{"path": file.path, "message": file.error} for file in files if file.error],
        "blind_spots": [_note(spot) for file in files for spot in file.blind_spots],
        "coverage": list(map(_sight, coverage.sights)),
        "untried_configurations": list(map(_note, coverage.untried)),
        "skipped_files": [
            {"path": each.span.path, "message": each.message} for each in coverage.skipped_files
        ],
        "unchecked_users": [
            {"path": file.path, "user": user} for file in files for user in file.unchecked_users
        ],
        "stale_baseline_entries": list(map(asdict, report.stale_entries)),
        "summary": {
            "files_checked": sum(not file.error for file in files),
            "backward_calls": sum(file.backward_calls for file in files),
            "backward_followed": sum(file.backward_followed for file in files),
            "seen_whole": coverage.count("whole"),
            "seen_through_stand_in": coverage.count("stand-in"),
            "unreached": coverage.count("unreached"),
            "fixed": report.fixed,
            "baselined": report.baselined,
        },
    }
    stream.write(json.dumps(document, indent=2) + "\n")


def _finding(finding: Finding) -> dict[str, object]:
    fix = finding.fix
    return {
        "code": finding.code,
        "name": finding.name,
        "severity": finding.severity,
        "message": finding.message,
        "location": _location(finding.span),
        "label": finding.label or None,
        "notes": [_note(note) for note in finding.notes],
        "torch_error": finding.torch_error or None,
        "assumption": finding.assumption or None,
        "fix": {
            "title": fix.title,
            "safety": fix.safety,
            "edits": [{"location": _location(edit.span), "text": edit.text} for edit in fix.edits],
            "sketch": fix.sketch or None,
        },
    }


def _sight(sight: Sight) -> dict[str, object]:
    return {
        "location": _location(sight.span),
        "seen": sight.seen,
        "reason": sight.reason or None,
        "advice": sight.advice or None,
    }


def _note(note: Note) -> dict[str, object]:
    return {"location": _location(note.span), "message": note.message}


def _location(span: Span) -> dict[str, object]:
    return {
        "path": span.path,
        "cell": span.cell,
        "line": span.line,
        "column": span.column,
        "end_line": span.end_line,
        "end_column": span.end_column,
    }
