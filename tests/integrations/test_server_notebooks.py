"""Notebooks in the language server, synchronised as LSP 3.17 says."""

from integration_support import MODEL
from lsp_client import applied, asynchronous, between, codes, connected
from lsprotocol import types

SYNCING = types.NotebookDocumentClientCapabilities(types.NotebookDocumentSyncClientCapabilities())
BUG = "%time y = model(x).numpy()"


class Notebook:
    """Each cell is named, and its URI ends with that name."""

    def __init__(self, editor, uri, **cells):
        self.editor, self.uri, self.names = editor, uri, list(cells)
        document = types.NotebookDocument(uri, "jupyter-notebook", 0, self._cells(cells))
        params = types.DidOpenNotebookDocumentParams(document, self._items(cells))
        editor.notebook_document_did_open(params)

    def _cells(self, names):
        return [types.NotebookCell(types.NotebookCellKind.Code, f"cell:{name}") for name in names]

    def _items(self, cells):
        return [
            types.TextDocumentItem(f"cell:{name}", "sql" if name == "sql" else "python", 0, text)
            for name, text in cells.items()
        ]

    def _change(self, **cells):
        change = types.NotebookDocumentChangeEvent(cells=types.NotebookDocumentCellChanges(**cells))
        document = types.VersionedNotebookDocumentIdentifier(1, self.uri)
        params = types.DidChangeNotebookDocumentParams(document, change)
        self.editor.notebook_document_did_change(params)

    def type(self, name, where, text):
        document = types.VersionedTextDocumentIdentifier(1, f"cell:{name}")
        changes = [types.TextDocumentContentChangePartial(where, text)]
        self._change(text_content=[types.NotebookDocumentCellContentChanges(document, changes)])

    def splice(self, start, count, *moved, **new):
        closed = set(self.names[start : start + count]) - set(moved)
        self.names[start : start + count] = [*moved, *new]
        array = types.NotebookCellArrayChange(start, count, self._cells([*moved, *new]))
        gone = [types.TextDocumentIdentifier(f"cell:{name}") for name in closed]
        self._change(
            structure=types.NotebookDocumentCellChangeStructure(array, self._items(new), gone)
        )

    async def findings(self):
        """The codes in each cell that has any."""
        found = {}
        while not found.keys() >= set(self.names):
            diagnostics = await self.editor.diagnostics()
            found[self.editor.latest.uri.removeprefix("cell:")] = codes(diagnostics)
        return {name: each for name, each in found.items() if each}


@asynchronous
async def test_cells_are_one_program_with_findings_and_fixes_in_each(tmp_path):
    async with connected(notebook_document=SYNCING) as editor:
        uri = (tmp_path / "study.ipynb").as_uri()
        notebook = Notebook(editor, uri, model=MODEL, sql="SELECT * FROM t", use=BUG)
        assert await notebook.findings() == {"use": ["AG301"]}
        assert editor.latest.diagnostics[0].range == between(0, 10, 0, 26)

        editor.document = types.TextDocumentIdentifier("cell:use")
        assert "cell 3, line 1" in (await editor.hover(0, 12)).contents.value
        [fix] = await editor.fixes()
        assert applied(BUG, fix.edit.changes["cell:use"]) == "%time y = model(x).detach().numpy()"
        editor.document = types.TextDocumentIdentifier("cell:model")
        assert await editor.fixes() == []

        # A half-typed cell does not take the other cells' findings with it.
        notebook.type("model", between(4, 0, 4, 0), "model.requires_grad_(")
        assert await notebook.findings() == {"use": ["AG301"]}
        saved = types.DidSaveNotebookDocumentParams(types.NotebookDocumentIdentifier(uri))
        editor.notebook_document_did_save(saved)
        assert await notebook.findings() == {"model": ["AG001"]}
        notebook.type("model", between(4, 21, 4, 21), "False)")
        assert await notebook.findings() == {}


@asynchronous
async def test_cells_are_added_moved_and_removed():
    async with connected(notebook_document=SYNCING) as editor:
        notebook = Notebook(editor, "untitled:Untitled-1.ipynb", model=MODEL, use=BUG)
        assert await notebook.findings() == {"use": ["AG301"]}
        notebook.splice(1, 0, freeze="model.requires_grad_(False)")
        assert await notebook.findings() == {}
        notebook.splice(1, 2, "use", "freeze")
        assert await notebook.findings() == {"use": ["AG301"]}
        notebook.splice(1, 1)
        assert (await editor.diagnostics(), editor.latest.uri) == ([], "cell:use")
        assert await notebook.findings() == {}

        notebook.splice(1, 1, use=BUG)
        assert await notebook.findings() == {"use": ["AG301"]}
        cells = [types.TextDocumentIdentifier(f"cell:{name}") for name in notebook.names]
        identifier = types.NotebookDocumentIdentifier(notebook.uri)
        editor.notebook_document_did_close(types.DidCloseNotebookDocumentParams(identifier, cells))
        assert await notebook.findings() == {}
