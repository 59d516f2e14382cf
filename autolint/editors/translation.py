"""Findings in the terms of the Language Server Protocol."""

from __future__ import annotations

from pathlib import Path

from lsprotocol import types
from pygls.workspace import PositionCodec

from autolint.diagnostics.findings import Finding
from autolint.report.plain import explanation, printable, story
from autolint.source.spans import Span

_SEVERITIES = {"error": types.DiagnosticSeverity.Error, "warning": types.DiagnosticSeverity.Warning}
_BOM = "\ufeff"


class Translator:
    """For one text of one document, in the units that the client counts columns in."""

    def __init__(self, uri: str, path: Path, text: str, codec: PositionCodec) -> None:
        self._uri = uri
        self._path = str(path)
        self._codec = codec
        self._newline = "\r\n" if text.partition("\n")[0].endswith("\r") else "\n"
        self._bom = _BOM if text.startswith(_BOM) else ""

    def diagnostic(self, finding: Finding) -> types.Diagnostic:
        return types.Diagnostic(
            range=self.range(finding.span),
            message="\n".join([printable(finding.message), *explanation(finding)]),
            severity=_SEVERITIES[finding.severity],
            code=finding.code,
            source="autolint",
            related_information=[
                types.DiagnosticRelatedInformation(self._location(step.span), step.message)
                for step in story(finding)
                if step.message
            ],
        )

    def quick_fix(self, finding: Finding, version: int | None) -> types.CodeAction:
        """With a `version`, the client refuses the edit once the text has moved on."""
        fix = finding.fix
        edits = [
            types.TextEdit(self.range(edit.span), edit.text.replace("\n", self._newline))
            for edit in fix.edits
        ]
        if version is None:
            change = types.WorkspaceEdit(changes={self._uri: edits})
        else:
            document = types.OptionalVersionedTextDocumentIdentifier(self._uri, version)
            change = types.WorkspaceEdit(document_changes=[types.TextDocumentEdit(document, edits)])
        caution = "" if fix.safety == "safe" else " (unsafe)"
        return types.CodeAction(
            title=f"{finding.code}: {printable(fix.title)}{caution}",
            kind=types.CodeActionKind.QuickFix,
            diagnostics=[self.diagnostic(finding)],
            is_preferred=fix.safety == "safe",
            edit=change,
        )

    def range(self, span: Span) -> types.Range:
        start = self._position(span, span.line, span.column)
        return types.Range(start, self._position(span, span.end_line, span.end_column))

    def _position(self, span: Span, line: int, column: int) -> types.Position:
        # The span's own lines serve for other files too, and are not split at form feeds.
        index = line - span.line
        before = span.lines[index][: column - 1] if index < len(span.lines) else " " * (column - 1)
        if line == 1 and span.path == self._path and not before.startswith(_BOM):
            before = self._bom + before
        return types.Position(line - 1, self._codec.client_num_units(before))

    def _location(self, span: Span) -> types.Location:
        uri = self._uri if span.path == self._path else Path(span.path).as_uri()
        return types.Location(uri, self.range(span))
