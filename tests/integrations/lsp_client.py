"""An editor made of pygls's own client, which starts `autolint --server`."""

import asyncio
import functools
import sys
from contextlib import asynccontextmanager

from integration_support import ROOT
from lsprotocol import types
from pygls.lsp.client import LanguageClient
from pygls.workspace import PositionCodec, TextDocument

EVERYWHERE = types.Range(types.Position(0, 0), types.Position(99, 0))


class Editor(LanguageClient):
    def __init__(self):
        super().__init__("editor", "1")
        self.published, self.shown = asyncio.Queue(), []
        self.version, self.status = 0, None
        self.feature(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)(
            lambda p: self.published.put_nowait(p)
        )
        self.registered = []
        self.feature(types.CLIENT_REGISTER_CAPABILITY)(
            lambda params: self.registered.extend(params.registrations)
        )
        self.feature(types.WINDOW_SHOW_MESSAGE)(lambda params: self.shown.append(params.message))

    async def server_exit(self, server):
        self.status = server.returncode

    async def diagnostics(self):
        self.latest = await self.published.get()
        return list(self.latest.diagnostics)

    async def until(self, uri, expected):
        """Skips what else is published until the document has findings with these codes."""
        while codes(found := await self.diagnostics()) != expected or self.latest.uri != uri:
            pass
        return found

    async def open(self, uri, text):
        self.document = types.TextDocumentIdentifier(uri)
        item = types.TextDocumentItem(uri, "python", self.version, text)
        self.text_document_did_open(types.DidOpenTextDocumentParams(item))
        return await self.diagnostics()

    def type(self, text, where=None):
        self.version += 1
        document = types.VersionedTextDocumentIdentifier(self.version, self.document.uri)
        change = types.TextDocumentContentChangeWholeDocument(text)
        if where:
            change = types.TextDocumentContentChangePartial(where, text)
        self.text_document_did_change(types.DidChangeTextDocumentParams(document, [change]))

    def save(self, uri):
        self.text_document_did_save(
            types.DidSaveTextDocumentParams(types.TextDocumentIdentifier(uri))
        )

    async def hover(self, line, column):
        params = types.HoverParams(self.document, types.Position(line, column))
        return await self.text_document_hover_async(params)

    async def fixes(self, where=EVERYWHERE):
        params = types.CodeActionParams(self.document, where, types.CodeActionContext([]))
        return list(await self.text_document_code_action_async(params))


@asynccontextmanager
async def connected(*command, **capabilities):
    editor = Editor()
    await editor.start_io(sys.executable, *(command or ("-m", "autolint", "--server")), cwd=ROOT)
    await editor.initialize_async(types.InitializeParams(types.ClientCapabilities(**capabilities)))
    editor.initialized(types.InitializedParams())
    try:
        yield editor
    finally:
        await editor.shutdown_async(None)
        editor.exit(None)
        await editor.stop()
    assert editor.status == 0


def asynchronous(test):
    @functools.wraps(test)
    def run(**fixtures):
        asyncio.run(asyncio.wait_for(test(**fixtures), timeout=120))

    return run


def applied(text, edits, encoding="utf-16"):
    document = TextDocument("file:///a.py", text, position_codec=PositionCodec(encoding))
    for edit in sorted(edits, key=lambda edit: edit.range.start, reverse=True):
        document.apply_change(types.TextDocumentContentChangePartial(edit.range, edit.new_text))
    return document.source


def codes(diagnostics):
    return [diagnostic.code for diagnostic in diagnostics]


def between(*numbers):
    return types.Range(types.Position(*numbers[:2]), types.Position(*numbers[2:]))
