"""Keeps findings in place while the text is half typed and cannot be checked."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from autolint.diagnostics.findings import Finding, Fix, Note
from autolint.source.spans import Span

_LINE_END = re.compile(r"\r\n?|\n")


def carried_over(findings: Iterable[Finding], old: str, new: str) -> Iterator[Finding]:
    """The findings whose lines are untouched, moved with them, and without their stale edits."""
    shifts: dict[int, int] | None = None
    for finding in findings:
        if shifts is None:
            shifts = _shifts(old, new)
        if (span := _moved(finding.span, shifts)) is None:
            continue
        notes = tuple(
            Note(place, note.message)
            for note in finding.notes
            if (place := _moved(note.span, shifts) if note.span.path == span.path else note.span)
        )
        fix = Fix(finding.fix.title, sketch=finding.fix.sketch)
        yield replace(finding, span=span, notes=notes, fix=fix)


def _shifts(old: str, new: str) -> dict[int, int]:
    """How far each unchanged line has moved, by its old number."""
    matcher = difflib.SequenceMatcher(None, _LINE_END.split(old), _LINE_END.split(new))
    return {
        before + offset + 1: after - before
        for before, after, size in matcher.get_matching_blocks()
        for offset in range(size)
    }


def _moved(span: Span, shifts: dict[int, int]) -> Span | None:
    shift = shifts.get(span.line)
    if shift is None or any(shifts.get(n) != shift for n in range(span.line, span.end_line + 1)):
        return None
    return replace(span, line=span.line + shift, end_line=span.end_line + shift)
