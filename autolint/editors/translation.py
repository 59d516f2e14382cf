"""Findings in the terms of the Language Server Protocol."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from lsprotocol import types
from pygls.workspace import PositionCodec

from autolint.diagnostics.findings import Finding, Fix, Note
from autolint.editors.documents import Snapshot, Text
from autolint.report.plain import explanation, printable, story
from autolint.report.repository_paths import with_cell
from autolint.source.spans import Span

_SEVERITIES = {"error": types.DiagnosticSeverity.Error, "warning": types.DiagnosticSeverity.Warning}
_BOM = "\ufeff"
_TOP = types.Range(types.Position(0, 0), types.Position(0, 0))


class Translator:
    """For the open documents as they stand, in the units that the client counts columns in."""

    def __init__(self, snapshots: Iterable[Snapshot], codec: PositionCodec) -> None:
        self._codec = codec
        self._texts = {
            (str(snapshot.path), cell): text
            for snapshot in snapshots
            for cell, text in snapshot.cells()
        }

    def diagnostic(self, finding: Finding) -> types.Diagnostic:
        return types.Diagnostic(
            range=self.range(finding.span),
            message="\n".join([printable(finding.message), *explanation(finding)]),
            severity=_SEVERITIES[finding.severity],
            code=finding.code,
            source="autolint",
            related_information=[self._related(step) for step in story(finding) if step.message],
        )

    def quick_fix(self, finding: Finding, fix: Fix) -> types.CodeAction:
        """Without its edit. Of a fix that is still to be verified, the safety is not known."""
        caution = " (unsafe)" if fix.safety == "unsafe" else ""
        return types.CodeAction(
            title=f"{finding.code}: {printable(fix.title)}{caution}",
            kind=types.CodeActionKind.QuickFix,
            diagnostics=[self.diagnostic(finding)],
            is_preferred=fix.safety == "safe",
        )

    def edit(self, fix: Fix, *, versioned: bool) -> types.WorkspaceEdit:
        """The client refuses a `versioned` edit once the text has moved on."""
        edits: dict[Text, list[types.TextEdit]] = defaultdict(list)
        for edit in fix.edits:
            text = self._texts[edit.span.path, edit.span.cell]
            newline = "\r\n" if text.content.partition("\n")[0].endswith("\r") else "\n"
            edits[text].append(
                types.TextEdit(self.range(edit.span), edit.text.replace("\n", newline))
            )
        if not versioned:
            return types.WorkspaceEdit(changes={text.uri: own for text, own in edits.items()})
        identifier = types.OptionalVersionedTextDocumentIdentifier
        changes = [
            types.TextDocumentEdit(identifier(text.uri, text.version), own)
            for text, own in edits.items()
        ]
        return types.WorkspaceEdit(document_changes=changes)

    def range(self, span: Span) -> types.Range:
        start = self._position(span, span.line, span.column)
        return types.Range(start, self._position(span, span.end_line, span.end_column))

    def _position(self, span: Span, line: int, column: int) -> types.Position:
        # The span's own lines serve for other files too, and are not split at form feeds.
        index = line - span.line
        before = span.lines[index][: column - 1] if index < len(span.lines) else " " * (column - 1)
        text = self._texts.get((span.path, span.cell))
        if line == 1 and text and text.content.startswith(_BOM) and not before.startswith(_BOM):
            before = _BOM + before
        return types.Position(line - 1, self._codec.client_num_units(before))

    def _related(self, step: Note) -> types.DiagnosticRelatedInformation:
        span, message = step.span, step.message
        text = self._texts.get((span.path, span.cell))
        place = types.Location(text.uri if text else Path(span.path).as_uri(), self.range(span))
        if text is None and span.cell is not None:  # The cells of a closed notebook have no URIs.
            place.range, message = _TOP, with_cell(span, message)
        return types.DiagnosticRelatedInformation(place, message)
