"""The language server: when to check an open document, and what to tell the editor."""

from __future__ import annotations

import asyncio
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from lsprotocol import types
from pygls.lsp.server import LanguageServer
from pygls.uris import to_fs_path

from autolint.config.catalogue import rule_about
from autolint.config.version import __version__
from autolint.diagnostics.findings import Finding
from autolint.editors.documents import Checker
from autolint.editors.range_tracking import carried_over
from autolint.editors.translation import Translator

_PAUSE_IN_TYPING = 0.3  # seconds


@dataclass(frozen=True)
class _Checked:
    text: str = ""
    findings: tuple[Finding, ...] = ()


@dataclass
class _Document:
    uri: str
    path: Path
    is_being_typed: bool = False
    last_readable: _Checked = _Checked()
    last_error: str = ""
    pending: asyncio.Task[None] | None = None


class Server:
    def __init__(self) -> None:
        # Whole texts: pygls misplaces an incremental change that follows a form feed.
        sync = types.TextDocumentSyncKind.Full
        self._lsp = LanguageServer("autolint", __version__, text_document_sync_kind=sync)
        self._checker = Checker()
        # One thread, as a workspace is not shared; the loop stays free to hear more typing.
        self._worker = ThreadPoolExecutor(max_workers=1)
        self._documents: dict[str, _Document] = {}
        self._was_shut_down = False
        self._register()

    def run(self) -> int:
        # pygls closes the stream that it is given, and the caller still needs sys.stdout.
        with open(sys.stdout.fileno(), "wb", closefd=False) as output:
            self._lsp.start_io(stdout=output)
        self._worker.shutdown(wait=False, cancel_futures=True)
        return 0 if self._was_shut_down else 1

    def _register(self) -> None:
        """pygls sets attributes on its handlers, so they cannot be bound methods."""
        feature = self._lsp.feature

        @feature(types.TEXT_DOCUMENT_DID_OPEN)
        def opened(params: types.DidOpenTextDocumentParams) -> None:
            uri = params.text_document.uri
            self._forget(uri)
            if (path := self._path_of(uri)) is not None:
                self._documents[uri] = _Document(uri, path)
                self._schedule(self._documents[uri], 0)

        @feature(types.TEXT_DOCUMENT_DID_CHANGE)
        def changed(params: types.DidChangeTextDocumentParams) -> None:
            if document := self._documents.get(params.text_document.uri):
                document.is_being_typed = True
                self._schedule(document, _PAUSE_IN_TYPING)

        @feature(types.TEXT_DOCUMENT_DID_SAVE)
        def saved(params: types.DidSaveTextDocumentParams) -> None:
            if own := self._documents.get(params.text_document.uri):
                own.is_being_typed = False
            # Any other open document may import the saved one.
            for document in self._documents.values():
                self._schedule(document, 0 if document is own else _PAUSE_IN_TYPING)

        @feature(types.TEXT_DOCUMENT_DID_CLOSE)
        def closed(params: types.DidCloseTextDocumentParams) -> None:
            self._forget(params.text_document.uri)
            self._publish(params.text_document.uri, [], None)

        options = types.CodeActionOptions(code_action_kinds=[types.CodeActionKind.QuickFix])

        @feature(types.TEXT_DOCUMENT_CODE_ACTION, options)
        async def actions(params: types.CodeActionParams) -> list[types.CodeAction]:
            return await self._quick_fixes(params)

        @feature(types.SHUTDOWN)
        def shut_down(params: None) -> None:
            self._was_shut_down = True
            for uri in list(self._documents):
                self._forget(uri)

    def _path_of(self, uri: str) -> Path | None:
        """None for what is not a Python file, such as a notebook or one cell of it."""
        if uri.startswith("untitled:"):
            return Path(os.path.abspath(self._lsp.workspace.root_path or ".")) / "untitled.py"
        name = to_fs_path(uri) if uri.startswith("file:") else None
        if not name or name.lower().endswith(".ipynb"):
            return None
        return Path(os.path.abspath(name))

    def _forget(self, uri: str) -> None:
        document = self._documents.pop(uri, None)
        if document and document.pending:
            document.pending.cancel()

    def _schedule(self, document: _Document, delay: float) -> None:
        """A newer request cancels the older, so that a stale result is never shown."""
        if document.pending:
            document.pending.cancel()
        document.pending = asyncio.ensure_future(self._refresh(document, delay))

    async def _refresh(self, document: _Document, delay: float) -> None:
        await asyncio.sleep(delay)
        text, version = self._current(document)
        loop = asyncio.get_running_loop()
        report = await loop.run_in_executor(self._worker, self._checker.check, text, document.path)

        if report.error and report.error != document.last_error:
            message = f"autolint did not check {document.path.name}: {report.error}"
            self._lsp.window_show_message(types.ShowMessageParams(types.MessageType.Error, message))
        document.last_error = report.error

        findings = report.findings
        if not any(finding.code == rule_about("source").code for finding in findings):
            document.last_readable = _Checked(text, findings)
        elif document.is_being_typed:
            last = document.last_readable
            findings = tuple(carried_over(last.findings, last.text, text))
        translator = self._translator(document, text)
        self._publish(document.uri, [translator.diagnostic(each) for each in findings], version)

    async def _quick_fixes(self, params: types.CodeActionParams) -> list[types.CodeAction]:
        document = self._documents.get(params.text_document.uri)
        kinds = params.context.only
        if document is None or (kinds and types.CodeActionKind.QuickFix not in kinds):
            return []
        while document.pending and not document.pending.done():
            await asyncio.wait([document.pending])
        if self._documents.get(document.uri) is not document:
            return []
        text, version = self._current(document)
        if document.last_readable.text != text:
            return []
        translator = self._translator(document, text)
        first, last = params.range.start.line + 1, params.range.end.line + 1
        return [
            translator.quick_fix(finding, version if self._takes_versioned_edits() else None)
            for finding in document.last_readable.findings
            if finding.fix.edits and finding.span.line <= last and first <= finding.span.end_line
        ]

    def _takes_versioned_edits(self) -> bool:
        workspace = self._lsp.client_capabilities.workspace
        edits = workspace.workspace_edit if workspace else None
        return bool(edits and edits.document_changes)

    def _current(self, document: _Document) -> tuple[str, int | None]:
        held = self._lsp.workspace.get_text_document(document.uri)
        return held.source, held.version

    def _translator(self, document: _Document, text: str) -> Translator:
        return Translator(document.uri, document.path, text, self._lsp.workspace.position_codec)

    def _publish(self, uri: str, diagnostics: list[types.Diagnostic], version: int | None) -> None:
        params = types.PublishDiagnosticsParams(uri, diagnostics, version)
        self._lsp.text_document_publish_diagnostics(params)
