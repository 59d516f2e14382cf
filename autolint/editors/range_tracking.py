"""Keeps findings in place while the text is half typed and cannot be checked."""

from __future__ import annotations

import difflib
from collections.abc import Sequence
from dataclasses import replace

from autolint.diagnostics.findings import Finding, Note
from autolint.editors.documents import LINE_END, Snapshot
from autolint.source.spans import Span

_Line = tuple[int | None, int]
"""A cell, and a line in it."""


def carried_over(findings: Sequence[Finding], old: Snapshot, new: Snapshot) -> tuple[Finding, ...]:
    """The findings whose lines are untouched, moved with them."""
    if not findings or old == new:
        return tuple(findings)
    moves = _moves(old, new)

    def moved(span: Span) -> Span | None:
        if span.path != str(old.path):
            return span
        if (span.cell, span.line) not in moves:
            return None
        cell, line = moves[span.cell, span.line]
        length = span.end_line - span.line
        if any(
            moves.get((span.cell, span.line + n)) != (cell, line + n) for n in range(length + 1)
        ):
            return None
        return replace(span, cell=cell, line=line, end_line=line + length)

    kept = []
    for finding in findings:
        if span := moved(finding.span):
            notes = (
                Note(place, each.message) for each in finding.notes if (place := moved(each.span))
            )
            kept.append(replace(finding, span=span, notes=tuple(notes)))
    return tuple(kept)


def _moves(old: Snapshot, new: Snapshot) -> dict[_Line, _Line]:
    """Where each unchanged line has gone."""
    before = {text.uri: (cell, text) for cell, text in old.cells()}
    moves: dict[_Line, _Line] = {}
    for cell, text in new.cells():
        if text.uri in before:
            old_cell, old_text = before[text.uri]
            lines = LINE_END.split(old_text.content), LINE_END.split(text.content)
            for was, now, size in difflib.SequenceMatcher(None, *lines).get_matching_blocks():
                moves |= {(old_cell, was + n): (cell, now + n) for n in range(1, size + 1)}
    return moves
