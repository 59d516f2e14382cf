"""Passes on to the checker what the editor says of its scripts, its notebooks and the disk."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote

from lsprotocol import types
from pygls.lsp.server import LanguageServer
from pygls.uris import to_fs_path

from autolint.editors.background import Checker
from autolint.editors.documents import Snapshot, Text

NOTEBOOKS = types.NotebookDocumentSyncOptions(
    [types.NotebookDocumentFilterWithNotebook("jupyter-notebook")], save=True
)
_WATCHED = "**/*.{py,ipynb,toml,yaml,yml,json}"
_ALWAYS_MATTER = (".py", ".ipynb", "pyproject.toml")


def follow_scripts(lsp: LanguageServer, checker: Checker) -> None:
    @lsp.feature(types.TEXT_DOCUMENT_DID_OPEN)
    def opened(params: types.DidOpenTextDocumentParams) -> None:
        item = params.text_document
        path = _path_of(item.uri, lsp, ".py")
        if path is not None and not _is_notebook(path):
            checker.open(item.uri, Snapshot(path, (Text(item.uri, item.text, item.version),)))

    @lsp.feature(types.TEXT_DOCUMENT_DID_CHANGE)
    def changed(params: types.DidChangeTextDocumentParams) -> None:
        uri, version = params.text_document.uri, params.text_document.version
        if document := checker.documents.get(uri):
            text = _changed(document.current.texts[0], params.content_changes, version, lsp)
            checker.edit(document, replace(document.current, texts=(text,)), uri)

    @lsp.feature(types.TEXT_DOCUMENT_DID_SAVE)
    def saved(params: types.DidSaveTextDocumentParams) -> None:
        checker.save(params.text_document.uri)

    @lsp.feature(types.TEXT_DOCUMENT_DID_CLOSE)
    def closed(params: types.DidCloseTextDocumentParams) -> None:
        checker.close(params.text_document.uri)
        _clear([params.text_document], lsp)


def follow_notebooks(lsp: LanguageServer, checker: Checker) -> None:
    @lsp.feature(types.NOTEBOOK_DOCUMENT_DID_OPEN)
    def opened(params: types.DidOpenNotebookDocumentParams) -> None:
        notebook = params.notebook_document
        path = _path_of(notebook.uri, lsp, ".ipynb")
        if path is not None and _is_notebook(path):
            known = _cell_texts(params.cell_text_documents)
            texts = tuple(_text_of(cell, known) for cell in notebook.cells)
            checker.open(notebook.uri, Snapshot(path, texts, is_notebook=True))

    @lsp.feature(types.NOTEBOOK_DOCUMENT_DID_CHANGE)
    def changed(params: types.DidChangeNotebookDocumentParams) -> None:
        document, cells = checker.documents.get(params.notebook_document.uri), params.change.cells
        if document is None or cells is None or not (cells.structure or cells.text_content):
            return
        texts, typed_in = list(document.current.texts), document.typed_in
        if structure := cells.structure:
            known = {text.uri: text for text in texts} | _cell_texts(structure.did_open or ())
            start, end = structure.array.start, structure.array.start + structure.array.delete_count
            texts[start:end] = [_text_of(cell, known) for cell in structure.array.cells or ()]
            _clear(structure.did_close or (), lsp)
        for edit in cells.text_content or ():
            typed_in, version = edit.document.uri, edit.document.version
            texts = [
                _changed(text, edit.changes, version, lsp) if text.uri == typed_in else text
                for text in texts
            ]
        checker.edit(document, replace(document.current, texts=tuple(texts)), typed_in)

    @lsp.feature(types.NOTEBOOK_DOCUMENT_DID_SAVE)
    def saved(params: types.DidSaveNotebookDocumentParams) -> None:
        checker.save(params.notebook_document.uri)

    @lsp.feature(types.NOTEBOOK_DOCUMENT_DID_CLOSE)
    def closed(params: types.DidCloseNotebookDocumentParams) -> None:
        checker.close(params.notebook_document.uri)
        _clear(params.cell_text_documents, lsp)


def follow_disk(lsp: LanguageServer, checker: Checker) -> None:
    """For what changes outside the editor, as in a `git checkout`."""

    @lsp.feature(types.INITIALIZED)
    def ask_to_be_told(params: types.InitializedParams) -> None:
        workspace = lsp.client_capabilities.workspace
        watching = workspace.did_change_watched_files if workspace else None
        if watching and watching.dynamic_registration:
            method = types.WORKSPACE_DID_CHANGE_WATCHED_FILES
            options = {"watchers": [{"globPattern": _WATCHED}]}
            registration = types.Registration(method, method, options)
            lsp.client_register_capability(types.RegistrationParams([registration]))

    @lsp.feature(types.WORKSPACE_DID_CHANGE_WATCHED_FILES)
    def changed(params: types.DidChangeWatchedFilesParams) -> None:
        # A training run beside the editor writes logs all the time.
        read = {path for document in checker.documents.values() for path in document.reach.files}
        paths = filter(None, (_path_of(change.uri, lsp, "") for change in params.changes))
        if any(path in read or path.name.endswith(_ALWAYS_MATTER) for path in paths):
            checker.reread_disk()


def _path_of(uri: str, lsp: LanguageServer, suffix: str) -> Path | None:
    """What was never saved lies in the workspace's root. None for the likes of a `git:` view."""
    scheme, _, rest = uri.partition(":")
    if scheme == "untitled":
        name = f"untitled-{quote(rest, safe='')[-100:]}{suffix}"
        return Path(os.path.abspath(lsp.workspace.root_path or ".")) / name
    file = to_fs_path(uri) if scheme == "file" else None
    return Path(os.path.abspath(file)) if file else None


def _is_notebook(path: Path) -> bool:
    return path.suffix.lower() == ".ipynb"


def _cell_texts(items: Sequence[types.TextDocumentItem]) -> dict[str, Text]:
    return {
        item.uri: Text(item.uri, item.text, item.version, item.language_id == "python")
        for item in items
    }


def _text_of(cell: types.NotebookCell, known: dict[str, Text]) -> Text:
    """A client may send no text for a cell of Markdown."""
    return known.get(cell.document) or Text(cell.document, "", 0, is_python=False)


def _changed(
    text: Text,
    changes: Sequence[types.TextDocumentContentChangeEvent],
    version: int,
    lsp: LanguageServer,
) -> Text:
    for change in changes:
        text = text.changed(change, version, lsp.workspace.position_codec)
    return text


def _clear(texts: Sequence[types.TextDocumentIdentifier], lsp: LanguageServer) -> None:
    for text in texts:
        lsp.text_document_publish_diagnostics(types.PublishDiagnosticsParams(text.uri, []))
