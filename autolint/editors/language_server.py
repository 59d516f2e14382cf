"""The language server: what it tells the editor, and how it answers hovers and code actions."""

from __future__ import annotations

import sys
from collections.abc import Iterator

from lsprotocol import types
from pygls.exceptions import JsonRpcContentModified
from pygls.lsp.server import LanguageServer

from autolint.config.version import __version__
from autolint.diagnostics.findings import Finding
from autolint.editors import synchronising
from autolint.editors.background import Checker, Document
from autolint.editors.hover import hover_text
from autolint.editors.translation import Translator
from autolint.report.plain import printable
from autolint.runner.editing import may_have_edit


class Server:
    def __init__(self) -> None:
        notebooks = synchronising.NOTEBOOKS
        self._lsp = LanguageServer("autolint", __version__, notebook_document_sync=notebooks)
        self._checker = Checker(self._publish)
        self._was_shut_down = False
        synchronising.follow_scripts(self._lsp, self._checker)
        synchronising.follow_notebooks(self._lsp, self._checker)
        synchronising.follow_disk(self._lsp, self._checker)
        self._register()

    def run(self) -> int:
        # pygls closes the stream that it is given, and the caller still needs sys.stdout.
        with open(sys.stdout.fileno(), "wb", closefd=False) as output:
            self._lsp.start_io(stdout=output)
        return 0 if self._was_shut_down else 1

    def _register(self) -> None:
        """pygls sets attributes on its handlers, so they cannot be bound methods."""
        feature = self._lsp.feature
        options = types.CodeActionOptions([types.CodeActionKind.QuickFix], resolve_provider=True)

        @feature(types.TEXT_DOCUMENT_HOVER)
        def hover(params: types.HoverParams) -> types.Hover | None:
            return self._hover(params)

        @feature(types.TEXT_DOCUMENT_CODE_ACTION, options)
        async def actions(params: types.CodeActionParams) -> list[types.CodeAction]:
            return await self._quick_fixes(params)

        @feature(types.CODE_ACTION_RESOLVE)
        async def resolve(action: types.CodeAction) -> types.CodeAction:
            return await self._resolved(action)

        @feature(types.SHUTDOWN)
        def shut_down(params: None) -> None:
            self._was_shut_down = True
            self._checker.stop()

    def _publish(self, document: Document, new_error: str) -> None:
        snapshot, translator, findings = document.current, self._translator(), document.shown()
        if new_error:
            message = f"autolint did not check {snapshot.path.name}: {new_error}"
            self._say(types.MessageType.Error, message)
        for cell, text in snapshot.cells():
            own = [translator.diagnostic(each) for each in findings if each.span.cell == cell]
            params = types.PublishDiagnosticsParams(text.uri, own, text.version)
            self._lsp.text_document_publish_diagnostics(params)

    def _hover(self, params: types.HoverParams) -> types.Hover | None:
        translator = self._translator()
        findings = [
            finding
            for _, finding in self._findings_in(params.text_document.uri)
            if (place := translator.range(finding.span)).start <= params.position <= place.end
        ]
        if not findings:
            return None
        client = self._lsp.client_capabilities.text_document
        formats = client.hover.content_format if client and client.hover else None
        markdown = types.MarkupKind.Markdown in (formats or ())
        kind = types.MarkupKind.Markdown if markdown else types.MarkupKind.PlainText
        content = types.MarkupContent(kind, hover_text(findings, markdown=markdown))
        return types.Hover(content, translator.range(findings[0].span))

    async def _quick_fixes(self, params: types.CodeActionParams) -> list[types.CodeAction]:
        """Editors ask at every move of the cursor, so a fix waits to be picked, if they allow."""
        uri, kinds = params.text_document.uri, params.context.only
        document = self._document_with(uri)
        if document is None or (kinds and types.CodeActionKind.QuickFix not in kinds):
            return []
        if not await self._checker.settled(document):
            return []
        snapshot, translator = document.current, self._translator()
        first, last = params.range.start.line + 1, params.range.end.line + 1
        actions = []
        for key, finding in list(self._findings_in(uri)):
            if (
                may_have_edit(finding)
                and finding.span.line <= last
                and first <= finding.span.end_line
            ):
                if self._resolves_edits():
                    actions.append(translator.quick_fix(finding, finding.fix))
                    actions[-1].data = {"uri": uri, "finding": key}
                elif (fix := await self._checker.fix(document, finding)).edits:
                    actions.append(translator.quick_fix(finding, fix))
                    actions[-1].edit = translator.edit(fix, versioned=self._takes_versions())
        return actions if document.current is snapshot else []

    async def _resolved(self, action: types.CodeAction) -> types.CodeAction:
        if not isinstance(action.data, dict):
            return action
        uri, key = action.data.get("uri", ""), action.data.get("finding")
        document = self._document_with(uri)
        is_settled = document is not None and await self._checker.settled(document)
        finding = next((each for its, each in self._findings_in(uri) if its == key), None)
        if document is None or not is_settled or finding is None:
            raise JsonRpcContentModified
        snapshot, translator = document.current, self._translator()
        fix = await self._checker.fix(document, finding)
        if document.current is not snapshot:
            raise JsonRpcContentModified
        # The menu could say neither of these.
        if not fix.edits:
            advice = f"no edit passed verification; by hand: {fix.title}"
            self._say(types.MessageType.Info, f"{finding.code}: {advice}")
            return action
        if fix.safety == "unsafe":
            caution = "changes what the program computes, so read it"
            self._say(types.MessageType.Warning, f"{finding.code}: {fix.title} (unsafe): {caution}")
        action.edit = translator.edit(fix, versioned=self._takes_versions())
        return action

    def _document_with(self, uri: str) -> Document | None:
        documents = self._checker.documents.values()
        return next((it for it in documents if any(t.uri == uri for t in it.current.texts)), None)

    def _findings_in(self, uri: str) -> Iterator[tuple[str, Finding]]:
        """Those of one script or cell, each with a key that names it to the editor."""
        document = self._document_with(uri)
        for finding in document.shown() if document else ():
            span = finding.span
            if document and document.current.text_of(span.cell).uri == uri:
                yield f"{finding.code}:{span.line}:{span.column}", finding

    def _resolves_edits(self) -> bool:
        client = self._lsp.client_capabilities.text_document
        actions = client.code_action if client else None
        support = actions.resolve_support if actions and actions.data_support else None
        return support is not None and "edit" in support.properties

    def _takes_versions(self) -> bool:
        workspace = self._lsp.client_capabilities.workspace
        edits = workspace.workspace_edit if workspace else None
        return bool(edits and edits.document_changes)

    def _translator(self) -> Translator:
        snapshots = [document.current for document in self._checker.documents.values()]
        return Translator(snapshots, self._lsp.workspace.position_codec)

    def _say(self, kind: types.MessageType, message: str) -> None:
        self._lsp.window_show_message(types.ShowMessageParams(kind, printable(message)))
